"""Route a session to the same replica while that has a free slot, and otherwise by load.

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
        """Return groups by preference. Serve picks the least loaded of the first it can reach."""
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
        """Serve forgets the queue length of a replica that got no recent request, so assume 0."""
        requests = self.replica_queue_len_cache.get(replica.replica_id) or 0
        return bool(requests < replica.routing_stats.get(SLOTS_STAT, float("inf")))


def _affinity(session: str, replica: RunningReplica) -> bytes:
    """Use rendezvous hashing: all proxies agree, and a change of replicas moves few sessions."""
    return hashlib.sha256(f"{replica.replica_id.unique_id} {session}".encode()).digest()
