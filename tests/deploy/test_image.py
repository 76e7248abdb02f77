"""The parts of the Dockerfile that run without a container engine."""

import json
import os
import pkgutil
import re
import shlex
import subprocess

import pytest

from deploy.config_file import load_config
from deploy.proxy import use_h11
from deploy.settings import Settings
from tests.deploy.kubernetes import PROFILES, ROOT

DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "")


def instruction(name, stage):
    text = DOCKERFILE.partition(f" AS {stage}\n")[2]
    return json.loads(re.search(rf"^{name} (.*)", text, re.MULTILINE)[1])


@pytest.mark.parametrize("existing", [None, "cluster_name: mine\n"])
def test_the_entry_point_prepares_a_home_that_is_a_volume(tmp_path, existing):
    marker = tmp_path / "ray_bootstrap_config.yaml"
    if existing:
        marker.write_text(existing)
    in_image = re.search(r"BASH_ENV=(\S+)", DOCKERFILE)[1]
    script = ROOT / re.search(rf"^COPY (\S+) {in_image}$", DOCKERFILE, re.MULTILINE)[1]
    printed = subprocess.check_output(
        [*instruction("ENTRYPOINT", "base"), "printf", "%s|", "two words", "$HOME"],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "BASH_ENV": str(script)},
        stdin=subprocess.DEVNULL,
        text=True,
    )
    assert printed == "two words|$HOME|"
    assert marker.read_text() == (existing or "{}\n")


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_the_default_command_serves_the_profile_of_its_target(target):
    *_, path = instruction("CMD", target)
    [application] = load_config(PROFILES / path.removeprefix("/etc/railbed/"))["applications"]
    settings = Settings(**application["args"])
    assert settings.device == target


def test_the_image_sets_up_serves_proxy_and_does_not_start_without_keys():
    settings = " ".join(re.findall(r"^ENV (.*)", DOCKERFILE, re.MULTILINE))
    environment = dict(word.split("=", 1) for word in shlex.split(settings))
    callback = "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"
    assert pkgutil.resolve_name(environment[callback]) is use_h11
    with pytest.raises(ValueError, match="RAILBED_API_KEYS is set but has no key"):
        Settings(model="m").check_environment(environment)
