"""What people stored with a release, and what they wrote against it, goes on working."""

import json
import pkgutil
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from app.engine.options import parse_options
from deploy.builder import build
from deploy.config_file import load_config
from deploy.placement import with_executor
from deploy.settings import Settings
from grammar_cache.artifact import Artifact
from grammar_cache.constraint import read_constraint
from grammar_cache.key import REWRITING_VERSION, grammar_key
from grammar_cache.service.disk import DiskCache
from tests.grammar_cache.support import Compiled

SAMPLES = Path(__file__).with_name("a1e044c")
(CACHE_FILE,) = SAMPLES.glob("*.grammar")
CONSTRAINT = read_constraint({"json": json.loads((SAMPLES / "schema.json").read_bytes())})
# What the sample was written with. Under anything else it must be compiled again.
IS_STILL_CURRENT = (version("xgrammar"), version("llguidance"), REWRITING_VERSION) == (
    "0.2.8",
    "1.7.6",
    5,
)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_a_released_config_loads_and_keeps_every_value(path):
    (application,) = load_config(path)["applications"]
    settings = Settings(**application["args"])
    assert settings.model_dump(exclude_unset=True).items() >= application["args"].items()
    assert pkgutil.resolve_name(application["import_path"]) is build
    build(settings)
    assert parse_options(with_executor(settings)).model == application["args"]["model"]


def test_a_released_cache_file_is_found_only_where_it_would_be_written_again(tmp_path, vocabulary):
    shutil.copy(CACHE_FILE, tmp_path)
    found = DiskCache(tmp_path, 1 << 20).get(grammar_key(CONSTRAINT, vocabulary.digest))
    assert found == (CACHE_FILE.read_bytes() if IS_STILL_CURRENT else None)


@pytest.mark.skipif(not IS_STILL_CURRENT, reason="the released file is a miss, and is never loaded")
def test_a_released_cache_file_masks_as_a_fresh_compile_does(engines):
    stored = Compiled(CONSTRAINT, Artifact.decode(CACHE_FILE.read_bytes()), engines)
    fresh = Compiled.of({"json": CONSTRAINT.text}, engines)
    answer = '{"level": "high", "count": 42}'
    for end in range(len(answer) + 1):
        one, other = (each.allowed(each.matcher(answer[:end])) for each in (stored, fresh))
        assert one == other != set()


def test_a_released_cache_file_under_another_key_is_a_miss(tmp_path):
    shutil.copy(CACHE_FILE, tmp_path / f"{'0' * 64}.grammar")
    assert DiskCache(tmp_path, 1 << 20).get("0" * 64) is None


def test_the_python_surface_can_be_imported():
    page = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    section = page.partition("## The Python surface")[2].partition("\n## ")[0]
    names = re.findall(
        r"`(?:python -m )?((?:app|bench|deploy|grammar_cache|railbed)\.[\w.:]+)`", section
    )
    assert len(names) > 8
    for name in names:
        assert pkgutil.resolve_name(name) is not None
