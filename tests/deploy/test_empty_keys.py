import os
import subprocess

from bench.batch import RAILBED
from bench.servers import free_port


def test_an_empty_keys_variable_ends_the_command_before_ray_starts():
    command = [*RAILBED, "serve", f"--port={free_port()}"]
    env = {**os.environ, "RAILBED_API_KEYS": ""}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1 and "Starting Ray" not in result.stderr
    assert "railbed: RAILBED_API_KEYS is set but has no key" in result.stderr
