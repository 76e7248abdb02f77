import os
import resource
from pathlib import Path

import pytest

from grammar_cache.artifact import Artifact
from grammar_cache.service.disk import DiskCache

KEYS = [f"{number:064x}" for number in range(40)]


def artifact(key, size=1000):
    return Artifact(key, "xgrammar", "compiled", bytes(size), 1.0).encode()


def test_what_one_cache_wrote_another_reads(tmp_path):
    DiskCache(tmp_path / "new", 10**6).put(KEYS[0], artifact(KEYS[0]))
    assert DiskCache(tmp_path / "new", 10**6).get(KEYS[0]) == artifact(KEYS[0])
    assert len(list((tmp_path / "new").iterdir())) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:500] + b"\1" + data[501:],
        lambda data: data[:7] + b"\x7f" + data[8:],
        lambda data: artifact(KEYS[1]),
    ],
    ids=["empty", "cut", "flipped", "another version", "another key"],
)
def test_a_bad_file_is_a_miss_and_is_replaced(tmp_path, damage):
    cache = DiskCache(tmp_path, 10**6)
    cache.put(KEYS[0], artifact(KEYS[0]))
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get(KEYS[0]) is None
    cache.put(KEYS[0], artifact(KEYS[0]))
    assert cache.get(KEYS[0]) == artifact(KEYS[0])


def test_the_least_recently_used_go_first_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_bytes(bytes(50_000))
    cache = DiskCache(tmp_path, 10_000)
    for age, key in enumerate(KEYS):
        cache.put(key, artifact(key))
        os.utime(tmp_path / f"{key}.grammar", (age, age))
        assert cache.get(KEYS[0])
        assert sum(path.stat().st_size for path in tmp_path.glob("*.grammar")) <= 10_000
    assert cache.get(KEYS[-1]) and not cache.get(KEYS[1])
    assert (tmp_path / "notes.txt").exists()


def test_a_write_abandoned_long_ago_is_removed(tmp_path):
    old, recent = (tmp_path / f"{KEYS[0]}.{name}.partial" for name in ("old", "recent"))
    old.touch()
    os.utime(old, (0, 0))
    recent.touch()
    DiskCache(tmp_path, 10**6).trim()
    assert list(tmp_path.iterdir()) == [recent]


@pytest.mark.parametrize(
    "folder", ["/proc/railbed", "/dev/null/cache"], ids=["read-only", "a file"]
)
def test_a_folder_that_cannot_be_written_costs_one_warning(folder, caplog):
    cache = DiskCache(Path(folder), 10**6)
    cache.trim()
    for key in KEYS[:2]:
        cache.put(key, artifact(key))
        assert cache.get(key) is None
    assert caplog.text.count("cannot be written") == 1


def test_a_write_that_runs_out_of_room_leaves_nothing(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        DiskCache(tmp_path, 10**9).put(KEYS[0], artifact(KEYS[0], 2 * 10**7))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
