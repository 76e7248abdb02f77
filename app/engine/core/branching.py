"""The prefix cache, for requests that score given tokens after a prompt.

Such a request must compute those tokens itself, whatever the cache has. And many of them share one
prompt, whose last tokens each would compute again if only full blocks could be shared.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import msgspec
from cachetools import LRUCache
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.request import Request

from app.handoff import SCORING_ARGUMENT, Scoring

_KEPT_PREFIXES = 128


class Branching:
    def __init__(self, manager: Any, running: Callable[[], list[Request]]) -> None:
        self._manager = manager
        self._running = running
        self._look_up = manager.get_computed_blocks
        manager.get_computed_blocks = self._computed_blocks
        groups = manager.coordinator.single_type_managers
        self._can_fork = len(groups) == 1 and type(groups[0]) is FullAttentionManager
        self._block_size = groups[0].block_size if groups else 0
        self._prefixes: LRUCache[str, Request] = LRUCache(_KEPT_PREFIXES)

    def note_finished(self, request: Request) -> None:
        scoring = _scoring_of(request)
        if scoring and scoring.tokens is None and request.num_output_tokens and self._can_fork:
            self._prefixes[scoring.prefix] = request

    def _computed_blocks(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        scoring = _scoring_of(request)
        params = request.sampling_params
        if scoring is None or scoring.tokens is None or params.skip_reading_prefix_cache:
            return self._look_up(request, *args, **kwargs)
        shared = request.num_prompt_tokens - scoring.tokens
        if (prefix := self._prefixes.get(scoring.prefix)) and not self._is_being_written(prefix):
            blocks, found, boundary = self._look_up(prefix)
            found = min(found, shared - 1)  # The last shared token gives the first probability.
            # For a hit that ends inside a block, vLLM gives the request a copy of that block.
            kept = blocks.blocks[0][: -(-found // self._block_size)]
            return self._manager.create_kv_cache_blocks((kept,)), found, boundary
        shortened = copy(request)
        shortened._all_token_ids = request.all_token_ids[:shared]
        return self._look_up(shortened, *args, **kwargs)

    def _is_being_written(self, prefix: Request) -> bool:
        """Blocks are cached when a step is scheduled, and copied before that step runs."""
        count = len(prefix.block_hashes)
        last = prefix.block_hashes[-1:]
        return any(
            other.block_hashes[count - 1 : count] == last
            and (scoring := _scoring_of(other))
            and scoring.tokens is None
            for other in self._running()
        )


def keep_scored_rows(prompt_logprobs: dict[str, Any], requests: dict[str, Request]) -> None:
    """The rows of a cached prompt are not filled in, and there can be thousands."""
    for request_id, rows in prompt_logprobs.items():
        scoring = _scoring_of(requests[request_id]) if request_id in requests else None
        if scoring and scoring.tokens and rows is not None:
            last = slice(-scoring.tokens, None)
            prompt_logprobs[request_id] = rows._replace(
                logprob_token_ids=rows.logprob_token_ids[last].clone(),
                logprobs=rows.logprobs[last].clone(),
                selected_token_ranks=rows.selected_token_ranks[last].clone(),
            )


def _scoring_of(request: Request) -> Scoring | None:
    extra = request.sampling_params and request.sampling_params.extra_args
    given = extra.get(SCORING_ARGUMENT) if extra else None
    return None if given is None else msgspec.convert(given, Scoring)
