"""One server with the default config, shared by this folder.

To use one that is running already, set RAILBED_TEST_URL and RAILBED_TEST_METRICS_URL.
"""

import os

import pytest

from bench.servers import default_config
from tests.live import Server, running

# Far below the default, so that a prompt need not be long to be prefilled in chunks.
STEP_TOKENS = 128


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    if url := os.environ.get("RAILBED_TEST_URL"):
        yield Server(url, os.environ.get("RAILBED_TEST_METRICS_URL"))
        return
    folder = tmp_path_factory.mktemp("server")
    config = default_config(
        compiler={"cache_dir": str(folder / "cache")},
        engine={"max_num_batched_tokens": STEP_TOKENS},
        drain_s=1,
        step_cost_tokens=100,  # so that a busy machine cannot talk it out of a draft
    )
    with running(config, folder) as live:
        yield live


@pytest.fixture
def own_server(server):
    if server.process is None:
        pytest.skip("needs a server that the tests started")
    return server
