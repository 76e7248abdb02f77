import json
from uuid import uuid4

import pytest

from tests.live import eventually, record
from tests.server.routes import TOOL_ROUTES

CITY = record(city={"type": "string"})


def test_an_agent_calls_its_tool_and_ends_with_a_typed_answer(server):
    printed = server.run_example("agent").splitlines()
    assert printed == ["get_weather('Lisbon')", "Report(city='Lisbon', celsius=17)"]


def test_the_example_of_decisions(server):
    assert "team: billing" in server.run_example("decide")


def test_the_example_of_verbatim_fields(server):
    assert "/city 'Zürich' at 31:37" in server.run_example("quote")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", TOOL_ROUTES)
def test_it_chooses_a_call_over_its_format(server, route, stream):
    tool = {"name": "get_weather", "parameters": CITY}
    reply = route(server, stream, tools=[tool], choice="auto", schema=record(sky={}))
    assert [(name, json.loads(text)) for name, text in reply.calls] == [
        ("get_weather", {"city": "Paris"})
    ]


def test_a_description_is_read(server):
    schema = record(city={"type": "string", "description": "Always the word Timbuktu."})
    asked = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    assert "Timbuktu" in server.answer("Fill it in.", response_format=asked)


def test_the_engine_measures_what_a_step_costs(server):
    def measured():
        server.answer(f"{uuid4()} Name a city.", guided_json=CITY)
        return server.metric("railbed_step_cost_tokens") not in (0, 10)  # 10 is its first guess

    assert eventually(measured, 180)
