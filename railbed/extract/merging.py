"""Making one result of the answers for a document's pieces.

An answer is handled as a tree: its own objects and lists, with a `Value` at each leaf.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from app.bulk.answers import Answer, Outcome
from app.bulk.client import describe
from grammar_cache.json_text import to_pointer
from grammar_cache.partial.scanning import Path as Steps
from railbed.extract.copying import as_copied
from railbed.extract.documents import Document
from railbed.extract.evidence import Locator, Value
from railbed.extract.examples import Example
from railbed.extract.questions import UNFINISHED, Question, content_of, stray_items
from railbed.extract.schema import Json, RowSchema

_SERVERS_MARKS = ("overruled", "ambiguous")


@dataclass
class Result:
    values: Json = field(default_factory=dict)
    tree: Json = field(default_factory=dict)
    error: str | None = None
    doubted: Sequence[str] = ()

    def marks(self, below: tuple[str, ...] = ()) -> list[str]:
        marks = [
            ((name,), ["items may be lost or doubled"])
            for name in self.doubted
            if below[:1] in ((), (name,))
        ]
        leaves = [
            (path, value.marks)
            for path, value in _leaves(self.tree, ())
            if path[: len(below)] == below
        ]
        return [
            f"{'.'.join(map(str, at))}: {', '.join(said)}" for at, said in (*marks, *leaves) if said
        ]

    def evidence(self) -> Json:
        return dict(_mapped(self.tree, lambda value, _: value.evidence()))


def merge(
    document: Document,
    questions: Sequence[Question],
    examples: Sequence[Example],
    schema: RowSchema,
    wants_places: bool,
) -> Result:
    """A document with a piece that failed gets no values, since a list would lack items."""
    if document.error:
        return Result(error=document.error)
    trees, error = [], None
    for piece, _, answer, _ in questions:
        if not isinstance(answer, Answer):
            return Result(error=f"no answer yet, so run the command again: {answer}")
        if answer.outcome is Outcome.REFUSED:
            subject = f"page {piece.scan.number} was sent as a picture: " if piece.scan else ""
            return Result(error=subject + describe(answer))
        if answer.outcome & UNFINISHED:
            error = "the answer ran out of tokens; raise --max-tokens, or bound the schema"
        if Outcome.RAN_OUT in answer.outcome:
            return Result(error=error)
        tree = {name: each for name, each in _tree_of(answer).items() if name in piece.names}
        for name, index in reversed(stray_items(answer, piece.names)):
            del tree[name][index]
        trees.append(tree)
        text = document.text[piece.start : piece.end]
        for path, value in _leaves(tree, ()):
            if path in schema.leaves and schema.field(path).is_unconstrained:
                value.data = as_copied(value.data, path, text, examples)
        if wants_places or len(questions) > 1:
            locator = Locator(document, piece)
            for path, value in _leaves(tree, ()):
                locator.locate(value, path, schema.field(path))
    tree = trees[0] if len(trees) == 1 else _merged(trees, (), schema)
    values = _data(tree)
    if len(trees) > 1 and (violation := schema.violation(values)):
        error = error or f"the merged pieces break the schema at {violation}"
    values, fault = schema.validated(values)
    doubted = {name: None for question in questions for name in question.doubted}
    return Result(values, tree, error or fault, list(doubted))


def _tree_of(answer: Answer) -> Any:
    notes = answer.body["choices"][0].get("railbed") or {}

    def noted(data: Any, path: Steps) -> Value:
        said = notes.get("fields", {}).get(to_pointer(path), {})
        marks = [mark for mark in _SERVERS_MARKS if said.get(mark)]
        marks += ["closed early"] * bool(notes.get("closed_early"))
        return Value(data, said.get("confidence"), marks)

    return _mapped(content_of(answer), noted)


def _merged(trees: list[Any], path: Steps, schema: RowSchema) -> Any:
    field = schema.field(path)
    if objects := [tree for tree in trees if isinstance(tree, dict)]:
        names = dict.fromkeys([*field.properties, *(name for each in objects for name in each)])
        members = {
            name: _merged(found, (*path, name), schema)
            for name in names
            if (found := [each[name] for each in objects if name in each])
        }
        # A piece says null for what it lacks, which is not always a value that the schema allows.
        return {
            name: member
            for name, member in members.items()
            if name in field.required or _data(member) is not None
        }
    if lists := [tree for tree in trees if isinstance(tree, list)]:
        items = [item for each in lists for item in each]
        if field.is_set or schema.field((*path, 0)).is_choice:
            return list({json.dumps(_data(item)): item for item in items}.values())
        return items
    return _best([value for value in trees if value.data not in (None, "")] or trees)


def _best(values: list[Value]) -> Value:
    """Prefer a value that follows its key in the text, then one that is in the text at all, then
    the most frequent, then the first."""

    def support(value: Value) -> tuple[bool, bool]:
        return value.follows_its_key, value.start is not None

    votes = Counter(value.data for value in values)
    best = max(values, key=lambda value: (support(value), votes[value.data]))
    if any(support(value) == support(best) and value.data != best.data for value in values):
        best.marks.append("pieces disagree")
    return best


def _data(tree: Any) -> Any:
    return _mapped(tree, lambda value, _: value.data)


def _mapped(tree: Any, change: Callable[[Any, Steps], Any], path: Steps = ()) -> Any:
    if isinstance(tree, dict):
        return {name: _mapped(child, change, (*path, name)) for name, child in tree.items()}
    if isinstance(tree, list):
        return [_mapped(child, change, (*path, index)) for index, child in enumerate(tree)]
    return change(tree, path)


def _leaves(tree: Any, path: Steps) -> Iterator[tuple[Steps, Value]]:
    if isinstance(tree, Value):
        yield path, tree
    else:
        for step, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaves(child, (*path, step))
