"""Reading what a request asks for. Nothing here changes the body."""

import json
import re

from app.api.dialects import Dialect
from app.api.request.constraints import (
    FORMAT_FIELDS,
    asked_constraints,
    asked_narrowing,
    format_description,
)
from app.api.request.history import with_prefill_marked
from app.api.request.messages_text import all_text, message_text, quotable_messages
from app.api.request.near_misses import refuse_near_misses
from app.api.request.offered_tools import read_tools
from app.api.request.options import read_options, schema_note
from app.api.wire import Json, refusing_deep_nesting
from app.callers.caller import Caller
from app.demands import Demands
from app.errors import InvalidRequest
from app.settings import Answers, Limits
from grammar_cache.constraint import may_be_verbatim
from grammar_cache.errors import InvalidConstraint
from grammar_cache.partial.readings import PRINTED_DATE

# Beams are not steered, and a valid spelling could contain a token that the caller has ruled out.
_AGAINST_MENDING = ("use_beam_search", "bad_words", "allowed_token_ids", "logit_bias")
_SHOWN_KINDS = ("json", "choice")
# A prefill that is not laid out as `json.dumps` would do it needs a grammar with free white space.
_OTHER_LAYOUT = re.compile(r'\n|^\s|[{\[]\s|":\S|,"|\s\s')
_DEFAULT_ANSWERS = Answers()
_ANYONE = Caller()


@refusing_deep_nesting()
def read_request(
    body: Json,
    dialect: type[Dialect],
    limits: Limits,
    request_id: str,
    defaults: Answers = _DEFAULT_ANSWERS,
    caller: Caller = _ANYONE,
) -> Demands:
    refuse_near_misses(body)
    options = read_options(body.get("railbed"), defaults)
    asked, narrowing = asked_constraints(body, dialect), asked_narrowing(body)
    body = with_prefill_marked(body, dialect)
    prefill = _prefill(body) if asked else ""
    if _OTHER_LAYOUT.search(prefill):
        narrowing.setdefault("disable_any_whitespace", False)
    constraints = {name: limits.read_constraint(each | narrowing) for name, each in asked.items()}
    if len(set(constraints.values())) > 1:
        names = " and ".join(f"`{name}`" for name in constraints)
        raise InvalidConstraint(f"{names} ask for different constraints; send one of them.")
    constraint = next(iter(constraints.values()), None)
    offer = read_tools(body, dialect, limits)
    _check_counts(body, limits, is_constrained=constraint is not None)
    if body.get("use_beam_search") and constraint and options.needing_steering:
        raise InvalidRequest(f"{options.needing_steering} cannot be had with `use_beam_search`.")
    note = None
    is_readable = bool(asked.keys() & FORMAT_FIELDS) or (
        constraint and constraint.kind in _SHOWN_KINDS
    )
    shows = is_readable if options.show_schema is None else options.show_schema
    if shows and constraint and dialect.has_parsers and not offer.must_call:
        note = schema_note(constraint, format_description(body), body)
    elif options.show_schema and not defaults.show_schema and not dialect.has_parsers:
        raise InvalidRequest("`railbed.show_schema` needs messages, and this route has a prompt.")
    texts = [json.dumps(tool.parameters) for tool in offer.tools.values()]
    texts += (each.text for each in (constraint, *(t.input for t in offer.tools.values())) if each)
    is_verbatim = any(map(may_be_verbatim, texts))
    return Demands(
        limits,
        request_id,
        format=constraint,
        tools=offer.tools,
        must_call=offer.must_call,
        single_call=offer.single_call,
        prefill="" if offer.must_call else prefill,
        narrowing=narrowing,
        has_parsers=dialect.has_parsers,
        wants_token_ids=bool(body.get("return_token_ids")),
        may_mend=options.repairs > 0 and not any(map(body.get, _AGAINST_MENDING)),
        has_printed_dates='"date"' in (note or "") and bool(PRINTED_DATE.search(all_text(body))),
        options=options,
        schema_note=note,
        quotable=quotable_messages(body, limits, options.sources) if is_verbatim else None,
        caller=caller,
    )


def _prefill(body: Json) -> str:
    match body.get("messages", body.get("input")):
        case [*_, {"role": "assistant"} as last] if body.get("continue_final_message"):
            return message_text(last)
    return ""


def _check_counts(body: Json, limits: Limits, *, is_constrained: bool) -> None:
    n = 1 if body.get("n") is None else body["n"]
    if not isinstance(n, int):
        raise InvalidRequest("`n` must be an integer.")
    if body.get("use_beam_search"):
        for name in ("n", "best_of"):
            if isinstance(body.get(name), int) and body[name] > limits.beams:
                raise InvalidRequest(f"`{name}` is above the limit of {limits.beams} beams.")
        if body.get("prompt_logprobs") is not None:
            raise InvalidRequest("`prompt_logprobs` conflicts with `use_beam_search`.")
        for name in ("stop", "stop_token_ids", "min_tokens", "allowed_token_ids", "bad_words"):
            if is_constrained and body.get(name):
                raise InvalidConstraint(f"`{name}` conflicts with `use_beam_search`.")
    prompts = body.get("prompt")
    is_batch = isinstance(prompts, list) and prompts and not isinstance(prompts[0], int)
    if n * (len(body["prompt"]) if is_batch else 1) > limits.n:
        raise InvalidRequest(f"`n` times the number of prompts is above the limit of {limits.n}.")
