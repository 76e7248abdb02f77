"""`serve run` on a Ray cluster of its own, with what that command lacks: progress, the cause of a
failure, a drain on SIGINT and SIGTERM, and no process left over."""

import json
import logging
import re
import shlex
import signal
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray import serve
from ray.serve.scripts import run as serve_run
from rich.console import Console

from deploy.config_file import railbed_applications
from deploy.environment import leave_working_folder
from deploy.settings import Settings

_PROGRESS_EVERY_S = 10
_OUR_PACKAGES = Path(__file__).parent.parent
_EXAMPLE_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "country": {"type": "string"}},
    "required": ["city", "country"],
}

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


class LaunchError(Exception):
    pass


def launch(config: dict[str, Any], metrics_port: int | None, *, verbose: bool) -> None:
    _require_free_port(config["http_options"]["host"], config["http_options"]["port"])
    stop = threading.Event()
    began = time.monotonic()
    _stop_on_signals(stop)
    console.print("Starting Ray.")
    try:
        log_dir = _start_ray(config, metrics_port, verbose)
        _stop_on_signals(stop)  # Ray has put in a handler of its own
        console.print(f"Logs are in {log_dir}")
        _deploy(config)
        if _wait_until_running(stop, began, log_dir):
            _print_speedups(log_dir)
            console.print(
                f"Ready after {time.monotonic() - began:.0f} s. Try:\n\n{_curl(config)}\n"
            )
            stop.wait()
            console.print("Draining requests. A second signal stops at once.")
            _drain(config)
    finally:
        _stop_ray()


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
        elif time.monotonic() - first_at > 1:  # make passes on a signal that we have had already
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, on_signal)


def _start_ray(config: dict[str, Any], metrics_port: int | None, verbose: bool) -> Path:
    settings = [Settings.model_validate(app["args"]) for app in railbed_applications(config)]
    needs = [(s, s.replicas if isinstance(s.replicas, int) else s.replicas.max) for s in settings]
    # Ray's CPUs are a count for scheduling. On one machine, a shortfall would only mean a hang.
    cpus = sum(s.num_cpus * count + s.compiler.num_cpus for s, count in needs)
    leave_working_folder()
    context = ray.init(
        address="local",
        namespace="serve",
        num_cpus=max(int(cpus) + 1, 2),
        # A profile pins its parts to node groups. Here, one machine stands for them all.
        resources={name: 1000 for s in settings for name in (*s.resources, *s.compiler.resources)},
        include_dashboard=False,
        log_to_driver=verbose,
        logging_level=logging.INFO if verbose else logging.ERROR,
        object_store_memory=1 << 30,
        _metrics_export_port=metrics_port,
    )
    if not verbose:
        logging.getLogger("ray.serve").disabled = True
    gpus = sum(s.world_size for s in settings if s.device == "gpu")
    if gpus > (found := ray.cluster_resources().get("GPU", 0)):
        raise LaunchError(f"The config needs {gpus} GPUs, and this machine has {found:g}.")
    return Path(context.address_info["session_dir"]) / "logs"  # type: ignore[attr-defined]


def _deploy(config: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(config, file, sort_keys=False)
        file.flush()
        words = [file.name, "--non-blocking", f"--app-dir={_OUR_PACKAGES}"]
        serve_run.main(words, standalone_mode=False)


def _wait_until_running(stop: threading.Event, began: float, log_dir: Path) -> bool:
    said_at = 0.0
    while not stop.wait(1):  # each look costs the loading model a little CPU
        applications = serve.status().applications
        for name, application in applications.items():
            if application.status == "DEPLOY_FAILED":
                messages = [
                    application.message,
                    *(d.message for d in application.deployments.values()),
                ]
                raise LaunchError(f"{name} failed to start: {_cause(messages, log_dir)}")
        if applications and all(app.status == "RUNNING" for app in applications.values()):
            return True
        if time.monotonic() - said_at >= _PROGRESS_EVERY_S:
            said_at = time.monotonic()
            waiting = [
                name
                for application in applications.values()
                for name, deployment in application.deployments.items()
                if deployment.status != "HEALTHY"
            ]
            doing = "loading the model" if waiting else "building the application"
            console.print(f"{said_at - began:4.0f} s  {doing}")
    return False


def _cause(messages: list[str], log_dir: Path) -> str:
    """The last exception of Serve's traceback. vLLM's workers put theirs only in the log."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(messages))
    exceptions = list(re.finditer(r"^(\w+\.)*[A-Z]\w+(: |$)", text, re.MULTILINE))
    cause = text[exceptions[-1].start() :].strip() if exceptions else text.strip()
    if "Engine core initialization failed" in cause:
        return "\n".join(_logged(r"\] (\w+Error: .*)", log_dir)) or cause
    return cause


def _print_speedups(log_dir: Path) -> None:
    """Each replica logs whether it drafts or jumps, and why not."""
    for line in _logged(r"Forced text gets .*", log_dir):
        console.print(line)


def _logged(pattern: str, log_dir: Path) -> list[str]:
    """What Ray's workers have printed, each match once."""
    logs = (path.read_text(errors="replace") for path in log_dir.glob("worker-*"))
    return list(dict.fromkeys(line for log in logs for line in re.findall(pattern, log)))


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


def _drain(config: dict[str, Any]) -> None:
    """Deleting an application waits for its requests. The proxy must outlive them."""
    with suppress(KeyboardInterrupt):
        for application in config["applications"]:
            serve.delete(application.get("name", "default"), _blocking=False)
        while serve.status().applications:
            time.sleep(0.2)


def _stop_ray() -> None:
    # Listed first: those that outlive their parent are then nobody's children.
    descendants = psutil.Process().children(recursive=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    ray.shutdown()
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(descendants, timeout=3)
