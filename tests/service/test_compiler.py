"""The compiler with its real workers, and clients joined to it without Serve in between."""

import asyncio
import logging
import signal
from contextlib import closing

import psutil
import pytest
import pytest_asyncio

from bench.hard_constraints import stuck_in_compiler
from bench.processes import titled
from grammar_cache.constraint import Constraint, read_constraint
from grammar_cache.errors import (
    CompilerUnavailable,
    ConstraintTooComplex,
    InternalError,
    InvalidConstraint,
    Overloaded,
)
from grammar_cache.service import client as client_module
from grammar_cache.service.client import GrammarClient
from grammar_cache.service.compiler import Compiler
from grammar_cache.service.memory import MemoryCache
from grammar_cache.service.messages import Done, Ping, Register
from grammar_cache.service.settings import CompilerSettings
from grammar_cache.service.workers.messages import Compile, Compiled, Setup
from grammar_cache.service.workers.pool import WorkerPool
from grammar_cache.service.workers.process import Template
from tests.live import eventually, is_gone, new_schema

pytestmark = pytest.mark.asyncio(loop_scope="module")


def fresh():
    return read_constraint({"json": new_schema()})


def stuck():
    return read_constraint(stuck_in_compiler())


def workers():
    templates = titled(psutil.Process().children(), "workers.template")
    return [worker for template in templates for worker in template.children()]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    return CompilerSettings(workers=1, max_queued=1, deadline_s=2, cache_dir=folder)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def compiler(settings, vocabulary):
    compiler = Compiler(settings)
    await GrammarClient(compiler.handle, vocabulary, MemoryCache(1, 60), 1).register()
    yield compiler
    compiler.close()


@pytest.fixture
def connect(compiler, vocabulary, caplog):
    caplog.set_level(logging.INFO, "railbed")

    def connect(transport=compiler.handle, cache_bytes=10**6, max_waiting=8):
        return GrammarClient(transport, vocabulary, MemoryCache(cache_bytes, 60), max_waiting)

    return connect


async def test_concurrent_misses_from_two_replicas_compile_once(connect, caplog):
    constraint, clients = fresh(), [connect(), connect()]
    found = await asyncio.gather(*(client.resolve(constraint) for client in clients * 3))
    assert len({grammar.artifact for grammar in found}) == 1
    assert caplog.text.count(f"compile key={found[0].key}") == 1


async def test_each_tier_in_turn(connect, settings):
    constraint, first = fresh(), connect()
    tiers = [(await client.resolve(constraint)).tier for client in (first, first, connect())]
    assert tiers == ["miss", "replica", "actor"]
    key = (await first.resolve(constraint)).key
    while not (settings.cache_dir / f"{key}.grammar").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    with closing(Compiler(settings)) as restarted:
        assert (await connect(restarted.handle).resolve(constraint)).tier == "disk"


async def test_a_replica_of_another_version_gets_no_artifact(connect, monkeypatch):
    monkeypatch.setattr(client_module, "grammar_key", lambda *_: "0" * 64)
    with pytest.raises(CompilerUnavailable, match="another version"):
        await connect().resolve(fresh())


async def test_an_evicted_artifact_stays_with_its_holder(connect):
    constraint = fresh()
    size = len((await connect().resolve(constraint)).artifact)
    client = connect(cache_bytes=size + 500)
    held = await client.resolve(constraint)
    await client.resolve(fresh())
    assert client.cache.get(held.key) is None and client.cache.size_bytes <= size + 500
    assert not (await client.judge(held, ["{}"]))[0].accepted


async def test_the_deadline_kills_the_worker_and_the_failure_is_remembered(connect, caplog):
    client, constraint = connect(), stuck()
    await client.register()
    (worker,) = workers()
    for _ in range(2):
        with pytest.raises(ConstraintTooComplex, match="deadline of 2 s"):
            await client.resolve(constraint)
    assert caplog.text.count("outcome=constraint_too_complex") == 1
    assert (await client.resolve(fresh())).tier == "miss"
    await asyncio.to_thread(eventually, lambda: is_gone(worker))  # Dying takes CPU time too.


async def test_a_worker_that_gets_no_cpu_does_not_blame_its_key(connect):
    client, constraint = connect(), fresh()
    await client.register()
    workers()[0].send_signal(signal.SIGSTOP)
    with pytest.raises(Overloaded, match="too little CPU"):
        await client.resolve(constraint)
    assert (await client.resolve(constraint)).tier == "miss"


async def test_a_full_queue_refuses_misses_serves_hits_and_forgets_who_left(connect, caplog):
    cached, abandoned = fresh(), fresh()
    await connect().resolve(cached)
    running = asyncio.ensure_future(connect().resolve(stuck()))
    await asyncio.sleep(0.2)
    queued = asyncio.ensure_future(connect().resolve(abandoned))
    await asyncio.sleep(0.2)
    with pytest.raises(Overloaded, match="queued"):
        await connect().resolve(fresh())
    assert (await connect().resolve(cached)).tier == "actor"
    assert not running.done()
    queued.cancel()
    await asyncio.sleep(0.1)
    await connect().resolve(fresh())
    with pytest.raises(ConstraintTooComplex):
        await running
    assert (await connect().resolve(abandoned)).tier == "miss"


async def test_a_refusal_crosses_the_processes_and_the_caches_whole(connect):
    one, other = connect(), connect()
    constraint = read_constraint({"json": {"properties": {"a b": {"pattern": "a("}}}})
    for client in (one, one, other):
        with pytest.raises(InvalidConstraint) as raised:
            await client.resolve(constraint)
        place = {"pointer": "/properties/a b/pattern", "line": 1, "column": 2}
        assert raised.value.details() == place
        assert str(raised.value).count("/pattern, line 1, column 2: ") == 1


async def test_a_bug_in_a_worker_is_ours_and_is_not_held_against_the_key(connect, caplog):
    unreadable = Constraint("choice", "no reader would let this through")
    for _ in range(2):
        with pytest.raises(InternalError, match="JSONDecodeError") as raised:
            await connect().resolve(unreadable)
    assert "compile_constraint" in raised.value.trace
    assert caplog.text.count("outcome=internal_error") == 2


async def test_a_quarantined_key_is_refused_by_every_replica_that_asks(connect):
    constraint, client = fresh(), connect()
    client.quarantine((await client.resolve(constraint)).key, ConstraintTooComplex("too slow"))
    await asyncio.sleep(0.1)
    for asker in (client, connect()):
        with pytest.raises(ConstraintTooComplex, match="too slow"):
            await asker.resolve(constraint)


async def test_a_silent_compiler_is_a_503_and_waiters_are_bounded(connect, monkeypatch):
    monkeypatch.setattr(client_module, "_PING_EVERY_S", 0.05)
    monkeypatch.setattr(client_module, "_PING_TIMEOUT_S", 0.05)
    client = connect(lambda message: asyncio.Future(), max_waiting=1)
    errors = await asyncio.gather(
        client.resolve(fresh()), client.resolve(fresh()), return_exceptions=True
    )
    assert [type(error) for error in errors] == [CompilerUnavailable, Overloaded]


async def test_a_restarted_compiler_answers_no_ping_until_it_can_compile(connect, settings):
    with closing(Compiler(settings)) as restarted:
        client = connect(restarted.handle)
        ping = asyncio.ensure_future(client._send(Ping()))
        await client._send(Register(client.vocabulary))
        await asyncio.sleep(0)
        assert not ping.done()
        await client.register()
        assert await ping == Done()


async def test_the_memory_cap_ends_the_work(vocabulary):
    pool = WorkerPool(
        Template("compiling"), Setup(vocabulary, 64 << 20, idle_priority=False), 1, 60, "Compiling"
    )
    hungry = read_constraint({"choice": [f"{number:x}{number}" * 8 for number in range(20_000)]})
    try:
        with pytest.raises(ConstraintTooComplex, match="memory"):
            await pool.run(Compile(hungry), Compiled)
        assert (await pool.run(Compile(fresh()), Compiled)).artifact
    finally:
        pool.close()
