from pathlib import Path

import pytest

from deploy.environment import prepare_local_ray

prepare_local_ray()

# Each of these starts servers of its own, and two at once would not fit a small machine.
ENGINE_FOLDERS = ("server", "cluster")


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(item.path).parent.name in ENGINE_FOLDERS:
            item.add_marker(pytest.mark.engine)
    items.sort(key=lambda item: item.get_closest_marker("engine") is not None)
