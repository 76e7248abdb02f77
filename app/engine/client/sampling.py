"""Refusing sampling parameters that conflict with a constraint, and swapping in its handle."""

from typing import Any

import msgspec
from vllm import envs
from vllm.config import VllmConfig
from vllm.outputs import CompletionOutput
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.utils.mistral import is_mistral_tokenizer

from app.engine.seam.releases import installed_release
from app.errors import InvalidRequest
from app.handoff import BACKEND_NAME, SCORING_ARGUMENT, Handle
from grammar_cache.errors import InvalidConstraint, RailbedError


class _VettedParams(SamplingParams):
    def _validate_structured_outputs(self, *_: Any, **__: Any) -> None:
        """vLLM would parse the constraint here, on the event loop. Ours is a handle."""


class _DraftableParams(_VettedParams):
    def _validate_spec_decode(self, *_: Any, **__: Any) -> None:
        """`min_p` and `logit_bias` work: the workers have their processors back, and the
        scheduler gives such a request no drafts."""


class _BoundedParams(_VettedParams):
    def update_from_tokenizer(self, tokenizer: Any) -> None:
        """The V2 runner has tables of a fixed width, and stops the engine for what does not fit."""
        # Only the V2 runner needs Triton.
        from vllm.v1.worker.gpu.sample import logit_bias as widths

        super().update_from_tokenizer(tokenizer)
        stop_tokens = self.all_stop_token_ids if self.min_tokens else ()
        bad_tokens = [token for word in self.bad_words_token_ids or () for token in word]
        for name, tokens, limit in (
            ("allowed_token_ids", self.allowed_token_ids, widths.MAX_NUM_ALLOWED_TOKEN_IDS),
            ("logit_bias", self.logit_bias, widths.MAX_NUM_LOGIT_BIAS_TOKENS),
            ("stop_token_ids", stop_tokens, widths.MAX_NUM_STOP_TOKEN_IDS),
            ("bad_words", bad_tokens, envs.VLLM_MAX_BAD_WORDS_TOTAL_TOKENS),
        ):
            if len(tokens or ()) > limit:
                raise InvalidRequest(f"`{name}` has more tokens than the limit of {limit}.")


def params_class(config: VllmConfig, *, has_our_drafts: bool) -> type[SamplingParams]:
    if not installed_release().uses_old_runner(config):
        return _BoundedParams
    return _DraftableParams if has_our_drafts else _VettedParams


def refuse_ignore_eos(ignore_eos: bool) -> None:
    if ignore_eos:
        raise InvalidConstraint(
            "`ignore_eos` conflicts with a constraint: the answer must end with its grammar."
        )


def for_engine(
    params: SamplingParams,
    handle: Handle | None,
    engine_class: type[SamplingParams],
    tokenizer: Any,
) -> SamplingParams:
    fields = msgspec.structs.asdict(params)
    fields["structured_outputs"] = None
    if SCORING_ARGUMENT in (params.extra_args or ()):
        raise InvalidRequest(f"`vllm_xargs.{SCORING_ARGUMENT}` is the server's own.")
    if handle is not None:
        fields["structured_outputs"] = StructuredOutputsParams(
            grammar=msgspec.json.encode(handle).decode()
        )
        fields["structured_outputs"]._backend = BACKEND_NAME
        # A special token can appear only where the grammar names it, and is then part of the text.
        # Mistral's tokenizers keep their markup either way, and join split characters only if told
        # to skip.
        fields["skip_special_tokens"] = is_mistral_tokenizer(tokenizer)
        fields["spaces_between_special_tokens"] = False
        # It would append the end token too. `restore_stop_string` does the rest of its job.
        fields["include_stop_str_in_output"] = False
    return engine_class(**fields)


def restore_stop_string(sequence: CompletionOutput, params: SamplingParams) -> None:
    if params.include_stop_str_in_output and sequence.stop_reason in (params.stop or ()):
        sequence.text += sequence.stop_reason


def explain_dead_end(params: SamplingParams) -> RailbedError:
    """The engine sampled a token that the grammar forbids, so something banned all the others."""
    for name in ("allowed_token_ids", "bad_words", "logit_bias", "min_tokens"):
        if getattr(params, name):
            return InvalidConstraint(
                f"`{name}` conflicts with the constraint: it bans every token that would fit."
            )
    return RailbedError("The engine failed while generating this answer.")
