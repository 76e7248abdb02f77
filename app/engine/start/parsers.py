"""Choosing the parsers that the settings leave to `auto`."""

import copy
from typing import Any

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.renderers.chat_utils import load_chat_template
from vllm.tokenizers import cached_tokenizer_from_config

from app.engine.start.options import parse_options
from app.families.recognizing import Render, reasoning_parser_for, tool_parser_for
from app.settings import ReplicaSettings

_UNSET = dict.fromkeys(["tool_call_parser", "reasoning_parser", "enable_auto_tool_choice"])


def with_parsers_chosen(settings: ReplicaSettings) -> ReplicaSettings:
    tools, reasoning = map(settings.engine.get, ("tool_call_parser", "reasoning_parser"))
    if "auto" not in (tools, reasoning):
        return settings
    args = parse_options(_with_options(settings, _UNSET))
    model = AsyncEngineArgs.from_cli_args(args).create_model_config()
    tokenizer = cached_tokenizer_from_config(model)
    render = renderer(tokenizer, load_chat_template(args.chat_template))
    tokens, chosen = tokenizer.get_vocab(), dict[str, Any]()
    if tools == "auto":
        # vLLM writes this family's prompts itself, whatever the template.
        is_harmony = model.hf_config.model_type == "gpt_oss"
        tools = "openai" if is_harmony else tool_parser_for(render, tokens)
        chosen |= {"tool_call_parser": tools, "enable_auto_tool_choice": tools is not None}
    if reasoning == "auto":
        chosen["reasoning_parser"] = reasoning_parser_for(render, tokens, tools)
    return _with_options(settings, chosen)


def renderer(tokenizer: Any, template: str | None = None) -> Render:
    def render(messages: list[Any], **options: Any) -> str:
        options |= {"chat_template": template} if template else {}
        try:
            return str(
                tokenizer.apply_chat_template(
                    copy.deepcopy(messages), tokenize=False, add_generation_prompt=True, **options
                )
            )
        except Exception:  # A template is a program, and can refuse with any exception.
            return ""

    return render


def _with_options(settings: ReplicaSettings, options: dict[str, Any]) -> ReplicaSettings:
    return settings.model_copy(update={"engine": settings.engine | options})
