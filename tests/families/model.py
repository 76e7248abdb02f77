"""The way of a request from its body to its calls, with a text or a random walk for a model."""

import copy
import itertools
import json
import re
from dataclasses import dataclass, field, replace
from functools import cache

from transformers import AutoTokenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.parser.parser_manager import ParserManager

from app.api.dialects import DIALECTS
from app.api.request.lenient_tools import loosened
from app.api.request.reading import read_request
from app.api.request.restating import restate_request
from app.attempt import Ending, Recorder, current_recorder
from app.engine.client.markup import Markup
from app.engine.client.parsing import with_our_reader
from app.families.blame import ToolRefused
from app.families.table import FAMILIES, THINKING
from app.settings import Limits
from grammar_cache.compiler.compile import compile_constraint
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.matcher import empty_row
from grammar_cache.notation import JSON, JSON_WORDS
from grammar_cache.vocabulary import Vocabulary
from tests.grammar_cache.support import Compiled, dumps

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
QUOTED = "<think> </think> <tool_call> </tool_call> [TOOL_CALLS]"
"""Markup that the model spells in ordinary tokens, as it would inside a string."""
# What the real tokenizers have as one token.
_MARKER = re.compile(
    r"<\|[\w\"]+\|?>|<\w+\|>|<｜[^>]+｜>|｜DSML｜|\[/?[A-Z_]{4,}\]|</?[\w:]*(?:call|think|arg_|escape)\w*>"
)


class StandIn:
    """SmolLM2's tokenizer, with every family's markers as special tokens."""

    def __init__(self):
        self.tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
        markers = sorted(set(_MARKER.findall(repr((FAMILIES, THINKING)))))
        self.tokenizer.add_tokens(markers, special_tokens=True)
        self.tokenizer.get_vocab = cache(self.tokenizer.get_vocab)
        stop = [self.tokenizer.eos_token_id]
        self.engines = Engines(Vocabulary.from_tokenizer(self.tokenizer, len(self.tokenizer), stop))
        self.compiled = cache(self._compile)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def serving(self, family, reasoning=None):
        """`family` is a row, or the name of a parser."""
        name = family if isinstance(family, str | None) else family.parsers[0]
        markup = Markup.of(self.tokenizer, name, reasoning)
        return Server(self, markup if name == family else replace(markup, family=family))

    def _compile(self, constraint):
        return Compiled(constraint, compile_constraint(constraint, self.engines), self.engines)


@dataclass
class Reply:
    content: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    ids: list = field(default_factory=list, compare=False)


@dataclass
class Server:
    model: StandIn
    markup: Markup

    @property
    def vllms_parser(self):
        return ParserManager.get_parser(self.markup.tool_parser, self.markup.reasoning_parser, True)

    def ask(self, body, route=CHAT, prompt="Hello."):
        return Exchange(self, body, route, prompt)


class Exchange:
    def __init__(self, server, body, route, prompt):
        self._model = server.model
        body = ({"input": ""} if route == RESPONSES else {"messages": []}) | copy.deepcopy(body)
        self.demands = read_request(body, DIALECTS[route], Limits(), "id")
        body = restate_request(body, DIALECTS[route], self.demands)
        self._prompt = self._model.encode(prompt)
        self._parser_class = with_our_reader(server.vllms_parser, server.markup)
        self._server, self._route, self.body = server, route, body
        self._prepare()

    def _prepare(self):
        self._recorder = Recorder(self.demands)
        self.request = _as_vllm_gets_it(copy.deepcopy(self.body), self._route)
        params = self._parser().adjust_request(self.request).to_sampling_params(16, {})
        self.plan = self._server.markup.plan(
            self.demands, {"prompt_token_ids": self._prompt}, params
        )
        self._recorder.record_markup(self.plan.output_markup)

    @property
    def grammar(self):
        with self.plan.grammar.in_callers_terms():
            return self._model.compiled(self.plan.grammar.constraint)

    def loosen(self):
        """As the server does, until the grammar compiles. Returns how many attempts that took."""
        for attempts in itertools.count(1):
            try:
                return self.grammar and attempts
            except ToolRefused as refusal:
                self.demands = loosened(self.demands, refusal, attempts)
                self._prepare()
        return None

    def allows(self, text):
        matcher = self.grammar.matcher()
        first, *others = text.split(QUOTED)
        tokens = self._model.encode(first)
        for other in others:
            tokens += self._model.engines.encode(QUOTED) + self._model.encode(other)
        return all(map(matcher.accept, tokens)) and matcher.can_stop()

    def walk(self, rng, steps=600):
        """A random answer that follows the masks, and now and then ends a raw string."""
        engines, matcher, text = self._model.engines, self.grammar.matcher(), b""
        closing = (self.plan.output_markup.family.arguments.inside.string or ("", ""))[1]
        row = empty_row(engines.vocabulary)
        for _ in range(steps):
            if matcher.can_stop():
                return text.decode()
            matcher.fill_mask(row)
            tokens = [engines.walker.choose(row, rng, haste=0.5)]
            if closing and rng.random() < 0.2:
                tokens = self._model.encode(closing)
            for token in itertools.takewhile(matcher.accept, tokens):
                text += engines.vocabulary.tokens[token]
        raise AssertionError(f"no end after {text}")

    def whole(self, text, *, ran_out=False):
        self._recorder.attempt.endings[:] = [Ending(0, text, ran_out, False)]
        reasoning, content, calls = self._parser().parse(text, self.request, enable_auto_tools=True)
        named = [(call.name, call.arguments) for call in calls or ()]
        return Reply(content or "", named, reasoning or "", [call.id for call in calls or ()])

    def streamed(self, text, *, ran_out=False):
        self._recorder.attempt.endings[:] = [Ending(0, text, ran_out, False)]
        parser, reply = self._parser(), Reply()
        encoding = self._model.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True
        )
        ends = [end for _, end in encoding["offset_mapping"]]
        for at, token in enumerate(encoding["input_ids"]):
            delta = parser.parse_delta(
                delta_text=text[ends[at - 1] if at else 0 : ends[at]],
                delta_token_ids=[token],
                request=self.request,
                prompt_token_ids=self._prompt,
                finished=at == len(ends) - 1,
            )
            if delta is not None:
                _add(reply, delta)
        return reply

    def read(self, text):
        """The grammar allows the text, and it reads alike whole and streamed."""
        assert self.allows(text), text
        reply = self.whole(text)
        assert self.streamed(text) == reply, text
        return replace(reply, calls=[(name, json.loads(text)) for name, text in reply.calls])

    def _parser(self):
        token = current_recorder.set(self._recorder)
        try:
            return self._parser_class(self._model.tokenizer, self.request.tools)
        finally:
            current_recorder.reset(token)


def _as_vllm_gets_it(body, route):
    if route == MESSAGES:
        from vllm.entrypoints.anthropic.protocol import AnthropicMessagesRequest
        from vllm.entrypoints.anthropic.serving import AnthropicServingMessages

        request = AnthropicMessagesRequest(model="m", max_tokens=16, **body)
        return AnthropicServingMessages.to_chat_completion_request(request)
    return (ResponsesRequest if route == RESPONSES else ChatCompletionRequest)(**body)


def _add(reply, delta):
    reply.content += delta.content or ""
    reply.reasoning += delta.reasoning or ""
    for call in delta.tool_calls:
        if call.function.name:
            reply.calls.append((call.function.name, ""))
            reply.ids.append(call.id)
        name, arguments = reply.calls[call.index]
        reply.calls[call.index] = (name, arguments + (call.function.arguments or ""))


def asking(route, tools=(), choice="auto", schema=None, **more):
    """A body in the route's own spelling."""
    body, is_named = dict(more), choice not in ("auto", "required")
    if route == CHAT:
        body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        body["tool_choice"] = (
            {"type": "function", "function": {"name": choice}} if is_named else choice
        )
        held = {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "a", "schema": schema},
            }
        }
    elif route == RESPONSES:
        body["tools"] = [{"type": "function", **tool} for tool in tools]
        body["tool_choice"] = {"type": "function", "name": choice} if is_named else choice
        held = {"text": {"format": {"type": "json_schema", "name": "a", "schema": schema}}}
    else:
        body["tools"] = [{"name": t["name"], "input_schema": t["parameters"]} for t in tools]
        kind = {"auto": "auto", "required": "any"}.get(choice)
        body["tool_choice"] = {"type": kind} if kind else {"type": "tool", "name": choice}
        held = {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    if not tools:
        del body["tools"], body["tool_choice"]
    return body | (held if schema else {})


def written(family, calls, layout=0):
    """The calls as the family's models write them."""
    texts = [
        family.calls[layout]
        .replace("NAME", name)
        .replace("INDEX", str(index))
        .replace("ARGUMENTS", _value(arguments, family.arguments))
        for index, (name, arguments) in enumerate(calls)
    ]
    return (family.separator or "").join(texts).join(family.section)


def _value(value, notation):
    if isinstance(value, str):
        return value.join(notation.string) if notation.string else dumps(value)
    comma = ", " if notation.comma is None else notation.comma
    if notation.inside == JSON:
        text = dumps(value)
    elif isinstance(value, dict):
        members = (
            notation.name(key) + ": " * (notation.key is None) + _value(item, notation.inside)
            for key, item in value.items()
        )
        text = comma.join(members).join(notation.braces)
    elif isinstance(value, list):
        text = f"[{comma.join(_value(item, notation.inside) for item in value)}]"
    else:
        text = notation.word(dumps(value)) if dumps(value) in JSON_WORDS else dumps(value)
    return text.join(notation.other)
