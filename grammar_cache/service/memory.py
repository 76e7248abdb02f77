"""The in-memory cache that the compiler and each replica keep."""

from cachetools import LRUCache, TTLCache

from grammar_cache.errors import Failure

# The key and the containers add this much to an entry, so tiny artifacts are bounded too.
_ENTRY_OVERHEAD = 400
_MAX_FAILURES = 4096


class MemoryCache:
    """The cache keeps artifacts up to a size in bytes, and repeatable failures for a while."""

    def __init__(self, max_bytes: int, remember_failures_s: float) -> None:
        self._artifacts: LRUCache[str, bytes] = LRUCache(max_bytes, getsizeof=_size)
        self._failures: TTLCache[str, Failure] = TTLCache(_MAX_FAILURES, remember_failures_s)

    @property
    def size_bytes(self) -> int:
        return int(self._artifacts.currsize)

    def get(self, key: str) -> bytes | None:
        """Return the cached artifact, or raise the key's failure if one is remembered."""
        if failure := self._failures.get(key):
            raise failure.error()
        return self._artifacts.get(key)

    def put(self, key: str, artifact: bytes) -> None:
        if _size(artifact) <= self._artifacts.maxsize:
            self._artifacts[key] = artifact

    def fail(self, key: str, failure: Failure) -> None:
        self._artifacts.pop(key, None)
        self._failures[key] = failure


def _size(artifact: bytes) -> int:
    return len(artifact) + _ENTRY_OVERHEAD
