"""vLLM's old model runner, corrected where an ordinary request would stop it, and open to jumps."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

import torch
from vllm.distributed import get_pp_group
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.sample.logits_processor import BUILTIN_LOGITS_PROCESSORS, LogitsProcessors
from vllm.v1.sample.sampler import Sampler
from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

from app.engine.worker.first_choices import attach, compare
from app.engine.worker.head import MaskedHeadRunner, has_plain_cpu_head
from app.handoff import FirstChoices


def extend(runner: GPUModelRunner, *, has_our_drafts: bool) -> None:
    """Each platform's worker builds its own kind of runner, and takes no other class."""
    ours = [CorrectedRunner, *[MaskedHeadRunner] * has_plain_cpu_head(runner), FirstChoiceRunner]
    runner.__class__ = type("RailbedRunner", (*ours, type(runner)), {})
    runner.sampler.__class__ = NamedTokensSampler
    runner.input_batch.__class__ = JumpingBatch
    if runner.intermediate_tensors is None and not get_pp_group().is_first_rank:
        # Only the warm-up makes these, and an eager CPU worker skips it.
        runner.intermediate_tensors = runner.model.make_empty_intermediate_tensors(
            batch_size=runner.max_num_tokens, dtype=runner.model_config.dtype, device=runner.device
        )
    if has_our_drafts:
        # Speculation drops those for `min_p` and `logit_bias`, which miss drafted positions.
        runner.input_batch.logitsprocs = LogitsProcessors(
            kind(runner.vllm_config, runner.device, runner.device.type == "cuda")
            for kind in BUILTIN_LOGITS_PROCESSORS
        )


class CorrectedRunner(GPUModelRunner):
    def _update_states(self, scheduler_output: SchedulerOutput) -> Any:
        self.input_batch.answers_so_far = {
            new.req_id: new.prefill_token_ids[new.prompt_len :]
            for new in scheduler_output.scheduled_new_reqs
            if new.prefill_token_ids
        }
        return super()._update_states(scheduler_output)

    def sample_tokens(self, grammar_output: Any) -> Any:
        """A prompt's unfinished chunk draws a token too, and vLLM then winds its seeded generator
        back, which a CPU's cannot do. So such a chunk draws without its generator."""
        generators = self.input_batch.generators
        unfinished = [row for row in generators if self.discard_request_mask.np[row]]
        set_aside = {row: generators.pop(row) for row in unfinished}
        try:
            return super().sample_tokens(grammar_output)
        finally:
            generators.update(set_aside)

    def _sample(self, logits: torch.Tensor, spec_decode_metadata: Any) -> Any:
        if spec_decode_metadata is not None and not any(spec_decode_metadata.num_draft_tokens):
            spec_decode_metadata = None  # Verifying no drafts is slower, and top-k fails on none.
        batch = self.input_batch
        asked = batch.sampling_metadata
        if not asked.logprob_token_ids:
            return super()._sample(logits, spec_decode_metadata)
        width = max(asked.max_num_logprobs or 0, *map(len, asked.logprob_token_ids.values()))
        batch.sampling_metadata = replace(asked, max_num_logprobs=width, logprob_token_ids=None)
        self.sampler.named_tokens = asked.logprob_token_ids
        self.sampler.requests = batch.num_reqs
        try:
            return super()._sample(logits, spec_decode_metadata)
        finally:
            batch.sampling_metadata = asked
            self.sampler.named_tokens = {}


class FirstChoiceRunner(GPUModelRunner):
    _unmasked: Any = None
    _first_choices: FirstChoices | None = None

    def sample_tokens(self, grammar_output: Any) -> Any:
        state = self.execute_model_state
        self._unmasked = state.logits.max(dim=-1) if state and grammar_output else None
        self._first_choices = None
        output = super().sample_tokens(grammar_output)
        return attach(self._first_choices, output)

    def _sample(self, logits: torch.Tensor, spec_decode_metadata: Any) -> Any:
        if self._unmasked is not None:
            ids = self.input_batch.req_ids
            drafts = (
                spec_decode_metadata.num_draft_tokens if spec_decode_metadata else [0] * len(ids)
            )
            first_rows = list(accumulate((count + 1 for count in drafts), initial=0))
            self._first_choices = compare(self._unmasked, logits, ids, first_rows)
        return super()._sample(logits, spec_decode_metadata)


class JumpingBatch(InputBatch):
    """A request that has jumped comes with its answer so far, as on the V2 runner. The answer is
    kept apart from the prompt, since penalties and `min_tokens` count only the answer."""

    answers_so_far: dict[str, list[int]] = {}

    def add_request(self, request: CachedRequestState) -> int:
        request.output_token_ids.extend(self.answers_so_far.get(request.req_id, ()))
        return super().add_request(request)


class NamedTokensSampler(Sampler):
    """This serves `logprob_token_ids` in the rows of those who asked. vLLM's own way fails under
    speculation, and otherwise takes the top tokens from every other request of the batch."""

    named_tokens: dict[int, list[int]] = {}
    requests = 0

    def gather_logprobs(
        self, logprobs: torch.Tensor, num_logprobs: int, token_ids: torch.Tensor
    ) -> LogprobsTensors:
        gathered = super().gather_logprobs(logprobs, num_logprobs, token_ids)
        for request, tokens in self.named_tokens.items():
            positions = len(logprobs) // self.requests
            rows = slice(request * positions, (request + 1) * positions)
            columns = slice(1, 1 + len(tokens))  # The first column is the sampled token's.
            named = torch.tensor(tokens, device=logprobs.device)
            gathered.logprob_token_ids[rows, columns] = named
            gathered.logprobs[rows, columns] = logprobs[rows][:, named]
        return gathered
