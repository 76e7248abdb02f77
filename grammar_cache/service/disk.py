"""The disk cache, which keeps one file per key and evicts the least recently used.

Several compilers may share the folder. A disk fault is never an error: it only costs a compile.
"""

import logging
import os
import re
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from grammar_cache.artifact import Artifact, DamagedArtifact

logger = logging.getLogger("railbed")

_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(grammar|\w+\.partial)")
_ABANDONED_AFTER_S = 3600
# After this fraction of the size limit is written, the folder is trimmed to free as much again.
_SLACK = 0.1


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "railbed" / "grammars"


class DiskCache:
    """Its methods block: call them from a thread."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder.expanduser()
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._written_since_trim = 0
        self._warned = False
        self.size_bytes = 0

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            data = path.read_bytes()
            if Artifact.decode(data).key != key:
                return None
        except (OSError, DamagedArtifact):
            return None
        with suppress(OSError):
            os.utime(path)
        return data

    def put(self, key: str, artifact: bytes) -> None:
        if len(artifact) > self._max_bytes * (1 - _SLACK):
            return
        try:
            self._write(key, artifact)
        except OSError as error:
            if not self._warned:
                logger.warning("The grammar cache cannot be written, which costs speed: %s", error)
            self._warned = True
            return
        self._warned = False
        with self._lock:
            self.size_bytes += len(artifact)
            self._written_since_trim += len(artifact)
            due = self._written_since_trim > self._max_bytes * _SLACK
        if due:
            self.trim()

    def trim(self) -> None:
        with self._lock:
            files = sorted(self._list())
            total = sum(size for _, size, _ in files)
            for used_at, size, path in files:
                abandoned = path.suffix == ".partial" and time.time() - used_at > _ABANDONED_AFTER_S
                if abandoned or total > self._max_bytes * (1 - _SLACK):
                    with suppress(OSError):
                        path.unlink(missing_ok=True)
                        total -= size
            self.size_bytes, self._written_since_trim = total, 0

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.grammar"

    def _write(self, key: str, artifact: bytes) -> None:
        # No fsync is needed: a file torn by a power cut fails its checksum and is a miss.
        self._folder.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".partial", f"{key}.", self._folder)
        partial = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(artifact)
            partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)

    def _list(self) -> list[tuple[float, int, Path]]:
        files = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                if _OUR_FILES.fullmatch(path.name):
                    with suppress(OSError):
                        status = path.stat()
                        files.append((status.st_mtime, status.st_size, path))
        return files
