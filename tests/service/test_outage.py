"""What a miss does while the compiler is down."""

import asyncio

import msgspec

from grammar_cache.constraint import read_constraint
from grammar_cache.errors import CompilerUnavailable
from grammar_cache.service import client as client_module
from grammar_cache.service.client import GrammarClient
from grammar_cache.service.memory import MemoryCache
from grammar_cache.service.messages import Ping, Request
from tests.live import new_schema


async def test_misses_that_wait_their_turn_all_fail_with_the_first_ping(vocabulary, monkeypatch):
    monkeypatch.setattr(client_module, "_PING_EVERY_S", 0.05)
    monkeypatch.setattr(client_module, "_PING_TIMEOUT_S", 0.05)
    sent, one_at_a_time = [], asyncio.Lock()

    def never_answer(message):
        sent.append(msgspec.msgpack.decode(message, type=Request))
        return asyncio.Future()

    client = GrammarClient(never_answer, vocabulary, MemoryCache(1000, 60), 8)
    constraints = [read_constraint({"json": new_schema()}) for _ in range(5)]
    errors = await asyncio.gather(
        *(client.resolve(each, lambda: one_at_a_time) for each in constraints),
        return_exceptions=True,
    )
    assert [type(error) for error in errors] == [CompilerUnavailable] * 5
    assert sent.count(Ping()) == 1
