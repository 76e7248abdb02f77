import asyncio

import pytest

from grammar_cache.service.workers.lane import Lane


async def queue(lane, owners, order):
    async def job(owner):
        await lane.enter(owner)
        order.append(owner)
        await asyncio.sleep(0)
        lane.leave()

    await lane.enter(None)
    jobs = [asyncio.create_task(job(owner)) for owner in owners]
    await asyncio.sleep(0)
    return jobs


@pytest.mark.parametrize(
    ("from_both_ends", "arrivals", "expected"),
    [(False, "abcd", "abcd"), (True, "abcd", "adbc"), (True, "aaaab", "abaaa")],
)
async def test_the_order_of_turns(from_both_ends, arrivals, expected):
    lane, order = Lane(1, from_both_ends=from_both_ends), []
    jobs = await queue(lane, arrivals, order)
    lane.leave()
    await asyncio.gather(*jobs)
    assert "".join(order) == expected


async def test_a_job_that_leaves_the_line_passes_its_place_on():
    lane, order = Lane(1), []
    first, second, third = await queue(lane, "abc", order)
    first.cancel()
    lane.leave()
    second.cancel()  # It has been given the place, and has not yet woken.
    await third
    assert (order, lane.waiting) == (["c"], 0)
