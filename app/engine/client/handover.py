"""Fetching a request's compiled grammar, and keeping it where the engine core can read it."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from app.attempt import Recorder
from app.callers.admission import Admission
from app.callers.caller import Caller
from app.demands import Demands
from app.families.markup import Family
from app.handoff import Handle, Quotable, shared
from app.metrics import ReplicaMetrics
from grammar_cache.artifact import Artifact
from grammar_cache.constraint import Constraint
from grammar_cache.engines.encoder import Encoder
from grammar_cache.service.client import GrammarClient, Resolved
from grammar_cache.service.shared_work import SharedWork

_STRING_BOUNDS = ('"maxLength":', '"pattern":')


@dataclass(frozen=True)
class Handover:
    grammars: GrammarClient
    admission: Admission
    metrics: ReplicaMetrics
    encoder: Encoder
    family: Family | None
    lookups: SharedWork[Resolved] = field(default_factory=SharedWork)

    @asynccontextmanager
    async def handle_for(self, recorder: Recorder, constraint: Constraint) -> AsyncIterator[Handle]:
        asked_at, demands = time.monotonic(), recorder.attempt.demands
        grammar = recorder.attempt.grammar
        if grammar is None or grammar.constraint != constraint:
            # Each prompt of a batch comes here, and together they count as one lookup.
            request = f"{id(recorder)} {hash(constraint)}"
            grammar = await self.lookups.join(
                request, lambda _: self._look_up(constraint, demands.caller)
            )
        artifact = Artifact.decode(grammar.artifact)
        with shared(grammar.artifact) as path:
            recorder.record_grammar(grammar, asked_at)
            yield Handle(
                grammar.key,
                path,
                slow_to_load=artifact.engine == "xgrammar" and artifact.form == "source",
                exact_tokens=demands.wants_token_ids,
                prefix=self.encoder.encode(demands.prefill),
                has_bounded_strings=any(map(constraint.text.__contains__, _STRING_BOUNDS)),
                quotable=self._quotable(demands),
            )

    async def _look_up(self, constraint: Constraint, caller: Caller) -> Resolved:
        permit = partial(self.admission.compile_permit, caller)
        grammar = await self.grammars.resolve(constraint, permit)
        self.metrics.lookups.inc(tags={"tier": grammar.tier})
        return grammar

    def _quotable(self, demands: Demands) -> Quotable | None:
        if demands.quotable is None:
            return None
        quotes = self.family.arguments.inside.string if self.family and demands.tools else None
        return Quotable(tuple(demands.quotable.values()), quotes[1] if quotes else None)
