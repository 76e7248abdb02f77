"""Starting real servers on loopback, for benchmarks and tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

import httpx
import psutil
import yaml

from deploy.config_file import load_config

_START_TIMEOUT_S = 540
# These lie above the ports of Ray's workers, and below those that Linux hands out by itself. One of
# the latter could go to any new connection while the server starts.
_PORTS = range(20_000, 32_768)
_untried_ports = cycle(Random().sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    for port in islice(_untried_ports, len(_PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise StartFailed("No port is free.")


def default_config(**args: Any) -> dict[str, Any]:
    """Return the default config with these `args`. A mapping is merged with the default's."""
    config = load_config(None)
    merged = config["applications"][0]["args"]
    for name, value in args.items():
        merged[name] = {**merged.get(name, {}), **value} if isinstance(value, dict) else value
    return config


class StartFailed(RuntimeError):
    pass


class ServerProcess:
    """A command that serves at `url`. It runs in the folder of its log."""

    def __init__(
        self, command: Sequence[str], url: str, log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.url = url
        self.log = log
        self._began = time.monotonic()
        with log.open("wb") as output:
            # The default store is in the state folder, and must not be the user's own.
            self.process = subprocess.Popen(
                command,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, "XDG_STATE_HOME": str(log.parent.resolve()), **(env or {})},
                start_new_session=True,
            )

    def wait_until_ready(self, timeout_s: float = _START_TIMEOUT_S) -> float:
        """Return the seconds since the start."""
        while self.process.poll() is None and time.monotonic() - self._began < timeout_s:
            with suppress(httpx.HTTPError):
                if httpx.get(f"{self.url}/health", timeout=10).is_success:
                    return time.monotonic() - self._began
            time.sleep(0.5)
        self.stop()
        raise StartFailed(f"The server did not start:\n{self.log.read_text()[-6000:]}")

    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return list(psutil.Process(self.process.pid).children(recursive=True))
        return []

    def stop(self) -> None:
        descendants = self.descendants()
        self.process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        self.process.kill()
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        # A GPU's memory is free for the next server only once its workers are gone.
        psutil.wait_procs(descendants, timeout=10)


def start_railbed(
    config: dict[str, Any],
    folder: Path,
    metrics_port: int,
    env: Mapping[str, str] | None = None,
    command: Path | None = None,
) -> ServerProcess:
    path, port = folder.resolve() / "config.yaml", free_port()
    path.write_text(yaml.safe_dump(config))
    words = [str(command or Path(sys.executable).with_name("railbed")), "serve", "--verbose"]
    words += [f"--config={path}", f"--port={port}", f"--metrics-port={metrics_port}"]
    return ServerProcess(words, f"http://127.0.0.1:{port}", folder / "railbed.log", env)
