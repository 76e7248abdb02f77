"""The environment for a Ray cluster on this machine alone. Set it before Ray is imported."""

import os
from itertools import pairwise
from pathlib import Path

_USER_HOME = "RAILBED_USER_HOME"
# Despite its name, "0" binds Ray's ports to loopback on Linux too.
_NOT_ON_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_TOKEN = Path(".ray", "auth_token")
_STARTING_COMMANDS = {"ray": {"start", "symmetric-run", "microbenchmark"}, "serve": {"run"}}
_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # With statistics off, `ray start` would still send one report that says so.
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
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "deploy.proxy:use_h11",
}


def prepare_command(program: str, words: list[str]) -> None:
    """Set the environment of a `ray` or `serve` command, unless it talks to another cluster."""
    parts = [part for word in words for part in word.split("=", 1)]
    named = [value for flag, value in pairwise(parts) if flag in ("--address", "-a")]
    address = named[-1] if named else os.environ.get("RAY_ADDRESS", "")
    starts_ray = bool(_STARTING_COMMANDS[program].intersection(words))
    if starts_ray and (program == "ray" or address in ("", "local")):
        prepare_local_ray()
    elif address in ("", "auto") and (token := _ray_home(Path.home()) / _TOKEN).exists():
        # The command may be looking for a Ray that `prepare_local_ray` set up.
        os.environ.setdefault(_NOT_ON_LOOPBACK, "0")
        if not (Path.home() / _TOKEN).exists():
            os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(token))


def prepare_local_ray() -> None:
    """Set the defaults, and give Ray a home folder that has `ray_bootstrap_config.yaml`. Without
    that file, Ray's head queries the cloud metadata addresses even with statistics off."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    home = Path(os.environ.setdefault(_USER_HOME, str(Path.home())))
    # Libraries find their cache folders when imported, which may be before `HOME` is restored.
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


def restore_user_home() -> None:
    """Undo the change of `HOME`, so that `~` in a setting means the user's home."""
    if home := os.environ.get(_USER_HOME):
        os.environ["HOME"] = home
