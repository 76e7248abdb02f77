"""Start a local Ray cluster and run `serve run` on it.

Unlike that command alone, this shows progress, reports why a start failed, drains on SIGINT and
SIGTERM, and leaves no process behind.
"""

import json
import logging
import os
import shlex
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.job_config import JobConfig
from ray.serve.scripts import run as serve_run
from rich.console import Console

from deploy.config_file import railbed_applications
from deploy.placement import replica_environment
from deploy.reaper import kill_all, reaped
from deploy.settings import Settings
from deploy.supervision import LaunchError as LaunchError
from deploy.supervision import Supervisor

_PROGRESS_EVERY_S = 10
# Past `drain_s` Serve kills a replica itself, and then stops the compiler.
_DRAIN_GRACE_S = 20
_OUR_PACKAGES = Path(__file__).parent.parent
_EXAMPLE_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "country": {"type": "string"}},
    "required": ["city", "country"],
}

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def launch(config: dict[str, Any], metrics_port: int | None, *, verbose: bool) -> None:
    _require_free_port(config["http_options"]["host"], config["http_options"]["port"])
    if metrics_port:
        _require_free_port("127.0.0.1", metrics_port)
    settings = [Settings.model_validate(app["args"]) for app in railbed_applications(config)]
    _check_environment(settings)
    names = [application.get("name", "default") for application in config["applications"]]
    stop = threading.Event()
    began = time.monotonic()
    _stop_on_signals(stop)
    console.print("Starting Ray.")
    with ExitStack() as stack:
        stack.callback(_stop_ray, stack.enter_context(reaped()))
        stack.enter_context(_showing_cause())
        log_dir = _start_ray(settings, metrics_port, verbose)
        _stop_on_signals(stop)  # Ray has installed its own handler.
        console.print(f"Logs are in {log_dir}")
        _deploy(config)
        attempts = max(each.start_attempts for each in settings)
        supervisor = stack.enter_context(closing(Supervisor(names, attempts, log_dir)))
        if not _wait_until_running(supervisor, stop, began):
            return
        # Each replica logs whether it drafts or jumps, and how it reads calls and reasoning.
        for line in supervisor.logged(
            r"(?:Forced text gets|(?:Tool calls|Reasoning) (?:are|is|have|has)) .*"
        ):
            console.print(line)
        console.print(f"Ready after {time.monotonic() - began:.0f} s. Try:\n\n{_curl(config)}\n")
        while not stop.wait(1):
            supervisor.check()
        console.print("Draining requests. A second signal stops at once.")
        with suppress(KeyboardInterrupt):
            supervisor.drain(max(each.drain_s for each in settings) + _DRAIN_GRACE_S)


@contextmanager
def _showing_cause() -> Iterator[None]:
    """Print the error before Ray stops: Ray exits the process if a thread still waits for Serve."""
    try:
        yield
    except LaunchError as error:
        console.print(f"railbed: {error}")
        error.is_shown = True
        raise


def _check_environment(settings: list[Settings]) -> None:
    """Each replica checks this too, but only after Ray has started."""
    try:
        for each in settings:
            each.check_environment({**os.environ, **replica_environment(each)})
    except ValueError as error:
        raise LaunchError(str(error)) from None


def _require_free_port(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise LaunchError(f"Cannot listen on {host}:{port}: {error.strerror}") from None


def _stop_on_signals(stop: threading.Event) -> None:
    first_at = 0.0

    def on_signal(*_: Any) -> None:
        nonlocal first_at
        if not stop.is_set():
            first_at = time.monotonic()
            stop.set()
        elif time.monotonic() - first_at > 1:  # `make` forwards the first signal again.
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, on_signal)


def _start_ray(settings: list[Settings], metrics_port: int | None, verbose: bool) -> Path:
    # Ray only counts CPUs for scheduling, and too few would leave a replica pending forever.
    # Offer twice the need, which leaves room for a rolling update.
    cpus = 2 * sum(s.num_cpus * s.most_replicas + s.compiler.num_cpus for s in settings)
    # Workers run in the user's directory, but must not import from it: any file there could
    # shadow a library. Ray adds that directory to `sys.path` for every job but a client's, and
    # `python -m` adds it unless the variable is set.
    job = JobConfig(_client_job=True)
    os.environ["PYTHONSAFEPATH"] = "1"
    context = ray.init(
        address="local",
        namespace="serve",
        job_config=job,
        num_cpus=max(int(cpus) + 1, 2),
        # A profile pins its deployments to node groups. This machine offers all their resources.
        resources={name: 1000 for s in settings for name in (*s.resources, *s.compiler.resources)},
        include_dashboard=False,
        log_to_driver=verbose,
        logging_level=logging.INFO if verbose else logging.ERROR,
        object_store_memory=1 << 30,
        _metrics_export_port=metrics_port,
    )
    if not verbose:
        logging.getLogger("ray.serve").disabled = True
    require_gpus(settings, ray.cluster_resources().get("GPU", 0))
    return Path(context.address_info["session_dir"]) / "logs"  # type: ignore[attr-defined]


def require_gpus(settings: list[Settings], found: float) -> None:
    """Fail if the initial replicas do not fit, since Serve would wait for them forever."""
    on_gpus = [each for each in settings if each.device == "gpu"]
    if (gpus := sum(each.world_size * each.fewest_replicas for each in on_gpus)) > found:
        raise LaunchError(
            f"The config needs {gpus} GPUs for its replicas, and this machine has {found:g}."
        )


def _deploy(config: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(config, file, sort_keys=False)
        file.flush()
        words = [file.name, "--non-blocking", f"--app-dir={_OUR_PACKAGES}"]
        serve_run.main(words, standalone_mode=False)


def _wait_until_running(supervisor: Supervisor, stop: threading.Event, began: float) -> bool:
    said_at = 0.0
    while not stop.wait(0.2):
        supervisor.check()
        if supervisor.has_run:
            return True
        if time.monotonic() - said_at >= _PROGRESS_EVERY_S:
            said_at = time.monotonic()
            is_built = any(app.deployments for app in supervisor.applications.values())
            doing = "loading the model" if is_built else "building the application"
            console.print(f"{said_at - began:4.0f} s  {doing}")
    return False


def _curl(config: dict[str, Any]) -> str:
    http, application = config["http_options"], config["applications"][0]
    host = "127.0.0.1" if http["host"] == "0.0.0.0" else http["host"]
    url = f"http://{host}:{http['port']}{application.get('route_prefix', '/').rstrip('/')}"
    body = {
        "messages": [{"role": "user", "content": "Where is the Eiffel Tower?"}],
        "structured_outputs": {"json": _EXAMPLE_SCHEMA},
        "temperature": 0,
    }
    return (
        f"  curl {url}/v1/chat/completions -H 'Content-Type: application/json' "
        f"-d {shlex.quote(json.dumps(body))}\n\nor open the playground at {url}/"
    )


def _stop_ray(reaper: psutil.Process) -> None:
    # List them before the shutdown, after which orphans are no longer our descendants.
    descendants = set(psutil.Process().children(recursive=True)) - {reaper}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    ray.shutdown()
    kill_all(descendants)
