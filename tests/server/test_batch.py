import json

import httpx
import pytest

from app.bulk.requests import ROUTES
from tests.live import eventually
from tests.test_batch_support import Job, finished_batch, line, start_batch

MESSAGES = [{"role": "user", "content": "Is it raining?"}]
# Each route's body without a model, and where its answer's text is.
GENERATING = {
    "/v1/chat/completions": (
        {"messages": MESSAGES},
        lambda body: body["choices"][0]["message"]["content"],
    ),
    "/v1/completions": ({"prompt": "Rain? "}, lambda body: body["choices"][0]["text"]),
    "/v1/responses": ({"input": "Rain?"}, lambda body: body["output"][0]["content"][0]["text"]),
    "/v1/messages": ({"messages": MESSAGES}, lambda body: body["content"][0]["text"]),
    "/generate": ({"prompt": "Rain? "}, lambda body: body["text"][0].removeprefix("Rain? ")),
}


@pytest.fixture
def job(server, tmp_path):
    return Job(tmp_path, server.url, *(["--api-key", server.api_key] if server.api_key else []))


def asking(route, regex, tokens, custom_id=None, **fields):
    limit = "max_output_tokens" if route == "/v1/responses" else "max_tokens"
    body = {**GENERATING[route][0], "guided_regex": regex, limit: tokens, **fields}
    return line(custom_id or route, route, **body)


def responses(job):
    return {entry["custom_id"]: entry["response"] for entry in job.entries()}


def test_every_route_is_answered_whole(job):
    question = {"type": "predicate", "instructions": "Is it raining?"}
    job.write(
        *(asking(route, "yes|no", 8, stream=True) for route in GENERATING),
        line("/v1/decisions", "/v1/decisions", input="Rain.", questions=[question]),
    )
    result = job.run()
    assert result.exit_code == 0, result.stderr
    assert job.ids() == sorted(ROUTES) and "ran out" not in result.stdout
    answered = responses(job)
    for route, (_, text_of) in GENERATING.items():
        assert text_of(answered[route]["body"]) in ("yes", "no")
    assert 0 < answered["/v1/decisions"]["body"]["answers"][0]["probability"] < 1
    assert all(response["request_id"] for response in answered.values())


def test_answers_that_ran_out_of_tokens_are_counted(job):
    job.write(*(asking(route, "[0-9]{40}", 2) for route in GENERATING))
    assert "5 of the answers ran out of tokens." in job.run().stdout


def test_a_wrong_model_is_asked_again_under_the_right_one(job, server):
    job.write(*(asking(route, "yes|no", 8, model="gpt-4o") for route in GENERATING))
    result = job.run()
    assert result.stderr.count("has no model 'gpt-4o'") == len(GENERATING) and job.count() == 0
    assert job.run("--model", server.model).exit_code == 0 and job.ids() == sorted(GENERATING)


def test_closed_answers_are_counted(job):
    routes = [route for route in GENERATING if route != "/generate"]
    closing = {"railbed": {"on_limit": "close"}}
    job.write(*(asking(route, "[0-9]{1,90}x", 4, **closing) for route in routes))
    assert "4 of the answers were closed early" in job.run().stdout


def test_a_bad_constraint_costs_its_line(job):
    job.write(asking("/generate", "(", 8, "bad"), asking("/generate", "yes|no", 8, "good"))
    result = job.run()
    assert result.exit_code == 1 and "line 1: 'bad' was refused: 400" in result.stderr
    answered = responses(job)
    assert answered["bad"]["body"]["error"]["code"] == "invalid_constraint"
    assert answered["good"]["status_code"] == 200


def test_a_wrong_key_records_nothing(job, own_server):
    job.write(asking("/generate", "yes|no", 8))
    result = job.run("--api-key", "wrong")
    assert result.exit_code == 1 and "refuses the key" in result.stderr and job.count() == 0


def test_a_killed_run_is_finished_by_the_next(job):
    ids = [f"doc-{number:02}" for number in range(24)]
    job.write(*(asking("/generate", "[0-9]{3}", 8, custom_id) for custom_id in ids))
    with job.started("--concurrency", "1"):
        eventually(job.count)
    kept = job.answers.read_text().splitlines()[: job.count()]
    assert len(kept) < len(ids)
    assert job.run().exit_code == 0
    assert job.ids() == ids and job.entries()[: len(kept)] == list(map(json.loads, kept))


@pytest.mark.parametrize("route", GENERATING)
def test_the_servers_batches_are_checked_and_logged_as_any_request(own_server, route):
    batch = start_batch(
        own_server,
        route,
        asking(route, "yes|no", 8, "good", stream=True),
        asking(route, "(", 8, "bad"),
        asking(route, "yes|no", 8, "lost", model="gpt-4o"),
    )
    batch, entries = finished_batch(own_server, batch)
    answered = {entry["custom_id"]: entry["response"] for entry in entries}
    assert batch.request_counts.to_dict() == {"total": 3, "completed": 1, "failed": 2}
    assert GENERATING[route][1](answered["good"]["body"]) in ("yes", "no")
    assert answered["bad"]["body"]["error"]["code"] == "invalid_constraint"
    assert "gpt-4o" in answered["lost"]["body"]["error"]["message"]
    request_id = answered["good"]["request_id"]
    logged = own_server.log_line(httpx.Response(200, headers={"x-request-id": request_id}))
    assert request_id.startswith(batch.id) and logged["outcome"] == "ok"
    if route != "/generate":  # Its answers have no usage.
        assert batch.usage.output_tokens == logged["completion_tokens"]
