import os
from pathlib import Path

import pytest

from deploy.environment import prepare_local_ray

prepare_local_ray()
pytest.register_assert_rewrite(
    "tests.jumps",
    "tests.server.sharing",
    "tests.live",
    "tests.steered",
    "tests.mended",
    "tests.sampling_fields",
)
os.environ["RAY_metrics_report_interval_ms"] = "2000"  # noqa: SIM112

# Each of these starts servers of its own, and two at once would not fit a small machine.
ENGINE_FOLDERS = ("server", "granite", "vision", "cluster", "gpu_path")
# These start Ray or Kubernetes.
SLOW_FIXTURES = {"cluster", "api"}


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(item.path).parent.name in ENGINE_FOLDERS:
            item.add_marker(pytest.mark.engine)
        elif SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    items.sort(key=_turn)


def _turn(item):
    """Tests with no engine come first, and one that stops its folder's server comes last there."""
    folder = item.path.parent.name if item.get_closest_marker("engine") else ""
    return folder, item.get_closest_marker("stops_the_server") is not None


@pytest.fixture(scope="session")
def vocabulary():
    from grammar_cache.vocabulary import Vocabulary

    return Vocabulary.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def engines(vocabulary):
    from grammar_cache.engines.engines import Engines

    return Engines(vocabulary)
