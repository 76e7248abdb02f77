"""On a CPU, computing only the logits that a mask allows.

The output projection is a quarter of a small model, and most positions of a JSON answer hold forced
text. A GPU is not bound by this arithmetic, and keeps vLLM's way.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

from grammar_cache.engines.matcher import tokens_of

Linear = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]

# Copying rows out of the weights costs several times as much as multiplying by them in place.
_MOST_SHARE_OF_ROWS = 1 / 16
# Their logits take a few hundred megabytes.
_MOST_ROWS_AT_ONCE = 512


def has_plain_cpu_head(runner: GPUModelRunner) -> bool:
    """Return whether the head is whole on this rank, unquantized, and has no adapter around it."""
    head = getattr(runner.model, "lm_head", None)
    return bool(
        hasattr(head, "cpu_linear")
        and head.weight.numel()  # type: ignore[union-attr]
        and runner.parallel_config.world_size == 1
        and not runner.lora_config
    )


class MaskedHeadRunner(GPUModelRunner):
    execute_model_state: Any

    def execute_model(
        self, scheduler_output: SchedulerOutput, intermediate_tensors: Any = None
    ) -> Any:
        """The masks come only with `sample_tokens`, so the logits wait until then."""
        self.model.compute_logits = lambda hidden_states: None
        try:
            return super().execute_model(scheduler_output, intermediate_tensors)
        finally:
            del self.model.compute_logits

    def sample_tokens(self, grammar_output: GrammarOutput | None) -> Any:
        if (state := self.execute_model_state) is not None:
            head = self.model.lm_head
            whole = head.cpu_linear
            masks = self._narrow_masks(state.scheduler_output, grammar_output)
            head.cpu_linear = partial(project, whole, masks)
            try:
                with torch.inference_mode():
                    logits = self.model.compute_logits(state.sample_hidden_states)
            finally:
                head.cpu_linear = whole
            self.execute_model_state = state._replace(logits=logits)
        return super().sample_tokens(grammar_output)

    def _get_prompt_logprobs_dict(
        self, hidden_states: torch.Tensor, num_scheduled_tokens: dict[str, int]
    ) -> Any:
        """vLLM projects each request's rows apart, and reads all the weights for each."""
        if len(self.num_prompt_logprobs) < 2 or len(hidden_states) > _MOST_ROWS_AT_ONCE:
            return super()._get_prompt_logprobs_dict(hidden_states, num_scheduled_tokens)
        logits = self.model.compute_logits(hidden_states)
        self.model.compute_logits = lambda projected: projected
        try:
            return super()._get_prompt_logprobs_dict(logits, num_scheduled_tokens)
        finally:
            del self.model.compute_logits

    def _narrow_masks(
        self, step: SchedulerOutput, grammar_output: GrammarOutput | None
    ) -> dict[int, np.ndarray]:
        """Return the masks by row of the logits. A request has a row for each draft, and one
        more."""
        if grammar_output is None:
            return {}

        def rows_of(request_ids: list[str]) -> list[tuple[str, int]]:
            drafts = step.scheduled_spec_decode_tokens
            return [(id_, at) for id_ in request_ids for at in range(len(drafts.get(id_, ())) + 1)]

        rows = {place: row for row, place in enumerate(rows_of(self.input_batch.req_ids))}
        masks = grammar_output.grammar_bitmask
        shares = np.bitwise_count(masks.view(np.uint32)).mean(axis=1) / 32
        places = rows_of(grammar_output.structured_output_request_ids)
        return {
            rows[place]: mask
            for row, (place, mask, share) in enumerate(zip(places, masks, shares, strict=True))
            if share <= _MOST_SHARE_OF_ROWS and row not in grammar_output.watched_rows
        }


def project(
    whole: Linear,
    masks: dict[int, np.ndarray],
    hidden: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
) -> torch.Tensor:
    """Compute what `whole` would, but leave zeros for the tokens that a row's mask forbids."""
    if not masks:
        return whole(hidden, weight, bias)
    logits = hidden.new_zeros(len(hidden), len(weight))
    if others := [row for row in range(len(hidden)) if row not in masks]:
        logits[others] = whole(hidden[others], weight, bias)
    rows = torch.tensor(list(masks))
    tokens = torch.from_numpy(tokens_of(np.bitwise_or.reduce(list(masks.values()))))
    tokens = tokens[tokens < len(weight)]
    logits[rows[:, None], tokens] = torch.nn.functional.linear(
        hidden[rows], weight[tokens], None if bias is None else bias[tokens]
    )
    return logits
