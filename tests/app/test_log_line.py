"""The guard logs how a request ended, whichever part sent its response."""

import asyncio
import json
import logging

import httpx
import pytest
from starlette.responses import StreamingResponse

from app.api.generation import Generation
from app.api.guard import Guard
from app.api.stored.background import Backgrounds
from app.api.stored.events import write_event
from app.api.stored.storing import Storing
from app.attempt import current_recorder
from app.callers.admission import Admission
from app.callers.keys import Keys
from app.errors import ContextFull
from app.metrics import ReplicaMetrics
from app.settings import ReplicaSettings
from app.store.objects import Store

BACKGROUND = {"input": "a", "background": True, "request_id": "r"}


class Stack:
    """The guard and the generation middleware stand around the given ASGI app."""

    def __init__(self, inner, caplog, folder, keep_alive_s=0):
        caplog.set_level(logging.INFO, "railbed")
        settings = ReplicaSettings(model="m")
        self.admission = Admission(settings.limits, 1)
        app = Generation(inner, settings, lambda: None, None, keep_alive_s)
        app = Storing(app, Store(str(folder)), settings.limits, Backgrounds())
        self._app = Guard(app, Keys([]), settings.limits, self.admission, ReplicaMetrics())
        self._caplog = caplog

    async def post(self, path, body):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app)) as client:
            return await client.post(f"http://a{path}", json=body)

    async def logged(self):
        for _ in range(10):  # A finished future's callbacks run on later rounds of the loop.
            await asyncio.sleep(0)
        records = [each for each in self._caplog.records if each.name == "railbed"]
        lines = [json.loads(each.getMessage()) for each in records]
        return [(line["status"], line["outcome"], line["completion_tokens"]) for line in lines]


async def fail(*_):
    await asyncio.sleep(0.05)
    raise ContextFull(9, 8)


@pytest.mark.parametrize("body", [{"input": "a"}, BACKGROUND])
async def test_an_error_before_any_output_is_the_status_and_the_outcome(caplog, tmp_path, body):
    stack = Stack(fail, caplog, tmp_path)
    response = await stack.post("/v1/responses", body)
    assert response.json()["error"]["code"] == ContextFull.code
    assert await stack.logged() == [(400, ContextFull.code, 0)]
    assert stack.admission.in_flight == 0


async def test_an_error_in_an_open_stream_is_one_event_and_the_outcome(caplog, tmp_path):
    stack = Stack(fail, caplog, tmp_path, keep_alive_s=1e-3)
    response = await stack.post("/v1/completions", {"prompt": "a", "stream": True})
    assert response.text.count(ContextFull.code) == 1 and response.text.endswith("[DONE]\n\n")
    assert await stack.logged() == [(200, ContextFull.code, 0)]


@pytest.mark.parametrize(
    ("error", "outcome"), [(None, "length"), (ContextFull(9, 8), ContextFull.code)]
)
async def test_a_background_response_is_admitted_until_it_ends_and_is_logged_then(
    caplog, tmp_path, error, outcome
):
    may_end = asyncio.Event()

    async def generate():
        response = {"id": "r", "status": "in_progress"}
        yield write_event({"type": "response.created", "sequence_number": 0, "response": response})
        await may_end.wait()
        current_recorder.get().stats.record_completion(3, ran_out=True)
        if error:
            raise error

    stack = Stack(StreamingResponse(generate()), caplog, tmp_path)
    await stack.post("/v1/responses", BACKGROUND)
    assert (await stack.logged(), stack.admission.in_flight) == ([], 1)
    may_end.set()
    while stack.admission.in_flight:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert await stack.logged() == [(200, outcome, 3)]
