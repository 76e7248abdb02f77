"""vLLM's structured output backend, for grammars that arrive compiled."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import torch
from cachetools import LRUCache
from vllm.v1.structured_output.backend_types import StructuredOutputBackend

from app.engine.core.forced_text import Speller
from app.engine.core.meter import MeteredMatcher
from app.engine.core.sequence import SequenceGrammar
from app.handoff import CoreSetup, Handle, Quotable
from grammar_cache.artifact import Artifact, DamagedArtifact
from grammar_cache.engines.avoiding import AvoidingMatcher
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.matcher import Grammar, Matcher
from grammar_cache.engines.verbatim import Sources, VerbatimMatcher
from grammar_cache.errors import InvalidConstraint

# A matcher takes this many in a millisecond or so.
_QUICK_TOKENS = 64


class ArtifactBackend(StructuredOutputBackend):
    def __init__(self, setup: CoreSetup) -> None:
        self.engines = Engines(setup.vocabulary)
        self.speller = Speller(self.engines)
        self._setup = setup
        self._lock = threading.Lock()
        self._sources: WeakValueDictionary[Quotable, Sources] = WeakValueDictionary()
        # This builds the vocabulary's tables, so that the first request does not wait for them.
        Sources((), self.engines.index, None)
        self._loaded: LRUCache[str, Grammar] = LRUCache(
            setup.cache_bytes, getsizeof=lambda grammar: grammar.size_bytes
        )

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> SequenceGrammar:
        handle = msgspec.json.decode(grammar_spec, type=Handle)
        # A failure is reported as the sequence's fault: vLLM would blame the request, or no one.
        make_matcher = partial(self._matcher, handle, stop_token_ids)
        matcher = MeteredMatcher(make_matcher, self._setup.mask_ms_per_token)
        return SequenceGrammar(handle, matcher, self.speller)

    def cached(self, key: str) -> Grammar | None:
        with self._lock:
            return self._loaded.get(key)

    def allocate_token_bitmask(self, max_num_seqs: int) -> torch.Tensor:
        words = -(-len(self._setup.vocabulary.tokens) // 32)
        return torch.full((max_num_seqs, words), -1, dtype=torch.int32)

    def destroy(self) -> None:
        self._loaded.clear()

    def _matcher(self, handle: Handle, stop_tokens: set[int] | None) -> Matcher:
        grammar = self.cached(handle.key) or self._load(handle)
        matcher = grammar.matcher(stop_tokens or self._setup.vocabulary.stop_tokens)
        if handle.quotable is not None:
            matcher = VerbatimMatcher(matcher, self._sources_of(handle.quotable))
        if not all(matcher.accept(token) for token in handle.prefix):
            raise InvalidConstraint(
                "The assistant's last message is to be continued, but no valid answer begins so."
            )
        if handle.avoid:
            avoided = [text.strip().encode() for text in handle.avoid]
            index = self.engines.index
            matcher = AvoidingMatcher(matcher, index, avoided, in_set=handle.avoids_repeats)
        return matcher

    def _sources_of(self, quotable: Quotable) -> Sources:
        """A request's sequences share one index, which is freed with the last of them."""
        if (sources := self._sources.get(quotable)) is None:
            sources = Sources(quotable.texts, self.engines.index, quotable.raw_end)
            self._sources[quotable] = sources
        return sources

    def _load(self, handle: Handle) -> Grammar:
        artifact = Artifact.decode(Path(handle.path).read_bytes())
        if artifact.key != handle.key:
            raise DamagedArtifact("the request was aborted, and another has its file descriptor")
        grammar = self.engines.load(artifact)
        if grammar.size_bytes <= self._loaded.maxsize:
            with self._lock:
                self._loaded[handle.key] = grammar
        return grammar


class LoadingLanes(Executor):
    """Grammars load in a quick or a slow lane, so that no load waits behind a slower kind.

    Each lane is one thread, so the second request for a key finds it loaded.
    """

    def __init__(self, backend: ArtifactBackend) -> None:
        self._backend = backend
        self._quick = ThreadPoolExecutor(1, "grammar-load", _use_any_core)
        self._slow = ThreadPoolExecutor(1, "grammar-build", _use_any_core)

    def submit(self, make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        request, *_ = args
        spec = request.structured_output_request.params.grammar
        handle = msgspec.json.decode(spec, type=Handle)
        if self._backend.cached(handle.key) is None:
            return (self._slow if handle.slow_to_load else self._quick).submit(make, *args)
        if handle.quotable is not None or len(handle.prefix) > _QUICK_TOKENS:
            return self._quick.submit(make, *args)
        made: Future[Any] = Future()
        try:
            made.set_result(make(*args))  # This is vLLM's input thread, and not its step loop.
        except Exception as error:
            made.set_exception(error)
        return made

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for lane in (self._quick, self._slow):
            lane.shutdown(wait=False, cancel_futures=True)


def _use_any_core() -> None:
    """A thread inherits the step loop's binding, and would compete with decode for its core."""
    with suppress(OSError):
        os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
