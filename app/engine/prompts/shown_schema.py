"""Putting a request's schema in its prompt, as vLLM renders that.

It follows the system message, so requests with one schema share those blocks of the prefix cache.
"""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.serve.engine.protocol import ErrorResponse
from vllm.renderers.online_renderer import OnlineRenderer

from app.attempt import current_recorder
from app.engine.client.markup import Markup

_SYSTEM_ROLES = ("system", "developer")
_BUDGETS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# The answer keeps this much of the context, or its budget if that is less, or no schema is shown.
_LEAST_ROOM_TOKENS = 1024
_BYTES_A_TOKEN = 3
_DATE_FORMAT = re.compile(r', "format": "date"|"format": "date", ')

_Render = Callable[..., Awaitable[Any]]


async def show_schemas(renderer: OnlineRenderer, markup: Markup) -> None:
    has_system_role = await _has_system_role(renderer)
    for name in ("render_chat", "render_responses"):
        server = (markup, renderer.model_config, has_system_role)
        setattr(renderer, name, partial(_render, getattr(renderer, name), *server))


async def _has_system_role(renderer: OnlineRenderer) -> bool:
    """Some templates refuse a system message, and some drop it."""

    async def tokens(system: str) -> list[int]:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}]
        return _tokens_of(await renderer.render_chat(ChatCompletionRequest(messages=messages)))

    with suppress(Exception):
        return await tokens("One") != await tokens("Two")
    return False


async def _render(
    render: _Render,
    markup: Markup,
    model_config: Any,
    has_system_role: bool,
    request: Any,
    **options: Any,
) -> Any:
    recorder = current_recorder.get(None)
    if recorder is None or (note := recorder.attempt.demands.schema_note) is None:
        return await render(request, **options)
    demands = recorder.attempt.demands
    if not (demands.may_mend and markup.reads_all_of(demands)):
        note += "\nWrite a date as YYYY-MM-DD." * bool(_DATE_FORMAT.search(note))
    elif demands.has_printed_dates:
        # A small model that converts a date invents its century or swaps its day and month, and no
        # mask sees that. A date that it copies is overruled, and then converted by a parser.
        note = _DATE_FORMAT.sub("", note)
    fields = _with_note(request, note, has_system_role)
    before = dict(vars(request))
    asked = request.build_tok_params(model_config).max_output_tokens
    # vLLM refuses a budget that does not fit here, but later cuts one to what the prompt leaves.
    budgets = {name: min(asked, _LEAST_ROOM_TOKENS) for name in _BUDGETS if before.get(name)}
    vars(request).update(fields | budgets)
    # Whatever is wrong with the request itself comes up again below.
    with suppress(Exception):
        rendered = await render(request, **options)
        if fields and _fits(rendered, request.build_tok_params(model_config), note):
            vars(request).update({name: before[name] for name in fields | budgets})
            recorder.record_schema_shown()
            return rendered
    recorder.attempt.raise_if_failed()  # A bad image is not loaded again.
    vars(request).update(before)
    return await render(request, **options)


def _with_note(request: Any, note: str, has_system_role: bool) -> dict[str, Any]:
    """Return the fields of the request that change."""
    name = "messages" if isinstance(request, ChatCompletionRequest) else "input"
    given = getattr(request, name)
    messages: list[Any] = (
        [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
    )
    roles = [message.get("role") if isinstance(message, dict) else None for message in messages]
    for message in messages:
        if isinstance(message, dict):  # Pydantic's iterators can be read only once.
            message.update({k: list(v) for k, v in message.items() if isinstance(v, Iterator)})
    part_type = "text" if name == "messages" else "input_text"
    has_system = any(role in _SYSTEM_ROLES for role in roles[:1])
    if not has_system_role:
        if "user" not in roles:
            return {}
        first = roles.index("user")
        messages[first] = _joined(messages[first], part_type, before=f"{note}\n\n")
    elif name == "input" and (request.instructions or not has_system):
        return {"instructions": "\n\n".join(filter(None, [request.instructions, note]))}
    elif has_system:
        messages[0] = _joined(messages[0], part_type, after=f"\n\n{note}")
    else:
        messages.insert(0, {"role": "system", "content": note})
    return {name: messages}


def _joined(message: Any, part_type: str, before: str = "", after: str = "") -> Any:
    content = message.get("content") or ""
    if isinstance(content, str):
        return message | {"content": before + content + after}
    part = {"type": part_type, "text": before + after}
    return message | {"content": [part, *content] if before else [*content, part]}


def _fits(rendered: Any, limits: Any, note: str) -> bool:
    """Return whether nothing was truncated, and the answer has room."""
    if isinstance(rendered, ErrorResponse):
        return False
    length = len(_tokens_of(rendered))
    room = limits.max_output_tokens or max(_LEAST_ROOM_TOKENS, len(note) // _BYTES_A_TOKEN)
    most = limits.max_total_tokens - room
    if limits.truncate_prompt_tokens is None:
        return bool(length <= most)
    return bool(length < most and not 0 <= limits.truncate_prompt_tokens <= length)


def _tokens_of(rendered: Any) -> list[int]:
    prompt = rendered[1][0] if isinstance(rendered, tuple) else rendered.engine_input
    tokens: list[int] = prompt["prompt_token_ids"]
    return tokens
