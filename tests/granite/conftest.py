"""One server with a model that can use tools, and that measures its own step costs.

To use one that is running already, set RAILBED_TEST_URL and RAILBED_TEST_METRICS_URL.
"""

import os

import pytest

from bench.servers import default_config
from tests.live import Server, running


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    if url := os.environ.get("RAILBED_TEST_URL"):
        yield Server(url, os.environ.get("RAILBED_TEST_METRICS_URL"))
        return
    folder = tmp_path_factory.mktemp("granite")
    config = default_config(
        model="ibm-granite/granite-4.0-350m",
        compiler={"cache_dir": str(folder / "cache")},
        engine={"chat_template": None, "tool_call_parser": "granite4"},
        drain_s=1,
    )
    with running(config, folder) as live:
        yield live
