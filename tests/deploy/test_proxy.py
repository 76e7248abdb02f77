import asyncio

from ray.serve._private.proxy import HTTPProxy

from deploy.proxy import BodyQueue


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
