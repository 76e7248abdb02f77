"""Telling the scheduler which token the model would have chosen with no mask.

It takes two reductions over logits that the step has anyway, and never waits for the device.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import torch
from vllm.v1.outputs import ModelRunnerOutput

from app.handoff import FirstChoices


def compare(
    unmasked: Any, masked: torch.Tensor, request_ids: Sequence[str], first_rows: Sequence[int]
) -> FirstChoices:
    """`unmasked` is what `max` gave for each row before the mask was applied."""
    margins = unmasked.values.float() - masked.amax(dim=-1).float()
    # The runner waits for the step's own output, which is copied after this.
    rows = torch.stack([unmasked.indices.float(), margins], dim=1).to("cpu", non_blocking=True)
    return FirstChoices(dict(zip(request_ids, map(int, first_rows), strict=False)), rows.numpy())


class OutputWithFirstChoices(ModelRunnerOutput):
    first_choices: FirstChoices


def attach(choices: FirstChoices | None, output: Any) -> Any:
    """Add the choices to a step's output, which async scheduling wraps in another object."""
    if choices is None:
        return output
    if isinstance(output, ModelRunnerOutput):
        given = {field.name: getattr(output, field.name) for field in fields(output) if field.init}
        output = OutputWithFirstChoices(**given)
        output.first_choices = choices
    for name in ("model_runner_output", "_model_runner_output"):
        if hasattr(output, name):
            setattr(output, name, attach(choices, getattr(output, name)))
    return output


def report_first_choices(runner: Any) -> None:
    """Wrap the V2 runner where it masks the logits, and where it returns the step."""
    if (masker := runner.structured_outputs_worker) is None:
        return  # Only the last stage of a pipeline samples.
    apply_mask, sample_tokens = masker.apply_grammar_bitmask, runner.sample_tokens
    found: list[FirstChoices] = []

    def apply_and_compare(logits: torch.Tensor, batch: Any, *masks: Any) -> None:
        unmasked = logits.max(dim=-1)
        apply_mask(logits, batch, *masks)
        found[:] = [compare(unmasked, logits, batch.req_ids, batch.cu_num_logits_np)]

    def sample_and_attach(grammar_output: Any) -> Any:
        output = sample_tokens(grammar_output)
        return attach(found.pop() if found else None, output)

    masker.apply_grammar_bitmask, runner.sample_tokens = apply_and_compare, sample_and_attach
