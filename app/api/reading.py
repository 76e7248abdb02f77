"""Finding the constraint in a request, under any of its spellings.

Every route takes every spelling, so none is ever ignored. The body is left in a shape that vLLM
accepts and can handle without parsing a grammar.
"""

import json
import re
from typing import Any

from app.api.dialects import Dialect
from app.api.messages_text import all_text, message_text, quotable_messages
from app.api.offered_tools import read_tools
from app.api.options import read_options, schema_note
from app.api.wire import Json
from app.callers.caller import Caller
from app.demands import Demands
from app.errors import InvalidRequest
from app.settings import Answers, Limits
from grammar_cache.constraint import NARROWING, Constraint, may_be_verbatim
from grammar_cache.errors import InvalidConstraint
from grammar_cache.partial.readings import PRINTED_DATE

_OLD_FIELDS = {
    "guided_json": "json",
    "guided_json_object": "json_object",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
    "structural_tag": "structural_tag",
}
# Other servers' ways to ask for a constraint, which vLLM would drop without a word.
_REFUSED_FIELDS = {
    "functions": "`tools`",
    "function_call": "`tool_choice`",
    "guided_whitespace_pattern": "`structured_outputs.disable_any_whitespace`",
    **dict.fromkeys(
        [
            *("ebnf", "format", "grammar", "json_schema", "regex", "schema", "response_schema"),
            *("guided_decoding", "guided_options_request", "logits_processors"),
        ],
        "`structured_outputs`",
    ),
}
CONSTRAINT_FIELDS = frozenset(
    {"structured_outputs", "response_format", "output_format", "output_config", "tools"}
    | {"tool_choice", "railbed", *_OLD_FIELDS, *_REFUSED_FIELDS}
)
# Beams are not steered, and a valid spelling could hold a token that the caller has ruled out.
_AGAINST_MENDING = ("use_beam_search", "bad_words", "allowed_token_ids", "logit_bias")
_SHOWN_KINDS = ("json", "choice")
# A prefill that is not laid out as `json.dumps` would do it needs a grammar with free white space.
_OTHER_LAYOUT = re.compile(r'\n|^\s|[{\[]\s|":\S|,"|\s\s')
_DEFAULT_ANSWERS = Answers()
_ANYONE = Caller()


def read_request(
    body: Json,
    dialect: type[Dialect],
    limits: Limits,
    request_id: str,
    defaults: Answers = _DEFAULT_ANSWERS,
    caller: Caller = _ANYONE,
) -> Demands:
    """Also edits `body` for vLLM."""
    options = read_options(body.pop("railbed", None), defaults)
    formats = {name: holder.get(key) for holder, key, name in _format_fields(body)}
    fields = _without_nulls(body.pop("structured_outputs", None), "structured_outputs")
    narrowing = {name: fields.pop(name) for name in NARROWING if name in fields}
    asked = _take_constraints(body, dialect, fields)
    prefill = _prefill(body) if asked else ""
    if _OTHER_LAYOUT.search(prefill):
        narrowing.setdefault("disable_any_whitespace", False)
    for name, instead in _REFUSED_FIELDS.items():
        if body.get(name) not in (None, [], ""):
            raise InvalidConstraint(f"`{name}` is not supported on this route; use {instead}.")
    constraints = {name: limits.read_constraint(each | narrowing) for name, each in asked.items()}
    if len(set(constraints.values())) > 1:
        names = " and ".join(f"`{name}`" for name in constraints)
        raise InvalidConstraint(f"{names} ask for different constraints; send one of them.")
    constraint = next(iter(constraints.values()), None)
    if constraint is not None and dialect.has_parsers:
        _show_to_parsers(body, constraint)
    offer = read_tools(body, dialect, limits)
    _check_counts(body, limits, is_constrained=constraint is not None)
    if body.get("background") and (constraint or body.get("tools")):
        raise InvalidConstraint("`background` conflicts with a constraint: nothing could check it.")
    if body.get("use_beam_search") and constraint and options.own_steps:
        raise InvalidRequest(f"{options.own_steps} cannot be had with `use_beam_search`.")
    note = None
    is_readable = bool(formats.keys() & asked) or (constraint and constraint.kind in _SHOWN_KINDS)
    shows = is_readable if options.show_schema is None else options.show_schema
    if shows and constraint and dialect.has_parsers and not offer.must_call:
        note = schema_note(constraint, _description(formats), body)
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


def _take_constraints(body: Json, dialect: type[Dialect], fields: Json) -> dict[str, Json]:
    """Each field that asks for a constraint, as a `structured_outputs` object such as `fields`."""
    asked = {}
    if fields:
        asked["structured_outputs"] = fields
    for name, kind in {**_OLD_FIELDS, **dialect.own_fields}.items():
        if (value := body.pop(name, None)) is not None:
            asked[name] = {kind: value}
    for holder, key, name in _format_fields(body):
        spelled = holder.pop(key, None)
        if found := _read_format(spelled, name):
            asked[name] = found
            # Some chat templates show the format to the model, and Responses echoes it.
            if name == dialect.format_field and _vllm_takes(found):
                holder[key] = spelled
    return asked


def _format_fields(body: Json) -> list[tuple[Json, str, str]]:
    places = [(body, name, name) for name in ("response_format", "output_format")]
    for name in ("text", "output_config"):
        if isinstance(body.get(name), dict):
            places.append((body[name], "format", f"{name}.format"))
    return places


def _description(formats: dict[str, Any]) -> Any:
    """OpenAI's formats have one beside the schema."""
    for spelled in formats.values():
        match spelled:
            case {"json_schema": {"description": text}} | {"description": text}:
                return text
    return None


def _read_format(spelled: Any, name: str) -> Json | None:
    if not (fields := _without_nulls(spelled, name)):
        return None
    match fields.get("type", "json_schema" if "schema" in fields else None):
        case "text" if not fields.keys() & {"schema", "json_schema"}:
            return None
        case "json_object" if not fields.keys() & {"schema", "json_schema"}:
            return {"json_object": True}
        case "json_schema":
            definition = _without_nulls(fields.get("json_schema", fields), f"{name}.json_schema")
            if "schema" not in definition:
                raise InvalidConstraint(f"`{name}` has the type json_schema and no `schema`.")
            return {"json": definition["schema"]}
        case "structural_tag":
            return {"structural_tag": fields}
    raise InvalidConstraint(
        f"`{name}` must have the type text, json_object, json_schema or structural_tag, "
        "and only json_schema takes a schema."
    )


def _vllm_takes(fields: Json) -> bool:
    return "json_object" in fields or isinstance(fields.get("json"), dict)


def _show_to_parsers(body: Json, constraint: Constraint) -> None:
    """Some parsers wrap the constraint in their model's markup. A structural tag is kept from
    vLLM, which would parse it on the event loop."""
    is_shown = any(key in holder for holder, key, _ in _format_fields(body))
    names_tool = isinstance(body.get("tool_choice"), dict)
    if not is_shown and not names_tool and constraint.kind != "structural_tag":
        value = json.loads(constraint.text) if constraint.kind == "choice" else constraint.text
        body["structured_outputs"] = {constraint.kind: value}


def _check_counts(body: Json, limits: Limits, *, is_constrained: bool) -> None:
    n = 1 if body.get("n") is None else body["n"]
    if not isinstance(n, int):
        raise InvalidRequest("`n` must be an integer.")
    if body.get("use_beam_search"):
        for name in ("n", "best_of"):
            if isinstance(body.get(name), int) and body[name] > limits.beams:
                raise InvalidRequest(f"`{name}` is above the limit of {limits.beams} beams.")
        for name in ("stop", "stop_token_ids", "min_tokens", "allowed_token_ids", "bad_words"):
            if is_constrained and body.get(name):
                raise InvalidConstraint(f"`{name}` conflicts with `use_beam_search`.")
    prompts = body.get("prompt")
    is_batch = isinstance(prompts, list) and prompts and not isinstance(prompts[0], int)
    if n * (len(body["prompt"]) if is_batch else 1) > limits.n:
        raise InvalidRequest(f"`n` times the number of prompts is above the limit of {limits.n}.")


def _without_nulls(value: Any, name: str) -> Json:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InvalidConstraint(f"`{name}` must be an object.")
    return {key: item for key, item in value.items() if item is not None}
