"""The compiler's errors point into a tag that the caller has never seen. This says whose part."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from app.demands import Demands, ToolRefused
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import place
from grammar_cache.tags import formats

_POINTER = re.compile(
    r"(?P<form>/format(?:/elements/\d+|/tags/\d+|/content)*)"
    r"/(?P<field>json_schema|grammar|pattern)(?P<inside>[^\s:,;]*)"
)


@dataclass(frozen=True)
class TurnGrammar:
    constraint: Constraint | None
    owners: Mapping[str, str | None] = field(default_factory=dict)
    """The pointer of each format that the caller gave, and its tool, or None for the answer's."""

    @classmethod
    def derived(cls, constraint: Constraint | None, demands: Demands) -> "TurnGrammar":
        """By vLLM, in whose tag a tool is known only by its schema."""
        if constraint is None or constraint.kind != "structural_tag" or not demands.tools:
            return cls(constraint)
        names = {json.dumps(tool.schema): name for name, tool in demands.tools.items()}
        owners = {
            pointer: names.get(json.dumps(form["json_schema"]))
            for pointer, form in formats.walk(json.loads(constraint.text)["format"])
            if "json_schema" in form
        }
        return cls(constraint, owners)

    @contextmanager
    def in_callers_terms(self) -> Iterator[None]:
        try:
            yield
        except InvalidConstraint as error:
            found = _POINTER.search(str(error))
            if found is None or found["form"] not in self.owners:
                raise
            message = _POINTER.sub(_own_place, str(error))
            if (tool := self.owners[found["form"]]) is None:
                raise InvalidConstraint(message) from None
            raise ToolRefused(tool, message, found["inside"]) from None


def _own_place(found: re.Match[str]) -> str:
    if found["field"] == "json_schema":
        return place(found["inside"])
    return f"the {'regex' if found['field'] == 'pattern' else 'grammar'}{found['inside']}"
