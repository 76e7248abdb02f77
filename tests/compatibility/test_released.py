"""Files that people stored with a release keep working."""

import json
import pkgutil
import shutil
from pathlib import Path

import pytest

from app.engine.start.options import parse_options
from deploy.builder import build
from deploy.config_file import load_config
from deploy.placement import with_executor
from deploy.settings import Settings
from grammar_cache.compiler.key import grammar_key
from grammar_cache.constraint import read_constraint
from grammar_cache.service.disk import DiskCache
from tests.test_batch_support import Job, line, serving

SAMPLES = Path(__file__).with_name("a1e044c")
(CACHE_FILE,) = SAMPLES.glob("*.grammar")
CONSTRAINT = read_constraint({"json": json.loads((SAMPLES / "schema.json").read_bytes())})


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_a_released_config_loads_and_keeps_every_value(path):
    (application,) = load_config(path)["applications"]
    settings = Settings(**application["args"])
    assert settings.model_dump(exclude_unset=True).items() >= application["args"].items()
    assert pkgutil.resolve_name(application["import_path"]) is build
    build(settings)
    assert parse_options(with_executor(settings)).model == application["args"]["model"]


def test_a_released_cache_file_is_a_miss_since_compiling_changed(tmp_path, vocabulary):
    shutil.copy(CACHE_FILE, tmp_path)
    found = DiskCache(tmp_path, 1 << 20).get(grammar_key(CONSTRAINT, vocabulary.digest))
    assert found is None


def test_a_released_cache_file_under_another_key_is_a_miss(tmp_path):
    shutil.copy(CACHE_FILE, tmp_path / f"{'0' * 64}.grammar")
    assert DiskCache(tmp_path, 1 << 20).get("0" * 64) is None


def test_a_released_batch_output_is_resumed_whole(tmp_path):
    shutil.copytree(SAMPLES.with_name("c64603b"), tmp_path, dirs_exist_ok=True)
    with serving() as stub:
        job = Job(tmp_path, stub.url)
        before = job.answers.read_bytes()
        job.write(*job.requests.read_text().splitlines(), line("new"))
        summary = job.run().stdout
        assert "5 answered, 1 refused, 0 broken, 0 left.\n1 of the answers ran out" in summary
        assert stub.prompts() == ["new"] and job.answers.read_bytes().startswith(before)
        job.requests.write_text(job.requests.read_text().replace("Maria", "Mario"))
        assert "answers another request under 'order-1'" in job.run().stderr
