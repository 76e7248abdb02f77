"""A slow or dying part costs its own request and no other."""

import asyncio
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from bench.hard_constraints import SLOW_TO_MASK, stuck_in_compiler, three_hundred_strings
from tests.live import error_of, events, eventually, is_gone, new_schema

CACHED = {"choice": ["yes", "no"]}
ENDLESS = {"structured_outputs": {"regex": r"\d{3000}"}, "max_tokens": 3000}


def compiler_process(server):
    (compiler,) = server.processes("ServeReplica:railbed:compiler")
    return compiler


def busy_worker(server):
    """The compile worker that has been running for a while, if there is one."""
    for template in compiler_process(server).children():
        for worker in template.children():
            if worker.cpu_percent(0.3) > 20 and worker.status() == psutil.STATUS_RUNNING:
                return worker
    return None


def running(server):
    return server.metric("vllm_num_requests_running")


def wait_until_idle(server):
    """Idle at three looks in a row, since the gauge lags."""
    looks = []

    def look():
        server.chat(max_tokens=1)  # vLLM updates the gauge only when it takes a step
        time.sleep(1)
        looks.append(running(server))
        return looks[-3:] == [0, 0, 0]

    eventually(look, 40)


def test_a_cached_request_completes_while_the_compiler_is_busy(server):
    server.compile(**CACHED)
    with ThreadPoolExecutor(2) as pool:
        stuck = pool.submit(server.compile, **stuck_in_compiler())
        large = pool.submit(server.compile, **three_hundred_strings())
        assert server.answer(structured_outputs=CACHED) in CACHED["choice"]
        assert json.loads(server.answer(structured_outputs={"json": new_schema()}))
        assert not stuck.done()
        assert "deadline" in error_of(stuck.result(), 400, "constraint_too_complex")["message"]
        assert large.result().json()["engine"] == "llguidance"


@pytest.mark.parametrize(
    ("name", "beginning"), [("nested repeats", r"[\w\s]+"), ("huge forced text", r'(\{"a": )+.*')]
)
def test_a_grammar_that_one_engine_masks_slowly_is_served(server, name, beginning):
    response = server.chat(structured_outputs=SLOW_TO_MASK[name], max_tokens=12)
    assert response.status_code == 200, response.text
    assert re.fullmatch(beginning, response.json()["choices"][0]["message"]["content"])


def test_a_grammar_that_both_mask_slowly_is_refused_alone(server):
    response = server.chat(structured_outputs=SLOW_TO_MASK["ambiguous grammar"], max_tokens=12)
    error_of(response, 400, "constraint_too_complex")
    assert server.answer(structured_outputs=CACHED) in CACHED["choice"]


def test_a_killed_worker_fails_its_key_alone(own_server):
    server, constraint = own_server, stuck_in_compiler()
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(server.compile, **constraint)
        worker = eventually(lambda: busy_worker(server))
        assert worker.nice() == 19
        worker.kill()
        error = error_of(stuck.result(), 400, "constraint_too_complex")
    assert "crashed" in error["message"]
    assert server.compile(**constraint).json()["error"]["message"] == error["message"]
    assert server.compile(json=new_schema()).status_code == 200


@pytest.mark.parametrize("stream", [False, True])
async def test_a_disconnect_stops_generation(server, stream):
    async with httpx.AsyncClient(
        base_url=server.url, headers=server.headers, timeout=None
    ) as client:
        body = server.chat_body(stream=stream, **ENDLESS)
        request = asyncio.create_task(client.post("/v1/chat/completions", json=body))
        await asyncio.to_thread(eventually, lambda: running(server) == 1)
        request.cancel()
    await asyncio.to_thread(wait_until_idle, server)


def test_a_choice_that_fails_in_a_stream_stops_the_others(server):
    constraint = {"regex": r"[0-4];x|[5-9]\d{2000}"}
    sampling = {"n": 8, "temperature": 2, "seed": 0, "max_tokens": 2001, "stop": [";"]}
    chunks = events(server.chat(structured_outputs=constraint, stream=True, **sampling))
    assert chunks[-1]["error"]["code"] == "invalid_constraint"
    wait_until_idle(server)


def test_the_compiler_is_killed_and_returns_with_its_disk_cache(own_server):
    server, cached = own_server, {"json": new_schema()}
    server.compile(**cached)
    old = compiler_process(server)
    workers = old.children(recursive=True)
    body = server.chat_body(structured_outputs={"regex": r"\d{30}"}, stream=True)
    with server.http.stream("POST", "/v1/chat/completions", json=body) as stream:
        old.kill()
        assert json.loads(server.answer(structured_outputs=cached))
        stream.read()
    assert events(stream)[-1]["choices"][0]["finish_reason"] == "stop"

    def compiles():
        response = server.compile(json=new_schema())
        if response.status_code != 200:
            error_of(response, 503, "compiler_unavailable")
            assert int(response.headers["retry-after"]) > 0
        return response.status_code == 200

    eventually(compiles, 120)
    assert compiler_process(server).pid != old.pid
    assert all(map(is_gone, workers))
    assert eventually(lambda: server.metric("railbed_cache_bytes", 'tier="disk"') > 0)


def test_serves_controller_is_killed_and_returns_while_requests_flow(own_server):
    server = own_server
    (old,), (replica,) = map(server.processes, ("ServeController", "ServeReplica:railbed:replica"))
    log = Path(re.search(r"Logs are in (\S+)", server.process.log.read_text())[1]) / "serve"
    old.kill()

    def has_recovered():
        assert server.answer(structured_outputs=CACHED) in CACHED["choice"]
        newest = max(log.glob("controller_*.log"), key=lambda path: path.stat().st_mtime)
        started = r"deployment='replica'.* started successfully"
        return str(old.pid) not in newest.name and re.search(started, newest.read_text())

    eventually(has_recovered, 120)
    assert json.loads(server.answer(structured_outputs={"json": new_schema()}))
    assert server.processes("ServeReplica:railbed:replica") == [replica]
    assert server.process.process.poll() is None
