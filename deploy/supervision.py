"""Watch a launched server, to tell when it is up, has failed for good, or has drained."""

import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
from ray import serve
from ray.serve.schema import ApplicationStatusOverview

_POLL_EVERY_S = 1
_DAEMONS = ("gcs_server", "raylet")
# One restart can fail only because the old replica has not yet released its GPUs.
_LEAST_FAILED_RESTARTS = 3


class LaunchError(Exception):
    is_shown = False


class Supervisor:
    """It calls Serve from threads, since a call to a dead or hung controller never returns."""

    def __init__(self, names: Iterable[str], start_attempts: int, log_dir: Path) -> None:
        self.applications: dict[str, ApplicationStatusOverview] = {}
        self._names = list(names)
        self._failed_restarts = max(start_attempts, _LEAST_FAILED_RESTARTS)
        self._log_dir = log_dir
        self._daemons = {
            child: child.name() for child in psutil.Process().children() if child.name() in _DAEMONS
        }
        self.has_run = False
        self._done = threading.Event()
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def close(self) -> None:
        self._done.set()
        self._follower.join(_POLL_EVERY_S)

    def check(self) -> None:
        """Raise if the server has failed and will not recover."""
        self._require_ray()
        applications = self.applications
        for name in self._names if self.has_run else applications:
            self._require_viable(name, applications.get(name))
        self.has_run |= {app.status for app in applications.values()} == {"RUNNING"}

    def drain(self, deadline_s: float) -> None:
        """Delete the applications, which waits for their requests while the proxy stays up."""
        threading.Thread(target=self._delete, daemon=True).start()
        deadline = time.monotonic() + deadline_s
        while self.applications:
            self._require_ray()
            if time.monotonic() > deadline:
                raise LaunchError(f"Serve did not drain within {deadline_s:g} s, and is killed.")
            time.sleep(0.2)

    def logged(self, pattern: str) -> list[str]:
        """Return the distinct matches of the pattern in the logs of Ray's workers."""
        logs = (path.read_text(errors="replace") for path in self._log_dir.glob("worker-*"))
        return list(dict.fromkeys(line for log in logs for line in re.findall(pattern, log)))

    def _follow(self) -> None:
        while not self._done.wait(_POLL_EVERY_S):
            with suppress(Exception):  # the controller is restarting
                self.applications = serve.status().applications

    def _delete(self) -> None:
        for name in self._names:
            serve.delete(name, _blocking=False)

    def _require_ray(self) -> None:
        for daemon, name in self._daemons.items():
            with suppress(psutil.NoSuchProcess):
                if daemon.status() != psutil.STATUS_ZOMBIE:
                    continue
            raise LaunchError(f"Ray's {name} has died. Its log is in {self._log_dir}")

    def _require_viable(self, name: str, application: ApplicationStatusOverview | None) -> None:
        if application is None:
            raise LaunchError(f"{name} is gone: it was deleted, or Serve was shut down.")
        deployments = application.deployments.values()
        if application.status == "DEPLOY_FAILED" and not self.has_run:
            messages = [application.message, *(each.message for each in deployments)]
            raise LaunchError(f"{name} failed to start: {self._cause(messages)}")
        # Serve would try forever to replace a replica that has once run.
        for deployment in deployments:
            failed = re.search(r"failed to start (\d+) times in a row", deployment.message)
            if failed and int(failed[1]) >= self._failed_restarts:
                cause = self._cause([deployment.message])
                raise LaunchError(f"{name} failed to restart {failed[1]} times: {cause}")

    def _cause(self, messages: list[str]) -> str:
        """Return the last exception in Serve's traceback, or the one that a vLLM worker logged."""
        text = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(messages))
        exceptions = list(re.finditer(r"^(\w+\.)*[A-Z]\w+(: |$)", text, re.MULTILINE))
        cause = text[exceptions[-1].start() :].strip() if exceptions else text.strip()
        if "Engine core initialization failed" in cause:
            return "\n".join(self.logged(r"\] (\w+Error: .*)")) or cause
        return cause
