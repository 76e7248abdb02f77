"""Choosing a replica's store, so that no two replicas take different folders for the same one."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import ray
from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

from app.errors import StoreUnavailable
from app.store.objects import Store

logger = logging.getLogger("railbed")


async def open_store(location: str | bool | None) -> Store:
    """Raise if the operator has named a store that cannot be used."""
    if location is None:
        return await _default_store()
    if not isinstance(location, str):
        return Store(None)
    try:
        store = Store(location)
        name = await store.identify()
    except (OSError, StoreUnavailable) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise ValueError(f"store: {location} cannot be used: {cause}") from None
    if "://" not in location:
        # Ray keeps the name for the whole cluster. On one node, the folder may have been emptied.
        key = f"railbed store {location}".encode()
        _internal_kv_put(key, name, overwrite=not _has_several_nodes())
        if _internal_kv_get(key) != name.encode():
            raise ValueError(
                f"store: {location} on this node is not the folder that the cluster's first "
                "replica had. Mount the same volume on every node, or use an object store."
            )
    return store


async def _default_store() -> Store:
    folder = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "railbed", "store")
    if not _has_several_nodes():
        with suppress(OSError, StoreUnavailable):
            store = Store(str(folder))
            await store.identify()
            return store
    cause = "the cluster has several nodes" if _has_several_nodes() else f"{folder} is not writable"
    logger.warning("Set `store` to keep files, batches and responses: %s.", cause)
    return Store(None)


def _has_several_nodes() -> bool:
    return len(ray.nodes()) > 1  # type: ignore[no-untyped-call]
