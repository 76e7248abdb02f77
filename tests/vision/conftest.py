"""One server with a model that sees. An image that it has not seen takes seconds on a CPU.

To use one that is running already, set RAILBED_TEST_URL and RAILBED_TEST_METRICS_URL.
"""

import os

import pytest

from deploy.config_file import load_config
from tests.live import Server, running

ENGINE = {
    "mm_processor_kwargs": {"do_image_splitting": False},  # one tile in place of 17
    "max_model_len": 2048,
    "tool_call_parser": "hermes",  # The model knows no tools, but a grammar can force a call.
    "enable_logging_iteration_details": True,  # Only this log counts the images that are encoded.
}


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    if url := os.environ.get("RAILBED_TEST_URL"):
        yield Server(url, os.environ.get("RAILBED_TEST_METRICS_URL"))
        return
    folder = tmp_path_factory.mktemp("vision")
    config = load_config(None, "HuggingFaceTB/SmolVLM-256M-Instruct", engine=ENGINE)
    config["applications"][0]["args"] |= {
        "compiler": {"cache_dir": str(folder / "cache")},
        "drain_s": 1,
        "step_cost_tokens": 100,  # so that a busy machine cannot talk it out of a draft
    }
    with running(config, folder) as live:
        yield live
