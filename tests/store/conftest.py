"""Replicas without an engine, on a folder and on a mock of S3."""

import asyncio
import logging
from collections import Counter
from uuid import uuid4

import httpx
import httpx2
import openai
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from moto.server import ThreadedMotoServer

from app.api.context import context_of
from app.api.guard import Guard
from app.api.routes.batches import batches_router
from app.api.routes.files import files_router
from app.batches.worker import BatchWorker
from app.callers.admission import Admission
from app.callers.keys import Keys, digest_of
from app.metrics import ReplicaMetrics
from app.settings import ReplicaSettings
from app.store.objects import Store


@pytest.fixture(scope="session")
def s3_endpoint():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    # With these keys given, the client asks no metadata address for others.
    given = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "REGION": "us-east-1"}
    for name, value in (given | {"ENDPOINT": s3_endpoint, "ALLOW_HTTP": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    httpx.put(f"{s3_endpoint}/{(name := uuid4().hex)}").raise_for_status()
    return f"s3://{name}/railbed"


@pytest.fixture
def location(request, tmp_path):
    is_s3 = getattr(request, "param", None) == "s3"
    return request.getfixturevalue("bucket") if is_s3 else str(tmp_path / "store")


class Replica:
    """Its /v1/completions answers at once, but holds the prompt "wait" until `release` is set."""

    def __init__(self, location, keys_file, model="m", **limits):
        self.settings = ReplicaSettings(model=model, limits=limits)
        self.store, self.keys_file, keys = Store(location), keys_file, Keys([], keys_file)
        self.release, self.prompts, self.callers = asyncio.Event(), Counter(), set()
        self.worker, self.watching = BatchWorker(self.store, self.settings, keys), None
        limits, routes = self.settings.limits, FastAPI()
        routes.include_router(files_router(self.store, limits))
        routes.include_router(batches_router(self.store, self.settings, self.worker.wake))
        routes.get("/v1/models")(lambda: {"data": [{"id": model}]})
        routes.post("/v1/completions")(self._complete)
        routes.add_middleware(Guard, keys, limits, Admission(limits, 1), ReplicaMetrics())
        self.app = routes

    async def _complete(self, request: Request):
        prompt = (await request.json())["prompt"]
        self.prompts[prompt] += 1
        self.callers.add(context_of(request.scope).caller)
        if prompt == "wait":
            await self.release.wait()
        body = {"text": uuid4().hex, "usage": {"prompt_tokens": 2, "completion_tokens": 1}}
        return JSONResponse(body, int(prompt) if prompt.isdecimal() else 200)

    def client(self, name="ann"):
        http = httpx2.AsyncClient(transport=httpx2.ASGITransport(self.app))
        options = {"api_key": f"key-of-{name}", "max_retries": 0, "http_client": http}
        return openai.AsyncOpenAI(base_url="http://replica/v1", **options)

    def start(self):
        self.watching = asyncio.create_task(self.worker.watch(self.app))
        return self

    async def kill(self):
        """A cancelled worker writes nothing more, as a killed one."""
        if self.watching:
            self.watching.cancel()
            await asyncio.wait([self.watching])


@pytest.fixture
async def replica(location, tmp_path, monkeypatch):
    """Call this for each replica. They share a store, and the callers ann and bob."""
    monkeypatch.setattr("app.batches.run.BEAT_S", 0.02)
    monkeypatch.setattr("app.batches.worker.POLL_S", 0.02)
    monkeypatch.setattr("app.batches.worker.SILENCE_S", 3600)
    keys_file, made = tmp_path / "keys.yaml", []
    entries = (f"- {{name: {n}, sha256: {digest_of(f'key-of-{n}')}}}\n" for n in ("ann", "bob"))
    keys_file.write_text("".join(entries))

    def make(**settings):
        made.append(Replica(location, keys_file, **settings))
        return made[-1]

    yield make
    for each in made:
        await each.kill()


on_both_stores = pytest.mark.parametrize("location", ["folder", "s3"], indirect=True)
