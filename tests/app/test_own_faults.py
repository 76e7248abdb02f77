"""A bug of ours is a logged 500, in an app that has vLLM's handlers, which make it a 400."""

import httpx
import pytest
from fastapi import FastAPI
from vllm.entrypoints.serve.exception_handling.register import init_exception_handler
from vllm.sampling_params import SamplingParams

from app.api.generation import Generation
from app.api.guard import Guard
from app.api.routes.grammars import grammars_router
from app.attempt import Recorder
from app.callers.admission import Admission
from app.callers.keys import Keys
from app.demands import Demands
from app.engine.client.failures import errors_recorded
from app.metrics import ReplicaMetrics
from app.settings import Limits, ReplicaSettings
from grammar_cache.service.client import GrammarClient
from grammar_cache.service.memory import MemoryCache

SECRET = "-".join(["text", "of", "a", "user"])


def bug(*_):
    raise ValueError(SECRET)


@pytest.mark.parametrize("path", ["/v1/grammars", "/v1/completions"])
async def test_our_value_error_is_a_500_with_its_traceback_in_the_log(vocabulary, caplog, path):
    app, limits, metrics = FastAPI(), Limits(), ReplicaMetrics()
    init_exception_handler(app)
    grammars = GrammarClient(bug, vocabulary, MemoryCache(1000, 60), 1)
    admission = Admission(limits, 1)
    app.include_router(grammars_router(grammars, limits, metrics, admission))
    app.add_middleware(Generation, ReplicaSettings(model="m"), bug, None)
    app.add_middleware(Guard, Keys([]), limits, admission, metrics)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://a") as client:
        response = await client.post(path, json={"regex": "a"}, headers={"X-Request-Id": "id-7"})
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (500, "internal_error")
    assert "id-7" in error["message"]
    assert "'id-7' failed with ValueError" in caplog.text and "in bug" in caplog.text
    assert SECRET not in caplog.text + response.text


@pytest.mark.parametrize(
    ("fail", "status"), [(bug, 500), (lambda: SamplingParams(logit_bias={}, n=0), 400)]
)
def test_on_the_way_through_the_engine_only_vllms_refusal_is_the_callers(fail, status):
    recorder = Recorder(Demands(Limits()))
    with pytest.raises(Exception, match="_"), errors_recorded(recorder):
        fail()
    assert recorder.attempt.error.status == status
