"""The environment for a Ray cluster on this machine alone. Set it before Ray is imported."""

import os
from itertools import pairwise
from pathlib import Path

_USER_HOME = "RAILBED_USER_HOME"
_USER_FOLDER = "RAILBED_USER_FOLDER"
# Despite its name, "0" binds Ray's ports to loopback on Linux too.
_NOT_ON_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_TOKEN = Path(".ray", "auth_token")
_STARTING_COMMANDS = {"ray": {"start", "symmetric-run", "microbenchmark"}, "serve": {"run"}}
_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # `ray start` would still report that it reports nothing.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    _NOT_ON_LOOPBACK: "0",
    # Metrics hold no secret and are on loopback, so Prometheus need not have Ray's token.
    "RAY_AUTH_SKIP_METRICS": "1",
    # Ray's default of 15 would put the engine behind every other process.
    "RAY_worker_niceness": "0",
    # Under `uv run`, each worker would start in a new, empty environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DEDUP_LOGS": "0",
}


def prepare_command(program: str, words: list[str]) -> None:
    """For a `ray` or `serve` command. One that names a cluster to talk to is left alone."""
    parts = [part for word in words for part in word.split("=", 1)]
    named = [value for flag, value in pairwise(parts) if flag in ("--address", "-a")]
    address = named[-1] if named else os.environ.get("RAY_ADDRESS", "")
    starts_ray = bool(_STARTING_COMMANDS[program].intersection(words))
    if starts_ray and (program == "ray" or address in ("", "local")):
        prepare_local_ray()
    elif address in ("", "auto") and (token := _ray_home(Path.home()) / _TOKEN).exists():
        # It may look for a Ray that was started as below.
        os.environ.setdefault(_NOT_ON_LOOPBACK, "0")
        if not (Path.home() / _TOKEN).exists():
            os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(token))


def prepare_local_ray() -> None:
    """Ray's head asks the cloud metadata addresses who hosts it, even with statistics off, unless
    `~/ray_bootstrap_config.yaml` exists. So Ray gets a home folder of its own that has one."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    home = Path(os.environ.setdefault(_USER_HOME, str(Path.home())))
    # Libraries work out their cache folders when imported, which may be before it is restored.
    os.environ.setdefault("XDG_CACHE_HOME", str(home / ".cache"))
    os.environ.setdefault("PYTHONUSERBASE", str(home / ".local"))
    ray_home = _ray_home(home)
    ray_home.mkdir(parents=True, exist_ok=True)
    marker = ray_home / "ray_bootstrap_config.yaml"
    if not marker.exists():
        marker.write_text("{}\n")
    if (token := home / _TOKEN).exists():
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(token))
    os.environ["HOME"] = str(ray_home)


def _ray_home(home: Path) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME", home / ".cache"), "railbed", "ray-home")


def leave_working_folder() -> None:
    """Ray puts it first on every worker's import path, where a user's own `app` would hide ours."""
    os.environ[_USER_FOLDER] = str(Path.cwd())
    os.chdir(Path.home())


def restore_user_folders() -> None:
    """In a deployment, `~` and relative paths mean what they did to the user."""
    if home := os.environ.get(_USER_HOME):
        os.environ["HOME"] = home
    if folder := os.environ.get(_USER_FOLDER):
        os.chdir(folder)
