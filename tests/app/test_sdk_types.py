"""Every field, item and block of the installed SDKs' requests takes effect, or is refused by name.

The test builds requests from the SDKs' own types. Something takes effect if the prompt, the
sampling parameters or the grammar change with it, so a field that a new SDK adds fails here.
"""

import base64
import collections.abc
import re
import types
import typing
from functools import cache, partial
from typing import Literal, get_args, get_origin

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types import completion_create_params as completions
from openai.types.chat import completion_create_params as chat
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import TypedDict, get_type_hints, is_typeddict

from grammar_cache.errors import RailbedError
from tests.app.rendering import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Renderer
from tests.app.test_histories import calls, results, user
from tests.server.test_real_clients import DELIVERY

REQUESTS = {
    CHAT: chat.CompletionCreateParamsStreaming,
    COMPLETIONS: completions.CompletionCreateParamsStreaming,
    RESPONSES: ResponseCreateParamsStreaming,
    MESSAGES: MessageCreateParamsStreaming,
}
# An entry is the end of a path. docs/api.md lists the same kinds.
HARMLESS = {
    "accounts and records": "chat.user completions.user responses.user metadata "
    "safety_identifier user_profile_id workspace_id "
    "access_programs diagnostics storage_routing inference_geo chat.store",
    "speed and caching": "service_tier speed prediction cache_control prompt_cache_key "
    "prompt_cache_options prompt_cache_retention prompt_cache_breakpoint eager_input_streaming "
    "include_obfuscation responses.stream_options",
    "hints": "verbosity detail transformations responses.image reasoning.context "
    "responses.reasoning.summary custom.defer_loading "
    "generate_summary display thinking.adaptive citations output_schema max_characters",
    "a format is always enforced, and its name is a label": "json_schema.name json_schema.strict",
    "these are the defaults": "response_format.text format.text tool_choice.auto "
    "tool.disable_parallel_tool_use",
    "these count the calls of built-in tools, which are refused": "max_tool_calls",
    "labels of earlier output": "id status phase output_text.annotations output_text.logprobs "
    "developer.name caller execution signature "
    "fingerprint async function_call_output.name function_call_output.namespace "
    "mcp_call.approval_request_id additional_tools.role",
    "only the provider can decrypt these": "encrypted_content encrypted_stdout redacted_thinking",
}
SCHEMAS = [{"type": "object", "properties": {name: {"type": "string"}}} for name in "ab"]
MEDIA = ["data:image/png;base64,YQ==", "data:image/png;base64,Yg=="]
LOADED = re.compile(r"'(?:url|image_url|data|media_type|format)': '[^']*'")
IDS = ("id", "call_id", "tool_call_id", "tool_use_id", "approval_request_id")
# These fields need other values than those of their type.
VALUES = {
    **dict.fromkeys(IDS, ("c", "d")),
    **dict.fromkeys(["schema", "parameters", "input_schema"], SCHEMAS),
    **dict.fromkeys(["url", "input_image.image_url"], MEDIA),
    "arguments": ['{"a": 1}', '{"b": 1}'],
    "file_data": [base64.b64encode(text).decode() for text in (b"one", b"two")],
    "logit_bias": [{"1": 1}, {"2": 1}],
    "budget_tokens": [1024, 1025],
    "definition": ['start: "a"', 'start: "b"'],
    "allowed_tools.tools": [[{"type": "function", "name": name}] for name in ("alpha", "beta")],
    "completions.prompt": ["alpha", "beta"],
    "tool_search.execution": ["client", "server"],
}
# A request would be refused without these, though the SDK's type lets them be left out.
NEEDED = (*IDS, "file_data", "input_image.image_url", "json_schema.schema", "tool_search.execution")
SCALARS = {str: ["alpha", "beta"], int: [2, 3], float: [0.25, 0.5], bool: [True, False]}


@pytest.fixture(scope="module")
def renderer():
    return Renderer()


def ends_with(path, endings):
    return next((end for end in endings if f".{path}".endswith(f".{end}")), None)


def options(hint):
    """Yield the members of a union."""
    if get_origin(hint) in (typing.Union, types.UnionType):
        for member in get_args(hint):
            yield from options(member)
    elif hint is not type(None):
        yield hint


def is_list(hint):
    origin = get_origin(hint)
    return origin in (list, collections.abc.Iterable, collections.abc.Sequence)


hints_of = cache(get_type_hints)


def label(record):
    """Return the `type` or `role` that tells a record from the others in its union."""
    for name in ("type", "role"):
        for hint in options(hints_of(record).get(name)):
            if get_origin(hint) is Literal:
                return get_args(hint)[0]
    return None


def inside(path, record):
    name = label(record)
    return f"{path}.{name}" if name and not path.endswith(f".{name}") else path


def is_required(record, name):
    return get_origin(get_type_hints(record, include_extras=True)[name]) is typing.Required


@cache
def smallest(record, path):
    return {
        name: samples(hint, f"{path}.{name}")[0]
        for name, hint in hints_of(record).items()
        if name == "type" or is_required(record, name) or ends_with(f"{path}.{name}", NEEDED)
    }


def samples(hint, path):
    if name := ends_with(path, VALUES):
        return list(VALUES[name])
    found = []
    # A text comes first, so that a document is not refused for being a PDF.
    for option in sorted(options(hint), key=lambda o: not is_typeddict(o) or label(o) != "text"):
        if is_typeddict(option):
            found.append(smallest(option, inside(path, option)))
        elif is_list(option):
            found += ([each] for each in samples(get_args(option)[0], path))
        elif get_origin(option) is Literal:
            found += get_args(option)
        else:
            found += SCALARS.get(option, [{"a": "alpha"}, {"b": "beta"}])
    return found


def records(hint, wrap=lambda value: value):
    """Yield each record that a field can hold, and the function that makes it the field's value."""
    for option in options(hint):
        if is_typeddict(option):
            yield option, wrap
        elif is_list(option):
            yield from records(get_args(option)[0], lambda value: wrap([value]))


class Walk:
    def __init__(self, renderer, route):
        self.renderer, self.route = renderer, route
        self.faults, self.verdicts, self.seen = [], {}, set()

    async def run(self, request_type):
        name = self.route.split("/")[2]
        await self.fields(request_type, name, self.start() | {"stream": True}, lambda body: body)
        return self.faults

    def start(self):
        tools = [{"name": name, "parameters": SCHEMAS[0]} for name in ("alpha", "beta")]
        return {
            CHAT: {
                "messages": [user("Hi")],
                "tools": [{"type": "function", "function": tool} for tool in tools],
                "logprobs": True,
            },
            COMPLETIONS: {"prompt": "Hi", "logprobs": 1},
            RESPONSES: {
                "input": "Hi",
                "tools": [{"type": "function", **tool} for tool in tools],
                "include": ["message.output_text.logprobs"],
            },
            MESSAGES: {
                "messages": [user("Hi")],
                "tools": [{"name": tool["name"], "input_schema": SCHEMAS[0]} for tool in tools],
            },
        }[self.route]

    async def outcome(self, body):
        """Return what the engine would get, or the error. A lone call or result gets its other."""
        name = "input" if self.route == RESPONSES else "messages"
        history = body.get(name)
        if not isinstance(history, list):
            return await self.attempt(body)
        ask = partial(self.attempt_with, body, name)
        outcome = await ask(*history)
        if "has no result" in str(outcome):
            return await ask(*history, *results(self.route, "c", said={"c": "Done."}))
        if "no earlier call" in str(outcome):
            return await ask(*calls(self.route, "c"), *history)
        return outcome

    async def attempt_with(self, body, name, *history):
        return await self.attempt(body | {name: [user("Hello"), *history, user("Bye")]})

    async def attempt(self, body):
        try:
            return repr(await self.renderer.render(self.route, body))
        except RailbedError as error:
            if "not a multimodal model" in str(error):  # The media have reached vLLM's loader.
                return str(LOADED.findall(str(self.renderer.read(self.route, body)[1])))
            return error

    def is_excused(self, path):
        if name := ends_with(path, [*" ".join(HARMLESS.values()).split(), *DELIVERY]):
            self.verdicts[path] = f"excused as {name}"
        return bool(name)

    def judge(self, path, names, outcomes):
        """Return whether the requests were taken."""
        errors = [str(each) for each in outcomes if isinstance(each, Exception)]
        taken = {each for each in outcomes if isinstance(each, str)}
        if unnamed := [error for error in errors if not any(str(name) in error for name in names)]:
            self.faults.append(f"{path} is refused without its name: {unnamed[0]:.300}")
        elif len(taken) > 1 or errors:
            self.verdicts[path] = "takes effect" if len(taken) > 1 else f"refused: {errors[0]:.90}"
        elif not self.is_excused(path):
            self.faults.append(f"{path} is ignored")
        return not errors

    async def fields(self, record, path, given, place):
        for name, hint in hints_of(record).items():
            here = f"{path}.{name}"
            if ends_with(here, DELIVERY) and self.is_excused(here):
                continue

            def holding(value, name=name):
                return place(given | {name: value})

            needed = name in smallest(record, path) and name != "stream"
            without = [] if needed else [place({k: v for k, v in given.items() if k != name})]
            inner = [] if ends_with(here, VALUES) else list(records(hint))
            values = samples(hint, here)
            if not inner and len(values) + len(without) > 1 and name != "type":
                outcomes = [await self.outcome(each) for each in [*without, *map(holding, values)]]
                self.judge(here, [name, *values], outcomes)
            for each, wrap in inner:
                await self.record(each, here, lambda v, w=wrap, h=holding: h(w(v)), without)

    async def record(self, record, field, place, without):
        path = inside(field, record)
        if self.is_excused(field) or (record, *path.split(".")[-3:]) in self.seen:
            return
        self.seen.add((record, *path.split(".")[-3:]))
        given = smallest(record, path)
        outcome = await self.outcome(place(given))
        if isinstance(outcome, Exception):
            name = field.rpartition(".")[2]
            self.judge(path, [f"{name}`", label(record) or name], [outcome])
            return
        before = len(self.verdicts) + len(self.faults)
        if not self.is_excused(path) or ends_with(path, ["thinking.adaptive", "tool_choice.auto"]):
            await self.fields(record, path, given, place)
        if (
            len(self.verdicts) + len(self.faults) == before and without
        ):  # It has no field but its `type`.
            self.judge(path, [], [outcome, await self.outcome(without[0])])


@pytest.mark.parametrize("route", REQUESTS)
async def test_all_that_an_sdk_can_send_takes_effect_or_is_refused(renderer, route):
    walk = Walk(renderer, route)
    faults = await walk.run(REQUESTS[route])
    print(*(f"{path}: {verdict}" for path, verdict in walk.verdicts.items()), sep="\n")
    assert not faults, "\n".join(faults)


class Note(TypedDict, total=False):
    mood: str


class Later(TypedDict, total=False):
    temperature: float
    colour: str
    note: Note


async def test_a_field_that_a_later_sdk_adds_is_found(renderer):
    faults = await Walk(renderer, CHAT).run(Later)
    assert faults == ["chat.colour is ignored", "chat.note.mood is ignored"]
