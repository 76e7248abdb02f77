"""API keys, from the environment and the keys file, and the caller that each identifies."""

import hashlib
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from app.callers.caller import Caller
from app.errors import Unauthorized

logger = logging.getLogger("railbed")

_OUR_VARIABLE, _VLLM_VARIABLE = "RAILBED_API_KEYS", "VLLM_API_KEY"


class KeysFileError(ValueError):
    pass


class KeysFileMissing(KeysFileError):
    pass


class KeyEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: Annotated[str, StringConstraints(min_length=1, max_length=64)]
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]
    max_concurrent: PositiveInt | None = None

    @field_validator("name")
    @classmethod
    def _fit_for_logs(cls, name: str) -> str:
        if not name.isprintable():
            raise ValueError("a name cannot hold a line break or a control character")
        return name

    @field_validator("max_concurrent", mode="before")
    @classmethod
    def _read_null(cls, given: Any) -> Any:
        return None if given in ("", "null", "~") else given


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def take_api_keys() -> list[str]:
    """Return the environment's keys, and unset vLLM's variable to keep its own key check off."""
    keys = _keys_in(os.environ)
    os.environ.pop(_VLLM_VARIABLE, None)
    return keys


def require_keys(environment: Mapping[str, str]) -> None:
    """Refuse a variable that is set but empty, as from an empty secret: keys were intended."""
    for name in (_OUR_VARIABLE, _VLLM_VARIABLE):
        if name in environment and not _keys_in(environment):
            raise ValueError(
                f"{name} is set but has no key, which would leave the server open to everyone. "
                "Put a key in it, or unset it to serve without keys."
            )


def _keys_in(environment: Mapping[str, str]) -> list[str]:
    keys = [*environment.get(_OUR_VARIABLE, "").split(","), environment.get(_VLLM_VARIABLE, "")]
    return [key.strip() for key in keys if key.strip()]


def read_keys_file(path: Path) -> dict[str, Caller]:
    """Return the callers by key digest. Errors never quote the file, in case someone has pasted
    a key into it."""
    try:
        # Every scalar stays text, so that a name such as `no` or `007` is read as it was typed.
        listed = yaml.load(path.read_bytes(), yaml.BaseLoader)
        entries = TypeAdapter(list[KeyEntry]).validate_python(listed or [])
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError)
        kind = KeysFileMissing if is_missing else KeysFileError
        raise kind(f"keys_file: cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise KeysFileError(f"keys_file: {path}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise KeysFileError(f"keys_file: {path} is not text in UTF-8 or UTF-16.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = (f"entry {at + 1}" if isinstance(at, int) else f"`{at:.20}`" for at in fault["loc"])
        raise KeysFileError(
            f"keys_file: {', '.join([str(path), *place])}: {fault['msg']}."
        ) from None
    return _callers_of(entries, path)


def _callers_of(entries: list[KeyEntry], path: Path) -> dict[str, Caller]:
    """A caller may have several keys, as during a rotation. One limit covers them all."""
    limits: dict[str, int] = {}
    names: dict[str, str] = {}
    for number, entry in enumerate(entries, 1):
        where, limit = f"keys_file: {path}, entry {number}", entry.max_concurrent
        if (owner := names.setdefault(entry.sha256, entry.name)) != entry.name:
            raise KeysFileError(f"{where}: {owner!r} has the same key.")
        if limit and limits.setdefault(entry.name, limit) != limit:
            raise KeysFileError(f"{where}: {entry.name!r} has another `max_concurrent` above.")
    return {key: Caller(name, limits.get(name), is_isolated=True) for key, name in names.items()}


class Keys:
    def __init__(self, api_keys: Iterable[str], path: Path | None = None) -> None:
        """Raise if the keys file is missing or broken."""
        self._path = path and path.expanduser()
        self._fixed = dict.fromkeys(map(digest_of, api_keys), Caller(is_isolated=bool(path)))
        self._version = self._version_on_disk()
        self._listed = read_keys_file(self._path) if self._path else {}

    def identify(self, offered: Iterable[str]) -> Caller:
        if self._path is None and not self._fixed:
            return Caller()
        self.refresh()
        # Only digests are compared, so timing reveals nothing about a key.
        for digest in map(digest_of, filter(None, offered)):
            if caller := self._listed.get(digest) or self._fixed.get(digest):
                return caller
        raise Unauthorized("Send a valid API key as `Authorization: Bearer KEY` or `x-api-key`.")

    def find(self, name: str) -> Caller | None:
        """Return the caller of this name, if it could send a request now."""
        self.refresh()
        is_open = self._path is None and not self._fixed
        callers = [Caller()] if is_open else [*self._listed.values(), *self._fixed.values()]
        return next((caller for caller in callers if caller.name == name), None)

    def refresh(self) -> None:
        if self._path is None or (version := self._version_on_disk()) == self._version:
            return
        self._version = version
        try:
            self._listed = read_keys_file(self._path)
        except KeysFileMissing as error:
            self._listed = {}
            logger.error("%s Its keys are revoked.", error)
        except KeysFileError as error:
            logger.error("%s The last good file stays in force.", error)
        else:
            logger.info("keys_file: read %d keys.", len(self._listed))

    def _version_on_disk(self) -> tuple[int, ...] | None:
        if self._path is not None:
            with suppress(OSError):
                status = self._path.stat()
                return status.st_ino, status.st_size, status.st_ctime_ns
        return None
