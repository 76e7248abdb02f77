"""Walking the formats of a structural tag, as plain JSON."""

from collections.abc import Iterator
from typing import Any

from grammar_cache.compiler.rules.model import MAX_SPACE
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.vocabulary import Vocabulary

Format = dict[str, Any]


def walk(form: Any, pointer: str = "/format") -> Iterator[tuple[str, Format]]:
    """Yield this format and each inside it, with their pointers. Skip malformed ones."""
    if not isinstance(form, dict):
        return
    yield pointer, form
    for field in ("begin", "content", "end"):
        yield from walk(form.get(field), f"{pointer}/{field}")
    for field in ("elements", "tags", "rules"):
        children = form.get(field)
        for index, child in enumerate(children if isinstance(children, list) else ()):
            if field == "rules" and isinstance(child, list) and len(child) == 2:
                yield from walk(child[1], f"{pointer}/rules/{index}/1")
            else:
                yield from walk(child, f"{pointer}/{field}/{index}")


def is_json(form: Format) -> bool:
    return (form["type"], form.get("style", "json")) == ("json_schema", "json")


def is_ordinary_json(form: Format, constraint: Constraint) -> bool:
    """Tell whether the format is JSON with no option that our own rules lack."""
    longest_run = 1 if constraint.disable_any_whitespace else MAX_SPACE
    limit = form.get("max_whitespace_cnt")
    return (
        is_json(form)
        and not form.get("any_order")
        and not form.get("excludes")
        and (limit is None or limit >= longest_run)
    )


def ends(tag: Format) -> list[Any]:
    return tag["end"] if isinstance(tag["end"], list) else [tag["end"]]


def literals(form: Format) -> list[str]:
    """Return the texts that the format itself can produce."""
    fields = [form.get(field) for field in ("value", "begin", "separator", "grammar")]
    fields += ends(form) if "end" in form else []
    fields += [rule[0] for rule in form["rules"]] if form["type"] == "dispatch" else []
    return [field for field in fields if isinstance(field, str)]


def tokens(form: Format) -> list[int | str]:
    """Return the tokens that the format itself can produce, by id or by text."""
    match form["type"]:
        case "token":
            return [form["token"]]
        case "token_dispatch":
            return [rule[0] for rule in form["rules"]]
    return list(form.get("trigger_tokens", ()))


def number_tokens(form: Format, pointer: str, vocabulary: Vocabulary) -> None:
    """Replace each token that is given by its text with its id."""

    def number(token: int | str) -> int:
        if isinstance(token, str) and token.encode() in vocabulary.tokens:
            return vocabulary.tokens.index(token.encode())
        if isinstance(token, int) and 0 <= token < len(vocabulary.tokens):
            return token
        raise InvalidConstraint(f"{token!r:.80} is not one of this model's tokens", pointer)

    if form["type"] == "token":
        form["token"] = number(form["token"])
    elif form["type"] == "token_dispatch":
        form["rules"] = [[number(token), content] for token, content in form["rules"]]
    for field in ("trigger_tokens", "exclude_tokens"):
        if field in form:
            form[field] = list(map(number, form[field]))
