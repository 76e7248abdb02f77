"""Prefix cache hits that end inside a block, so that prompts are shared to their last token.

vLLM finds only whole blocks on such models, but copies the block in which a hit ends. So we keep
the tokens of each block, and add the block that goes on most like the request.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any

from vllm.v1.core.kv_cache_utils import generate_block_hash_extra_keys
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.request import Request

from app.engine.seam.releases import installed_release
from app.handoff import SCORING_ARGUMENT
from app.prefixes import shared_length

# Copying a block takes a few kernels for each layer, which we price at this share of a step.
_COPY_SHARE_OF_STEP = 1 / 32
# vLLM reuses a block without a hash at once. With this one, which no lookup asks for, a prompt's
# last block waits its turn for eviction like the full ones.
_NOT_FULL = b"railbed: not full"


class BlockIndex:
    """Blocks are sorted by their tokens, under a key for all else on which their KV depends."""

    def __init__(self) -> None:
        self._by_context: dict[Hashable, list[tuple[array[int], int]]] = {}
        self._by_block: dict[int, tuple[Hashable, array[int]]] = {}

    def add(self, block_id: int, context: Hashable, tokens: Sequence[int]) -> None:
        self.discard(block_id)
        self._by_block[block_id] = context, (packed := array("i", tokens))
        insort(self._by_context.setdefault(context, []), (packed, block_id))

    def discard(self, block_id: int) -> None:
        if block_id in self._by_block:
            context, tokens = self._by_block.pop(block_id)
            siblings = self._by_context[context]
            del siblings[bisect_left(siblings, (tokens, block_id))]
            if not siblings:
                del self._by_context[context]

    def closest(self, context: Hashable, tokens: Sequence[int]) -> tuple[int, int]:
        """Return the most leading tokens that a block shares with these, and that block's id."""
        siblings = self._by_context.get(context, [])
        at = bisect_left(siblings, (array("i", tokens),))
        neighbours = siblings[max(at - 1, 0) : at + 1]
        return max(((shared_length(own, tokens), id_) for own, id_ in neighbours), default=(0, 0))


class Branching:
    def __init__(self, scheduler: Scheduler, step_cost_tokens: Callable[[], float | None]) -> None:
        self._manager = manager = scheduler.kv_cache_manager
        self._step_cost_tokens = step_cost_tokens
        self._look_up, manager.get_computed_blocks = manager.get_computed_blocks, self._find_hit
        self._index = BlockIndex()
        groups = manager.coordinator.single_type_managers
        self._is_on = (
            manager.enable_caching
            and [type(group) for group in groups] == [FullAttentionManager]
            and scheduler.connector is None
            # Only a draft model looks ahead, and its KV depends on the token that follows, too.
            and not scheduler.vllm_config.num_lookahead_tokens
        )
        if self._is_on:
            self._size, self._pool = groups[0].block_size, manager.block_pool
            self._allocate, self._pool.get_new_blocks = self._pool.get_new_blocks, self._new_blocks

    def note_scheduled(self, request: Request, tokens: int) -> None:
        """Call it once the step is settled. Blocks are copied before a step runs, so only later
        steps may branch from what this one writes."""
        begin = request.num_computed_tokens - tokens
        end = min(request.num_computed_tokens, request.num_prompt_tokens)
        if not self._is_on or begin >= end:
            return
        (blocks,) = self._manager.get_blocks(request.request_id).blocks
        for start in range(begin - begin % self._size, end, self._size):
            block, stop = blocks[start // self._size], min(start + self._size, end)
            context = self._context(request, start)
            self._index.add(block.block_id, context, request.all_token_ids[start:stop])
            if block.block_hash is None:
                block.set_block_hash(_NOT_FULL, stop)

    def _new_blocks(self, *args: Any, **kwargs: Any) -> Any:
        blocks = self._allocate(*args, **kwargs)
        for block in blocks:
            self._index.discard(block.block_id)
        return blocks

    def _find_hit(self, request: Request, *bound: int | None) -> Any:
        if scored := _scored_tokens(request):  # These must be computed, whatever the cache has.
            request = copy(request)
            request._all_token_ids = request.all_token_ids[: request.num_prompt_tokens - scored]
        hit = whole, found, boundary = self._look_up(request, *bound)
        if not self._may_branch(request):
            return hit
        most = min(installed_release().longest_hit(request, *bound), found + self._size - 1)
        tokens = request.all_token_ids[found:most]
        shared, block_id = self._index.closest(self._context(request, found), tokens)
        block = self._pool.blocks[block_id]
        # A decision's options come together, and one call copies the blocks of them all.
        price = 0 if scored is not None else (self._step_cost_tokens() or 0) * _COPY_SHARE_OF_STEP
        if shared <= price or block.block_hash is None:  # Resetting the cache takes the hashes.
            return hit
        blocks = self._manager.create_kv_cache_blocks(([*whole.blocks[0], block],))
        return blocks, found + shared, boundary

    def _may_branch(self, request: Request) -> bool:
        return (
            self._is_on
            and self._manager.prefix_cache_lookup_enabled(request)
            # The copy takes one more block, which a request that fills the cache would never get.
            and 2 * request.num_tokens < len(self._pool.blocks) * self._size
        )

    def _context(self, request: Request, start: int) -> Hashable:
        """This is what vLLM hashes beside a block's tokens: what precedes it, the caller's salt,
        the adapter and the media."""
        keys, _ = generate_block_hash_extra_keys(request, start, start + self._size, 0)
        return request.block_hashes[start // self._size - 1] if start else None, keys


def keep_scored_rows(prompt_logprobs: dict[str, Any], requests: dict[str, Request]) -> None:
    """The rows of a cached prompt are not filled in, and there can be thousands."""
    for request_id, rows in prompt_logprobs.items():
        scored = _scored_tokens(requests[request_id]) if request_id in requests else None
        if scored and rows is not None:
            last = slice(-scored, None)
            prompt_logprobs[request_id] = rows._replace(
                logprob_token_ids=rows.logprob_token_ids[last].clone(),
                logprobs=rows.logprobs[last].clone(),
                selected_token_ranks=rows.selected_token_ranks[last].clone(),
            )


def _scored_tokens(request: Request) -> int | None:
    extra = request.sampling_params and request.sampling_params.extra_args
    return extra.get(SCORING_ARGUMENT) if extra else None
