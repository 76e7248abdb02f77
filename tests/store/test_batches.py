import asyncio
import json
from pathlib import Path
from random import Random

import openai
import pytest

from app.batches.journal import Journal, Replaced
from app.callers.caller import Caller
from app.store.batches import queued_batches
from tests.store.conftest import on_both_stores
from tests.store.test_files import DAY_S, later, upload
from tests.test_batch_support import line

ENDINGS = ("completed", "failed", "cancelled", "expired")


def lines(*prompts):
    return "".join(f"{line(f'id{n}', prompt=each)}\n" for n, each in enumerate(prompts)).encode()


async def start(client, file_id, **fields):
    asked = {"endpoint": "/v1/completions", "completion_window": "24h", **fields}
    return await client.batches.create(input_file_id=file_id, **asked)


async def create(client, content, **fields):
    return await start(client, (await upload(client, content)).id, **fields)


async def when(client, batch, condition=lambda batch: batch.status in ENDINGS):
    while not condition(batch := await client.batches.retrieve(batch.id)):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return batch


def has_completed(count):
    return lambda batch: batch.request_counts.completed >= count


async def entries(client, file_id):
    found = map(json.loads, (await client.files.content(file_id)).text.splitlines())
    return sorted(found, key=lambda entry: entry["custom_id"])


@on_both_stores
async def test_each_line_ends_in_the_output_or_the_errors(replica, monkeypatch):
    monkeypatch.setattr("app.bulk.patience._back_off", lambda _: 0)
    owner, client = replica().start(), replica().client()
    batch = await create(client, lines("a", "400", "500", "b"), metadata={"k": "v"})
    await client.files.delete(batch.input_file_id)
    batch = await when(client, batch)
    assert (batch.status, batch.metadata, batch.usage.output_tokens) == ("completed", {"k": "v"}, 3)
    assert batch.request_counts.to_dict() == {"total": 4, "completed": 2, "failed": 2}
    assert [e["custom_id"] for e in await entries(client, batch.output_file_id)] == ["id0", "id3"]
    refused, faulty = await entries(client, batch.error_file_id)
    assert refused["response"]["status_code"] == 400 and faulty["error"]["code"] == "no_answer"
    assert owner.callers == {Caller("ann", is_isolated=True, is_low_priority=True)}
    assert (await client.batches.list()).data == [batch]
    with pytest.raises(openai.BadRequestError, match="has completed"):
        await client.batches.cancel(batch.id)
    while await owner.store.names("queue"):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    assert await owner.store.names("work") == []


async def test_a_batch_is_its_callers_own_and_holds_no_key(replica, location):
    batch, bob = await create(replica().client(), lines("a")), replica().client("bob")
    assert (await bob.batches.list()).data == []
    for call in (bob.batches.retrieve, bob.batches.cancel):
        with pytest.raises(openai.NotFoundError):
            await call(batch.id)
    with pytest.raises(openai.NotFoundError):
        await start(bob, batch.input_file_id)
    stored = [each.read_bytes() for each in Path(location).rglob("*") if each.is_file()]  # noqa: ASYNC240
    assert stored and not any(b"key-of" in each for each in stored)


@pytest.mark.parametrize(
    ("content", "number", "named"),
    [
        (lines("a") + b"\n{", 3, "not JSON"),
        (lines("a") * 2, 2, "line 1 has this `custom_id`"),
        (line("a", "/generate").encode(), 1, "the batch's `endpoint`"),
        (lines("a" * 1000), 1, "limit of 1000 bytes"),
        (lines("," * 100), 1, "commas"),
        (lines("a").decode().encode("utf-16"), None, "UTF-16"),
        (lines(*"abc") + b"{", None, "limit of 3"),
        (b"", None, "no request"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
async def test_a_bad_input_fails_before_any_line_is_sent(replica, content, number, named):
    owner = replica(batch_lines=3, body_size=1000, images=0, body_separators=99).start()
    batch = await when(owner.client(), await create(owner.client(), content))
    (error,) = batch.errors.data
    assert (batch.status, error.line, owner.prompts) == ("failed", number, {})
    assert named in error.message


async def test_crlf_and_a_byte_order_mark_change_nothing(replica):
    client = replica(batch_lines=3).start().client()
    batch = await create(client, b"\xef\xbb\xbf" + lines(*"abc").replace(b"\n", b"\r\n"))
    assert (await when(client, batch)).request_counts.completed == 3


async def test_a_caller_has_a_limit_of_unfinished_batches(replica):
    client = replica(batches=1).client()
    await create(client, lines("a"))
    with pytest.raises(openai.RateLimitError, match="1 unfinished"):
        await create(client, lines("a"))


@pytest.mark.parametrize("status", ["cancelled", "expired"])
async def test_a_stopped_batch_keeps_its_answers_and_names_the_rest(replica, monkeypatch, status):
    replica().start()
    client = replica().client()
    batch = await when(client, await create(client, lines("a", "wait")), has_completed(1))
    if status == "cancelled":
        assert (await client.batches.cancel(batch.id)).cancelling_at
    else:
        later(monkeypatch, DAY_S)
    batch = await when(client, batch)
    (answered,), (unsent,) = [
        await entries(client, each) for each in (batch.output_file_id, batch.error_file_id)
    ]
    assert (batch.status, answered["custom_id"], unsent["custom_id"]) == (status, "id0", "id1")
    assert unsent["error"]["code"] == f"batch_{status}"


@pytest.mark.parametrize("cause", ["another model", "a revoked key"])
async def test_a_replica_that_may_not_answer_a_batch_only_ends_it(replica, monkeypatch, cause):
    client = replica().client()
    mine, batch = (
        replica(model="other" if cause == "another model" else "m"),
        await create(client, lines("a")),
    )
    keys = mine.keys_file.read_text()
    if cause == "a revoked key":
        mine.keys_file.write_text(keys.partition("\n")[2])
    # A later batch is claimed after it, so once that has ended the first has been passed over.
    await when(mine.start().client("bob"), await create(mine.client("bob"), lines("b")))
    later(monkeypatch, DAY_S)
    while await queued_batches(mine.store):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    mine.keys_file.write_text(keys)
    assert (await when(client, batch)).status == "expired" and mine.prompts == {"b": 1}


@on_both_stores
async def test_a_batch_has_one_owner_until_that_falls_silent(replica, monkeypatch):
    first = replica().start()
    client = first.client()
    batch = await when(client, await create(client, lines("a", "wait")), has_completed(1))
    second = replica().start()
    await when(client, batch, lambda _: first.prompts["wait"])
    await first.kill()
    assert second.prompts == {}
    second.release.set()
    monkeypatch.setattr("app.batches.worker.SILENCE_S", 0.2)
    batch = await when(client, batch)
    assert len(await entries(client, batch.output_file_id)) == 2 and second.prompts == {"wait": 1}


@pytest.mark.parametrize("turns", range(4))
async def test_a_worker_stops_though_it_is_woken_at_that_moment(replica, monkeypatch, turns):
    monkeypatch.setattr("app.batches.worker.POLL_S", 3600)
    one = replica().start()
    await asyncio.sleep(0.1)
    one.worker.wake()
    for _ in range(turns):
        await asyncio.sleep(0)
    one.watching.cancel()
    await asyncio.wait([one.watching], timeout=10)
    assert one.watching.cancelled()


@on_both_stores
async def test_a_replaced_owner_writes_no_answer(replica):
    one = replica()
    await create(one.client(), lines("a"))
    (batch,) = await queued_batches(one.store)
    old = await Journal.claim(batch, is_new=True)
    with pytest.raises(Replaced):
        await Journal.claim(batch, is_new=True)
    await Journal.claim(batch, is_new=False)
    for has_ended in (False, True):
        if has_ended:
            await batch.end({"status": "completed"})
            await batch.clean_up()
        old.add_unsent(1, "id0", "expired")
        with pytest.raises(Replaced):
            await old.flush()


async def test_each_line_has_one_answer_however_often_owners_are_killed_or_replaced(
    replica, monkeypatch
):
    monkeypatch.setattr("app.batches.worker.SILENCE_S", 0.01)  # Live owners are replaced too.
    random, client = Random(1), replica().client()
    batch = await create(client, lines(*["a"] * 300))
    sent = 0
    while sent < 400 and (await client.batches.retrieve(batch.id)).status != "completed":
        pair, kill_at = (
            [replica(running_requests=4).start() for _ in range(2)],
            random.randrange(5, 60),
        )

        def is_due(batch, pair=pair, kill_at=kill_at):
            return batch.status == "completed" or sum(e.prompts.total() for e in pair) >= kill_at

        await when(client, batch, is_due)
        await asyncio.gather(*(each.kill() for each in pair))
        sent += sum(each.prompts.total() for each in pair)
    monkeypatch.setattr("app.batches.worker.SILENCE_S", 0.2)
    batch = await when(replica().start().client(), batch)
    ids = [entry["custom_id"] for entry in await entries(client, batch.output_file_id)]
    assert ids == sorted(f"id{n}" for n in range(300)) and batch.request_counts.completed == 300
    assert len((await client.files.list()).data) == 2
