"""The commits of the models that test servers load.

Tests hold a model to what it says, so its weights must not move with a branch. A mirror of the hub
can also name, for `main`, a commit whose files it cannot list.
"""

from copy import deepcopy
from pathlib import Path

from deploy.config_file import railbed_applications

COMMITS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "ibm-granite/granite-4.0-350m": "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
}


def pinned(config):
    """A copy of a Serve config in which each model has its commit."""
    config = deepcopy(config)
    for application in railbed_applications(config):
        args = application["args"]
        if not Path(args["model"]).is_absolute():
            args["engine"]["revision"] = COMMITS[args["model"]]
    return config
