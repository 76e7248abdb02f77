"""One server with the default config, shared by this folder.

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
    folder = tmp_path_factory.mktemp("server")
    with running(default_config(compiler={"cache_dir": str(folder / "cache")}), folder) as live:
        yield live


@pytest.fixture
def own_server(server):
    if server.process is None:
        pytest.skip("needs a server that the tests started")
    return server
