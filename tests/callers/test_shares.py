import asyncio
from contextlib import ExitStack
from random import Random

import pytest

from app.callers.admission import Admission
from app.callers.caller import Caller
from app.callers.slots import EngineSlots, Slots
from app.settings import Limits
from app.stats import RequestStats
from grammar_cache.errors import Overloaded

A, B = (Caller(name, is_isolated=True) for name in "ab")
BATCH = Caller("a", is_isolated=True, is_low_priority=True)


class Crowd:
    """Requests that run until they are told to end."""

    def __init__(self):
        self.running, self.tasks = [], {}

    async def send(self, label, hold):
        async def run():
            async with hold:
                self.running.append(label)
                try:
                    await asyncio.Future()
                finally:
                    self.running.remove(label)

        self.tasks[label] = asyncio.create_task(run())
        await self.settle()

    async def end(self, *labels):
        for label in labels:
            self.tasks.pop(label).cancel()
        await self.settle()

    async def settle(self):
        for _ in range(3):
            await asyncio.sleep(0)


@pytest.fixture
async def crowd():
    yield (crowd := Crowd())
    await crowd.end(*crowd.tasks)


async def test_a_free_slot_goes_to_the_caller_with_the_fewest_running(crowd):
    slots = Slots(4)
    for label in range(200):
        await crowd.send(label, slots.hold(A))
    for label in ("b1", "b2", "b3"):
        await crowd.send(label, slots.hold(B))
    await crowd.end(0)
    assert crowd.running == [1, 2, 3, "b1"]
    await crowd.end(1)
    await crowd.end(2)
    assert crowd.running == [3, "b1", "b2", 4]


async def test_a_caller_at_its_limit_waits_and_holds_nobody_up(crowd):
    slots, limited = Slots(8), Caller("a", max_concurrent=2)
    for label in range(3):
        await crowd.send(label, slots.hold(limited))
    await crowd.send("wide", slots.hold(limited, 5))
    await crowd.send("b", slots.hold(B))
    assert crowd.running == [0, 1, "b"]
    await crowd.end(0, 1)
    assert crowd.running == ["b", 2]
    await crowd.end(2)
    assert crowd.running == ["b", "wide"]


async def test_low_priority_fills_an_idle_replica_and_yields_to_other_work(crowd):
    slots = Slots(4)
    for label in range(8):
        await crowd.send(label, slots.hold(BATCH))
    await crowd.send("person", slots.hold(A))
    assert crowd.running == [0, 1, 2, 3]
    await crowd.end(0, 1, 2)
    assert crowd.running == [3, "person"]
    await crowd.end("person")
    assert crowd.running == [3, 4, 5, 6]


async def test_no_slot_is_lost_or_given_twice_whoever_leaves_when(crowd):
    slots, random, widths = Slots(5), Random(0), {}
    for label in range(600):
        widths[label] = random.choice([1, 1, 1, 2, 9])
        caller = random.choice([A, B, BATCH, Caller("c", max_concurrent=1)])
        await crowd.send(label, slots.hold(caller, widths[label]))
        count = min(random.choice([0, 0, 3]), len(crowd.tasks))
        await crowd.end(*random.sample(list(crowd.tasks), count))
        assert sum(min(widths[each], 5) for each in crowd.running) <= 5
        assert bool(crowd.running) == bool(crowd.tasks)


def fill(stack, admission, caller):
    """How many get in before the first 429."""
    before = admission.in_flight
    with pytest.raises(Overloaded):
        for _ in range(100):
            stack.enter_context(admission.admit(caller))
    return admission.in_flight - before


def test_a_full_queue_still_has_a_share_for_another_caller():
    admission = Admission(Limits(running_requests=4, queued_requests=8), 4)
    with ExitStack() as stack:
        assert [fill(stack, admission, each) for each in (A, B, A, BATCH)] == [12, 6, 0, 0]
    with ExitStack() as stack:
        assert [fill(stack, admission, each) for each in (BATCH, A)] == [12, 12]


async def test_one_caller_leaves_a_compile_worker_and_a_place_to_another(crowd):
    admission = Admission(Limits(waiting_for_compiler=6), compile_workers=4)
    for label in range(6):
        await crowd.send(label, admission.compile_permit(A))
    await crowd.send("b", admission.compile_permit(B))
    assert crowd.running == [0, 1, 2, "b"]
    with pytest.raises(Overloaded, match="waiting for the compiler, and 6 are yours"):
        async with admission.compile_permit(A):
            pass


async def test_a_caller_with_less_than_its_share_passes_a_full_engine(crowd):
    slots = EngineSlots(4)
    for label in range(6):
        await crowd.send(label, slots.hold(A))
    for label in ("b1", "b2", "b3"):
        await crowd.send(label, slots.hold(B))
    await crowd.send("batch", slots.hold(BATCH))
    assert crowd.running == [0, 1, 2, 3, "b1", "b2"]
    await crowd.end(0, 1)
    assert crowd.running == [2, 3, "b1", "b2"]


async def test_low_priority_work_keeps_nobody_from_the_engine(crowd):
    slots = EngineSlots(2)
    for label in range(3):
        await crowd.send(label, slots.hold(BATCH))
    for label in ("a1", "a2", "a3"):
        await crowd.send(label, slots.hold(A))
    assert crowd.running == [0, 1, "a1", "a2"]


def test_large_requests_fill_the_queue_sooner_and_leave_others_a_share():
    admission = Admission(Limits(requests_memory=1000), 4)
    with ExitStack() as stack:
        weigh = stack.enter_context(admission.admit(A))
        weigh(2000)
        weigh(3000)  # A request that is alone always runs.
        with pytest.raises(
            Overloaded, match="1000 bytes of requests in flight, and 3000 are yours"
        ):
            stack.enter_context(admission.admit(A))(1)
        stack.enter_context(admission.admit(B))(100)
    with admission.admit(A) as weigh:
        weigh(1)


def test_waits_that_overlap_count_once():
    stats = RequestStats()
    for wait in [(5, 6), (0, 2), (1, 3), (1, 2)]:
        stats.record_wait(*wait)
    assert stats.queue_ms == 4000
