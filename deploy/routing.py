"""Choosing a replica: a session's own while that has a free slot, and otherwise by load.

Serve sends this module to its proxies by value, so it imports nothing of ours.
"""

import hashlib
import random

from ray.serve.request_router import PendingRequest, RequestRouter, RunningReplica

SLOTS_STAT = "slots"


class SessionRouter(RequestRouter):
    """Serve's own session router ignores load, and its default one prefers the proxy's node."""

    async def choose_replicas(
        self,
        candidate_replicas: list[RunningReplica],
        pending_request: PendingRequest | None = None,
    ) -> list[list[RunningReplica]]:
        """Serve takes the least loaded of the first group that has one it can reach."""
        by_load = random.sample(candidate_replicas, min(len(candidate_replicas), 2))
        if pending_request is None:
            return [by_load]
        pending_request.routing_context.should_backoff = True
        if session := pending_request.metadata.session_id:
            home = max(candidate_replicas, key=lambda replica: _affinity(session, replica))
            if self._has_free_slot(home):
                return [[home], by_load]
        return [by_load]

    def _has_free_slot(self, replica: RunningReplica) -> bool:
        """A count that is not known has lapsed because nothing was sent there for a while."""
        requests = self.replica_queue_len_cache.get(replica.replica_id) or 0
        return bool(requests < replica.routing_stats.get(SLOTS_STAT, float("inf")))


def _affinity(session: str, replica: RunningReplica) -> bytes:
    """Every proxy ranks alike, and a replica that comes or goes moves only its own sessions."""
    return hashlib.sha256(f"{replica.replica_id.unique_id} {session}".encode()).digest()
