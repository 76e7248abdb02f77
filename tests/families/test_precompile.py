"""Tools that are compiled ahead get the grammar that a request gets, and its warnings."""

import json

import httpx
import pytest
from fastapi import FastAPI

from app.api.guard import Guard
from app.api.precompile import precompile, preload
from app.api.response.relay import warning_headers
from app.api.routes.grammars import grammars_router
from app.callers.admission import Admission
from app.callers.keys import Keys
from app.families.blame import ToolRefused
from app.families.table import FAMILIES
from app.metrics import ReplicaMetrics
from app.settings import Limits
from grammar_cache.errors import RailbedError
from grammar_cache.service.client import GrammarClient, Resolved
from grammar_cache.service.memory import MemoryCache
from tests.families.model import CHAT, MESSAGES, RESPONSES, asking
from tests.grammar_cache.support import record

TAGS = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
SOUND = {"name": "tag", "parameters": record(tags=TAGS)}
MISSPELT = {"name": "count", "parameters": record(n={"type": "integer", "minimun": 1})}
SLOPPY = {"name": "add", "parameters": record(n={"type": "int"})}


def resolved(model, constraint):
    artifact = model.compiled(constraint).artifact
    return Resolved(constraint, artifact.key, artifact.encode(), "miss")


async def ahead(server, **body):
    async def resolve(constraint):
        return resolved(server.model, constraint)

    return await precompile(body, Limits(), resolve, server.markup.call_grammar)


@pytest.mark.parametrize("route", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize("reasoning", [None, "qwen3"])
async def test_each_routes_spelling_gets_that_routes_grammar(stand_in, route, reasoning):
    server, body = stand_in.serving("hermes", reasoning), asking(route, [SOUND, SLOPPY])
    exchange = server.ask(body, route)
    exchange.loosen()
    assert (await ahead(server, tools=body["tools"])).grammar.key == exchange.grammar.artifact.key


async def test_mcp_tools_and_bare_functions_get_the_grammar_of_chat(stand_in):
    server = stand_in.serving("hermes")
    tools = [{"name": "tag", "inputSchema": SOUND["parameters"]}, MISSPELT]
    sent = server.ask(asking(CHAT, [SOUND, MISSPELT]))
    assert (await ahead(server, tools=tools)).grammar.key == sent.grammar.artifact.key


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.parsers[0])
async def test_a_warning_names_the_tool_and_points_into_its_schema(stand_in, family):
    (warning,) = (await ahead(stand_in.serving(family), tools=[MISSPELT])).warnings
    assert (warning.tool, warning.pointer) == ("count", "/properties/n/minimun")
    assert "'count'" in warning.message and "'minimum'" in warning.message


async def test_the_description_is_in_the_callers_terms(stand_in):
    twin = MISSPELT | {"name": "twin"}
    found = await ahead(stand_in.serving("hermes"), tools=[SOUND, SLOPPY, MISSPELT, twin])
    described = found.description()
    assert [warning["tool"] for warning in described["warnings"]] == ["add", "count", "twin"]
    assert described["checked_after"] == [
        {"pointer": "/properties/tags", "keyword": "uniqueItems", "tool": "tag"}
    ]


async def test_the_route_and_preload_ask_for_what_a_request_has_compiled(stand_in, tmp_path):
    server, cache = stand_in.serving("hermes"), MemoryCache(1 << 20, 60)
    artifact = server.ask(asking(CHAT, [MISSPELT])).grammar.artifact
    cache.put(artifact.key, artifact.encode())
    # With no compiler behind it, any other key raises.
    grammars = GrammarClient(None, stand_in.engines.vocabulary, cache, 0)
    call_grammar, app = server.markup.call_grammar, FastAPI()
    limits, metrics, admission = Limits(), ReplicaMetrics(), Admission(Limits(), 1)
    app.include_router(grammars_router(grammars, limits, metrics, admission, call_grammar))
    app.add_middleware(Guard, Keys([]), limits, admission, metrics)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://a") as client:
        described = (await client.post("/v1/grammars", json={"tools": [MISSPELT]})).json()
    assert (described["id"], described["cache"]) == (artifact.key, "replica")
    assert [warning["pointer"] for warning in described["warnings"]] == ["/properties/n/minimun"]
    (tmp_path / "tools.json").write_text(json.dumps([MISSPELT]))
    await preload(tmp_path, grammars, Limits(), 1, call_grammar)
    with pytest.raises(RuntimeError, match=r"tools\.json: .*tool_call_parser"):
        await preload(tmp_path, grammars, Limits(), 1)


def headers_of(exchange, model):
    exchange.loosen()
    return warning_headers(exchange.demands, resolved(model, exchange.plan.grammar.constraint))


def test_the_headers_count_both_kinds_and_stay_ascii(stand_in):
    tools = [SLOPPY, MISSPELT | {"name": "compté"}]
    headers = headers_of(stand_in.serving("hermes").ask(asking(CHAT, tools)), stand_in)
    assert headers["X-Grammar-Warnings"] == "2" and headers["X-Tool-Warnings"].isascii()
    mended, misspelt = json.loads(headers["X-Tool-Warnings"])
    assert mended.startswith("add: ") and "compté" in misspelt


@pytest.mark.parametrize("reasoning", [None, "qwen3"])
def test_a_format_is_counted_with_and_without_thinking_around_it(stand_in, reasoning):
    server = stand_in.serving("hermes", reasoning)
    wrong, sound = (server.ask(asking(CHAT, schema=t["parameters"])) for t in (MISSPELT, SOUND))
    assert headers_of(wrong, stand_in) == {"X-Grammar-Warnings": "1"}
    assert headers_of(sound, stand_in) == {}


async def test_a_strict_tool_is_refused_by_name(stand_in):
    with pytest.raises(ToolRefused, match=r"'add': /properties/n/type"):
        await ahead(stand_in.serving("hermes"), tools=[SLOPPY | {"strict": True}])


@pytest.mark.parametrize(
    ("parser", "body", "reason"),
    [
        (None, {"tools": [SOUND]}, "tool_call_parser"),
        ("hermes", {"tools": []}, "a list of 1 to"),
        ("hermes", {"tools": SOUND}, "a list of 1 to"),
        ("hermes", {"tools": [SOUND, "tag"]}, r"`tools\[1\]` is not a tool"),
        ("hermes", {"tools": [{"name": "a", "inputSchema": "{}"}]}, "as an object"),
        ("hermes", {"tools": [{"name": "a", "type": "web_search_20250305"}]}, "runs no tools"),
        ("hermes", {"tools": [SOUND], "regex": "a"}, "'regex' cannot come with `tools`"),
        ("hermes", {"tools": [SOUND], "disable_any_whitespace": 1}, "true or false"),
    ],
)
async def test_a_wrong_body_is_the_callers_fault(stand_in, parser, body, reason):
    with pytest.raises(RailbedError, match=reason) as caught:
        await ahead(stand_in.serving(parser), **body)
    assert caught.value.status == 400
