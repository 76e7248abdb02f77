"""The sender of a request, and how its cached prompts and stored objects stay private."""

import hashlib
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Caller:
    name: str = "default"
    max_concurrent: int | None = field(default=None, compare=False)
    """The caller may run at most this many sequences at once in one replica."""
    is_isolated: bool = False
    """Every caller is isolated when the server has a keys file."""
    is_low_priority: bool = False

    def salted(self, cache_salt: Any) -> Any:
        """Return a salt that no other caller can produce. vLLM refuses a malformed one itself."""
        is_wellformed = cache_salt is None or (isinstance(cache_salt, str) and cache_salt)
        return self._digest(cache_salt) if self.is_isolated and is_wellformed else cache_salt

    @property
    def folder(self) -> str:
        """The store keeps all that is the caller's under this name."""
        return hashlib.sha256(ascii(self.name).encode()).hexdigest()[:32]

    def _digest(self, text: str | None) -> str:
        return hashlib.sha256(ascii((self.name, text)).encode()).hexdigest()
