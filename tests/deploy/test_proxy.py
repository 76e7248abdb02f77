import asyncio

import pytest
from ray.serve._private.proxy import HTTPProxy
from starlette.requests import Request

from deploy.proxy import BodyQueue, DerivedSessions


async def test_the_proxy_reads_a_body_only_as_fast_as_the_replica_takes_it():
    piece = {"type": "http.request", "body": bytes(1 << 20), "more_body": True}
    messages, queue, taken = iter([*[piece] * 10, {"type": "http.disconnect"}]), BodyQueue(), []

    async def receive():
        return next(messages)

    reading = asyncio.create_task(HTTPProxy.proxy_asgi_receive(None, receive, queue))
    while not reading.done():
        await queue.wait_for_message()
        taken.append(len(queue.get_messages_nowait()))
    assert taken == [3, 3, 3, 2]


@pytest.mark.parametrize(
    ("path", "headers", "padding", "is_derived"),
    [
        ("/prefix/v1/chat/completions", [], 10, True),
        ("/v1/chat/completions", [(b"x-session-id", b"mine")], 10, False),
        ("/v1/chat/completions", [], 3 << 20, False),
        ("/v1/files", [], 10, False),
    ],
)
async def test_a_session_is_derived_and_the_body_arrives_whole(path, headers, padding, is_derived):
    pieces, seen = [b'{"prompt": "a"', b" " * padding, b"}"], {}
    messages = ({"type": "http.request", "body": p, "more_body": p != b"}"} for p in pieces)

    async def receive():
        return next(messages)

    async def app(scope, receive, send):
        seen.update(headers=scope["headers"], body=await Request(scope, receive).body())

    scope = {"type": "http", "method": "POST", "path": path, "headers": headers}
    await DerivedSessions(app)(scope, receive, None)
    assert seen["body"] == b"".join(pieces)
    assert len(seen["headers"]) == len(headers) + is_derived
