"""Having vLLM's runners verify the drafts that the scheduler makes, where the grammars are."""

from functools import partial
from typing import Any

from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.core.sched.output import SchedulerOutput

_NO_DRAFT = -1


class SilentProposer:
    """The old runner takes drafts from the scheduler, as long as it has a proposer of its own."""

    def __init__(self, vllm_config: Any) -> None:
        pass

    def load_model(self, *_: Any, **__: Any) -> None:
        pass

    def propose(self, sampled_token_ids: list[list[int]], *_: Any, **__: Any) -> list[list[int]]:
        return [[] for _ in sampled_token_ids]


def take_schedulers_drafts(runner: Any) -> None:
    """The V2 runner reads only the number of a step's drafts, and the tokens from its own table."""
    update_requests, states = runner.update_requests, runner.req_states
    width = states.draft_tokens.shape[1]
    to_device = partial(async_tensor_h2d, device=runner.device)

    def update_with_drafts(step: SchedulerOutput) -> None:
        update_requests(step)
        if drafts := step.scheduled_spec_decode_tokens:
            rows = [states.req_id_to_index[request_id] for request_id in drafts]
            padded = [draft + [_NO_DRAFT] * (width - len(draft)) for draft in drafts.values()]
            states.draft_tokens[to_device(rows)] = to_device(padded)

    runner.update_requests = update_with_drafts
