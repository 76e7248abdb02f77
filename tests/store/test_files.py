import os
import time
from pathlib import Path

import openai
import pytest

from app.errors import NoStore, NotFound, StoreUnavailable
from app.settings import Limits
from app.store.objects import Store
from app.store.responses import Responses, StoredResponse
from app.store.sweeping import sweep, trim_grown
from tests.store.conftest import on_both_stores

DAY_S = 24 * 3600


async def upload(client, content=b"a", name="a.jsonl", purpose="batch", **fields):
    return await client.files.create(file=(name, content), purpose=purpose, **fields)


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


@on_both_stores
@pytest.mark.parametrize("size", [0, 6 << 20])
async def test_a_file_comes_back_whole_from_another_replica_until_it_is_deleted(replica, size):
    content, other = os.urandom(size), replica().client()
    file = await upload(replica().client(), content, "../é <b>.jsonl")
    assert (file.bytes, file.filename) == (size, "../é <b>.jsonl")
    assert await other.files.retrieve(file.id) == file
    assert (await other.files.content(file.id)).content == content
    assert (await other.files.delete(file.id)).deleted
    with pytest.raises(openai.NotFoundError):
        await other.files.content(file.id)


@on_both_stores
async def test_files_are_listed_by_page_even_while_they_are_deleted(replica):
    client = replica().client()
    ids = [(await upload(client, purpose=each)).id for each in ["batch", "vision"] * 3]
    listed = client.files.list(limit=2, order="asc", purpose="vision")
    assert [file.id async for file in listed] == ids[1::2]
    deleted = [(await client.files.delete(file.id)).id async for file in client.files.list(limit=4)]
    assert deleted == ids[::-1]


async def test_another_caller_sees_no_file(replica):
    file, bob = await upload(replica().client()), replica().client("bob")
    assert (await bob.files.list()).data == []
    for call in (bob.files.retrieve, bob.files.content, bob.files.delete):
        with pytest.raises(openai.NotFoundError):
            await call(file.id)


@pytest.mark.parametrize(
    ("limits", "fields", "named"),
    [
        ({"file_size": 9}, {"content": bytes(10)}, "limit of 9 bytes"),
        ({"file_size": 9}, {"content": bytes(1 << 20)}, "limit of 9 bytes"),
        ({"stored_files_size": 10}, {"content": bytes(2)}, "You have 1 files with 9 bytes"),
        ({"files": 1}, {}, "the limits are 1 files"),
        ({}, {"purpose": "other"}, "`purpose`"),
        ({}, {"expires_after": {"anchor": "created_at", "seconds": 31 * DAY_S}}, "at most"),
    ],
)
async def test_an_upload_past_a_limit_is_refused_by_name(replica, limits, fields, named):
    client = replica(**limits).client()
    kept = await upload(client, bytes(9))
    with pytest.raises(openai.APIStatusError, match=named):
        await upload(client, **fields)
    assert (await client.files.list()).data == [kept]


async def test_the_sweep_deletes_files_when_they_expire(replica, location, monkeypatch):
    one = replica()
    await upload(one.client(), expires_after={"anchor": "created_at", "seconds": 3600})
    await upload(one.client())
    for seconds, left in ((0, 2), (3600, 1), (30 * DAY_S, 0)):
        later(monkeypatch, seconds)
        await sweep(one.store, one.settings.limits)
        assert len(await one.store.names("contents")) == len(await one.store.names("files")) == left


def response(name, status="completed"):
    return StoredResponse({"id": name, "status": status}, [])


async def test_a_callers_oldest_responses_make_room_and_all_expire(location, monkeypatch):
    store, limits = Store(location), Limits(stored_responses_size=2 * 4096)
    ann, bob = (Responses(store, limits, owner) for owner in ("ann", "bob"))
    await bob.put(response("old"))
    await ann.put(response("old"))
    for name in await store.names("responses"):
        os.utime(Path(location, "v1", "responses", name), (time.time() - 60,) * 2)
    for name in "ab":
        await ann.put(response(name))
    await trim_grown(store, limits)
    assert await bob.require("old") and await ann.require("a") and await ann.require("b")
    with pytest.raises(NotFound):
        await ann.require("old")
    later(monkeypatch, 31 * DAY_S)
    with pytest.raises(NotFound):
        await ann.require("a")
    await sweep(store, limits)
    assert await store.names("responses") == []


@on_both_stores
async def test_a_background_response_ends_once(location, monkeypatch):
    responses = Responses(Store(location), Limits(), "ann")
    for name in ("cancelled", "deleted", "lost"):
        await responses.begin(response(name, "in_progress"))
    await responses.end(response("cancelled").cancelled())
    await responses.delete("deleted")
    later(monkeypatch, 61)
    assert (await responses.require("lost")).response["status"] == "failed"
    for name in ("cancelled", "deleted", "lost"):
        assert await responses.has_ended(name)
        await responses.end(response(name))
    assert (await responses.require("cancelled")).response["status"] == "cancelled"
    with pytest.raises(NotFound):
        await responses.require("deleted")


async def test_a_new_folder_is_private_and_keeps_its_name(location):
    assert await Store(location).identify() == await Store(location).identify()
    assert Path(location, "v1").stat().st_mode & 0o077 == 0  # noqa: ASYNC240


async def test_a_missing_store_or_bucket_is_named(bucket, caplog):
    with pytest.raises(NoStore, match="`store`"):
        await Store(None).get("a")
    with pytest.raises(StoreUnavailable):
        await Store("s3://missing").identify()
    assert "missing" in caplog.text
