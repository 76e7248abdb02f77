import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from bench.processes import titled
from bench.servers import default_config, free_port, start_railbed
from tests.live import eventually, is_gone
from tests.models import pinned

RAILBED = Path(sys.executable).with_name("railbed")


def test_a_misspelt_engine_option_ends_the_command_with_the_cause(tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        yaml.safe_dump(default_config(engine={"max_model_length": 9}))
    )
    command = [RAILBED, "serve", f"--config={config}", f"--port={free_port()}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    assert result.stderr.strip().endswith("Did you mean max_model_len?"), result.stderr
    assert "Traceback" not in result.stderr
    session = result.stderr.split("Logs are in ")[1].split("/logs")[0]
    assert titled(psutil.process_iter(), session) == []


@pytest.mark.parametrize("option", ["--port", "--metrics-port"])
def test_a_port_in_use_ends_the_command_with_the_cause(option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [RAILBED, "serve", f"--port={free_port()}", f"{option}={taken.getsockname()[1]}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "Address already in use" in result.stderr


@pytest.fixture
def starting(tmp_path):
    """A server whose Ray is up, with both of its agents."""
    server = start_railbed(pinned(default_config()), tmp_path, free_port())
    try:
        eventually(lambda: "loading the model" in server.log.read_text(), 200)
        yield server
    finally:
        server.stop()


def test_nothing_outlives_a_killed_command(starting):
    processes = starting.descendants()
    assert len(titled(processes, "Agent")) == 2
    starting.process.kill()
    assert eventually(lambda: all(map(is_gone, processes)), 20)


def test_a_dead_raylet_ends_the_command_with_the_cause(starting):
    processes = starting.descendants()
    next(process for process in processes if process.name() == "raylet").kill()
    assert starting.process.wait(120) == 1
    assert "Ray's raylet has died" in starting.log.read_text()
    assert eventually(lambda: all(map(is_gone, processes)), 20)
