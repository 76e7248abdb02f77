"""One server for each release, on the code that a GPU runs.

To use one that is running already, set RAILBED_TEST_URL and RAILBED_TEST_METRICS_URL.
"""

import os

import pytest

from bench.servers import default_config
from tests.gpu_path import interpreter
from tests.jumps import SMALL_ENGINE
from tests.live import Server, running


@pytest.fixture(scope="package", params=interpreter.RELEASES)
def release(request):
    if not interpreter.official_vllm(request.param).exists():
        pytest.skip("`make test-gpu-path` installs the official releases of vLLM")
    return request.param


@pytest.fixture(scope="package")
def server(release, tmp_path_factory):
    if url := os.environ.get("RAILBED_TEST_URL"):
        yield Server(url, os.environ.get("RAILBED_TEST_METRICS_URL"))
        return
    folder = tmp_path_factory.mktemp("gpu-path")
    config = default_config(
        step_cost_tokens=100,  # as on a GPU; the interpreter's own timings mean nothing
        compiler={"cache_dir": str(folder / "cache")},
        engine=SMALL_ENGINE
        | {"max_num_seqs": 8, "tool_call_parser": "qwen3_coder"},  # as the profiles
    )
    with running(config, folder, env=interpreter.environment(release, folder)) as live:
        yield live
