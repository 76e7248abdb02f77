"""Telling a model's parsers from what its chat template writes."""

import itertools
import json
from collections.abc import Callable, Container
from typing import Any

from app.families.markup import Family
from app.families.table import FAMILIES, fits, thinking_of

Render = Callable[..., str]
"""The chat template turns messages and options into a prompt, or into "" if it refuses them."""

_QUESTION = {"role": "user", "content": "Where?"}
# Not the tool that is called, whose definition could look like its call.
_OFFERED = {"name": "other", "description": "", "parameters": {"type": "object", "properties": {}}}
_CALLED = "probe"


def tool_parser_for(render: Render, tokens: Container[str]) -> str | None:
    """Find the family whose call the template writes, or else only describes to the model."""
    text = _after_a_call(render)
    families = [family for family in FAMILIES if fits(family, tokens)]
    best = max(families, key=lambda family: _likeness(family, text))
    if any(_likeness(best, text)):
        return best.parsers[0]
    told_of = (
        family
        for family in families
        if any(trigger in text for trigger in family.triggers if not trigger.startswith("{"))
    )
    return next((family.parsers[0] for family in told_of), None)


def reasoning_parser_for(
    render: Render, tokens: Container[str], tool_parser: str | None
) -> str | None:
    """Return None unless the model thinks, or vLLM would take its answers for thoughts."""
    by_default, on, off = (
        render([_QUESTION], **options)
        for options in ({}, *({"enable_thinking": v, "thinking": v} for v in (True, False)))
    )
    if by_default.rstrip().endswith("<think>") and on == off:
        general = "deepseek_r1"
    else:
        general = "qwen3" if by_default == on else "deepseek_v3"
    # DeepSeek's two parsers of that name are for different models.
    own = None if tool_parser == "deepseek_v3" else thinking_of(tool_parser, tokens)
    if own is not None:
        thinks = on != off or own.opening in on or own.end in _after_a_call(render)
        return tool_parser if thinks or own.needs_token else None
    thinks = general == "deepseek_r1" or (on != off and "<think>" in on + off)
    return general if thinks and "</think>" in tokens else None


def _likeness(family: Family, text: str) -> tuple[int, int]:
    """Measure the longest beginning of a call in the text: exactly, and ignoring spaces."""
    beginnings = [family.section[0].lstrip() + layout.head for layout in family.layouts(_CALLED)]
    exact = (len(each) for each in beginnings if each in text)
    loose = (len(each) for each in beginnings if _squeezed(each) in _squeezed(text))
    return max(exact, default=0), max(loose, default=0)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _after_a_call(render: Render) -> str:
    """Render a call in each way, since templates differ in the ids, arguments and content they
    take."""
    arguments: dict[str, Any] = {"city": "Ely"}
    ways = itertools.product(
        ["abcdefghi", f"functions.{_CALLED}:0"], [arguments, json.dumps(arguments)], ["", None]
    )
    prompts = []
    for call_id, written, content in ways:
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": _CALLED, "arguments": written},
        }
        messages = [
            _QUESTION,
            {"role": "assistant", "content": content, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": "Here."},
        ]
        prompts.append(render(messages, tools=[{"type": "function", "function": _OFFERED}]))
    return "\n".join(prompts)
