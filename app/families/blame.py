"""Restating the compiler's errors, which point into a tag that the caller has never seen."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from app.demands import Demands
from grammar_cache.compiler.tags import formats
from grammar_cache.constraint import Constraint
from grammar_cache.errors import ConstraintError, ConstraintTooComplex, InvalidConstraint


class _InTool(ConstraintError):
    """One tool has a fault, whose place is in that tool's own schema or grammar."""

    def __init__(self, name: str, fault: ConstraintError) -> None:
        super().__init__(f"The tool {name!r:.80}: {fault}")
        self.name, self.fault = name, fault

    def details(self) -> dict[str, object]:
        return {"tool": self.name, **self.fault.details()}


class ToolRefused(_InTool, InvalidConstraint):
    """The request may go on without the faulty keyword, unless the tool is strict."""


class _ToolTooComplex(_InTool, ConstraintTooComplex):
    pass


@dataclass(frozen=True)
class OutputGrammar:
    constraint: Constraint | None
    owners: Mapping[str, str | None] = field(default_factory=dict)
    """Each format that the caller gave maps by pointer to its tool, or to None for the answer."""
    is_answer_a_tag: bool = False

    @classmethod
    def derived(cls, constraint: Constraint | None, demands: Demands) -> "OutputGrammar":
        """Wrap a constraint that vLLM made. In its tag, a tool is known only by its schema."""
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
        except ConstraintError as error:
            pointer = error.place.pointer or ""
            form = next((at for at in self.owners if f"{pointer}/".startswith(f"{at}/")), None)
            if form is None:
                raise
            place = replace(
                error.place, pointer=self._own_pointer(pointer.removeprefix(form), form)
            )
            fault = type(error)(error.reason, place)
            if (tool := self.owners[form]) is None:
                raise fault from None
            if isinstance(fault, InvalidConstraint):
                raise ToolRefused(tool, fault) from None
            raise _ToolTooComplex(tool, fault) from None

    def _own_pointer(self, inside: str, form: str) -> str | None:
        if self.is_answer_a_tag and self.owners[form] is None:
            return f"/format{inside}"
        return inside.removeprefix("/json_schema") if inside.startswith("/json_schema") else None
