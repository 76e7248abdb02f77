"""Finding llguidance's additions to Lark in a grammar's text."""

import json
import re
from collections.abc import Callable

from grammar_cache import json_text
from grammar_cache.constraint import MAX_DEPTH
from grammar_cache.errors import InvalidConstraint
from grammar_cache.grammars.model import MAX_COUNT, Schema

_PIECE = re.compile(
    r"""
      (?: // | \# ) [^\n]* | " (?: [^"\\\n] | \\. )*+ " | / (?: [^/\\] | \\. )++ /
    | (?P<schema> %json \s* )
    | (?P<tokens> < (?: \[ [^\]\n]* \] | [^<>\s]+ ) > )
    | (?P<counts> \{ [ ]* (?= [, ]* \d ) (\d{0,9}) [ ]* (,?) [ ]* (\d{0,9}) [ ]* \} )
    """,
    re.VERBOSE | re.DOTALL,
)


def rewritten(
    text: str,
    pointer: str,
    for_schema: Callable[[Schema], str],
    for_tokens: Callable[[str], str],
    *,
    for_package: bool = False,
) -> str:
    """With each `%json` and each token replaced, and for the lark package each `{m,n}` too."""
    pieces: list[str] = []
    at = schemas = 0
    while found := _PIECE.search(text, at):
        pieces.append(text[at : found.start()])
        at = found.end()
        match found.lastgroup:
            case "schema":
                schema, at = _schema_at(text, at)
                pieces.append(for_schema(Schema(schema, f"{pointer}/%json/{schemas}")))
                schemas += 1
                # Continued lines keep the numbers of those after them.
                pieces.append("\\\n" * text.count("\n", found.start(), at) * for_package)
            case "tokens":
                pieces.append(for_tokens(found[0]))
            case "counts" if for_package:
                low, comma, high = found.groups()[-3:]
                pieces.append(f"~{low or 0}..{(high or MAX_COUNT + 1) if comma else low}")
            case _:
                pieces.append(found[0])
    return "".join(pieces) + text[at:]


def _schema_at(text: str, start: int) -> tuple[str, int]:
    try:
        schema, end = json.JSONDecoder().raw_decode(text, start)
    except ValueError as error:
        raise InvalidConstraint(f"what follows `%json` is not JSON: {error}") from None
    if not isinstance(schema, dict | bool):
        raise InvalidConstraint("what follows `%json` must be a schema: an object or a boolean")
    return json_text.write(schema, "%json", MAX_DEPTH), end
