"""Route a request to the replica that has its prompt's beginning, unless that one is busy.

Serve sends this module to its proxies by value, so it imports nothing of ours.
"""

import hashlib
import random
from collections import OrderedDict
from typing import Any

from ray.serve.request_router import PendingRequest, ReplicaID, RequestRouter, RunningReplica

SLOTS_STAT = "slots"
_REMEMBERED_CONVERSATIONS = 100_000
# A replica is busy with this many times the requests of another, and an eighth of its slots more.
_UNEVEN_LOAD = 1.5


class SessionRouter(RequestRouter):
    """Serve's own session router ignores load, and its default one prefers the proxy's node."""

    def initialize_state(self, **_: Any) -> None:
        self._last_replicas: OrderedDict[str, ReplicaID] = OrderedDict()

    async def choose_replicas(
        self,
        candidate_replicas: list[RunningReplica],
        pending_request: PendingRequest | None = None,
    ) -> list[list[RunningReplica]]:
        """Return groups by preference. Serve picks the least loaded of the first it can reach."""
        by_load = random.sample(candidate_replicas, min(len(candidate_replicas), 2))
        if pending_request is None:
            return [by_load]
        pending_request.routing_context.should_backoff = True
        if not (session := pending_request.metadata.session_id):
            return [by_load]
        shared, conversation = _keys(session)
        last = self._last_replicas.get(conversation)
        home = max(
            candidate_replicas, key=lambda each: (each.replica_id == last, _affinity(shared, each))
        )
        most = slots = home.routing_stats.get(SLOTS_STAT, float("inf"))
        if conversation:  # A client that names its session waits for no balance.
            most = min(slots, _UNEVEN_LOAD * min(map(self._load, by_load)) + max(slots / 8, 2))
        return [[home], by_load] if self._load(home) < most else [by_load]

    def on_request_routed(
        self, pending_request: PendingRequest, replica_id: ReplicaID, result: Any
    ) -> None:
        """A conversation that has spilled over goes on where its cache now is."""
        if conversation := _keys(pending_request.metadata.session_id)[1]:
            self._last_replicas[conversation] = replica_id
            self._last_replicas.move_to_end(conversation)
            if len(self._last_replicas) > _REMEMBERED_CONVERSATIONS:
                self._last_replicas.popitem(last=False)

    def _load(self, replica: RunningReplica) -> int:
        """Serve forgets the queue length of a replica that got no recent request, so assume 0."""
        return self.replica_queue_len_cache.get(replica.replica_id) or 0


def _keys(session: str) -> tuple[str, str]:
    """Return the keys that `app/api/affinity.py` derived, or else the client's own id."""
    match session.split():
        case ["railbed", shared, conversation] if len(session) < 100:
            return shared, conversation
    return session, ""


def _affinity(key: str, replica: RunningReplica) -> bytes:
    """Use rendezvous hashing: all proxies agree, and a change of replicas moves few keys."""
    return hashlib.sha256(f"{replica.replica_id.unique_id} {key}".encode()).digest()
