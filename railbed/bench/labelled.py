"""Real requests with their right answers, from a file of labelled rows.

Each line has a `task`. `extract` has `text`, `schema` and, in `answer`, the slots that are present.
`classify` has `text`, `labels` and `answer`. `call` has `messages`, `tools` and, in `answer`, each
argument's acceptable values, where "" means that it may be left out. A receipt has no `task`, but
its `text`, `company`, `date`, `address` and `total`.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from railbed.bench.records import STRING, closed
from railbed.bench.workloads import BUILT_IN, Body, WorkloadError, chat, read_lines, requests_for

Row = dict[str, Any]
WORKLOADS = {
    "extraction": "extract",
    "classification": "classify",
    "tools": "call",
    "receipts": "receipt",
}
_RECEIPT_FIELDS = ("company", "date", "address", "total")
_MAX_TOKENS = 256


class Marks(NamedTuple):
    right: int
    given: int
    due: int


def read_rows(*paths: Path) -> dict[str, Iterator[Row]]:
    """Return the rows of each workload that has any, in a fixed random order. Each comes once."""
    by_task: dict[str, list[Row]] = {}
    for path in paths:
        rows = [_read_row(row, place) for place, row in read_lines(path)]
        Random(0).shuffle(rows)
        for row in rows:
            by_task.setdefault(row["task"], []).append(row)
    return {name: iter(by_task[t]) for name, t in WORKLOADS.items() if t in by_task}


def cases_of(
    workload: str, count: int | None, at_once: int
) -> Iterator[tuple[str, list[Row], list[Body]]]:
    """A name, the rows if it has any, and the requests. A file of rows has a case for each task."""
    if not _has_answers(workload):
        yield workload, [], requests_for(workload, count, at_once=at_once, seed=at_once)
        return
    for name, unread in read_rows(Path(workload)).items():
        rows = list(islice(unread, count))
        yield name, rows, list(map(request_for, rows))


def _has_answers(workload: str) -> bool:
    if workload in BUILT_IN:
        return False
    _, first = next(read_lines(Path(workload)), ("", None))
    return isinstance(first, dict) and ("task" in first or "company" in first)


def _read_row(row: Any, place: str) -> Row:
    match row:
        case (
            {"task": "extract", "text": str(), "schema": dict(), "answer": dict()}
            | {"task": "classify", "text": str(), "labels": list(), "answer": str()}
            | {"task": "call", "messages": list(), "tools": list(), "answer": dict()}
        ):
            return dict(row)
        case {"text": str(text), "company": str(), "date": str(), "address": str(), "total": str()}:
            answer = {name: row[name] for name in _RECEIPT_FIELDS}
            return {"task": "receipt", "text": text, "answer": answer}
    raise WorkloadError(f"{place}: a row needs a known `task`, its fields and an `answer`.")


def take(rows: Iterator[Row], count: int) -> list[Row]:
    taken = [row for _, row in zip(range(count), rows, strict=False)]
    if len(taken) < count:
        raise WorkloadError("The file has too few rows to send each only once.")
    return taken


def request_for(row: Row, *, shows_schema: bool = True) -> Body:
    """The prompt shows the schema, and has it first, where a prefix cache can keep it."""
    if row["task"] == "call":
        tools = [tool | {"function": tool["function"] | {"strict": True}} for tool in row["tools"]]
        calling = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
        return chat("", max_tokens=_MAX_TOKENS) | {"messages": row["messages"], **calling}
    if row["task"] == "extract":
        schema = row["schema"]
        job = "Extract the slots of the user's request. Use null for a slot that it does not fill."
    elif row["task"] == "receipt":
        schema = closed(**dict.fromkeys(_RECEIPT_FIELDS, STRING))
        job = "Extract the receipt's fields."
    else:
        schema = closed(intent={"type": "string", "enum": row["labels"]})
        job = "Classify the user's message."
    body = chat(row["text"], schema, _MAX_TOKENS)
    instruction = job + f" Answer in JSON with this schema:\n{json.dumps(schema)}" * shows_schema
    body["messages"].insert(0, {"role": "system", "content": instruction})
    return body


def marks(row: Row, text: str) -> Marks:
    """`text` is the answer's content, or its call's arguments."""
    try:
        answer = json.loads(text)
    except ValueError:
        answer = {}
    due = row["answer"]
    if row["task"] == "classify":
        return Marks(answer.get("intent") == due, 1, 1)
    if row["task"] == "call":
        return Marks(_is_acceptable(answer, due), 1, 1)
    if row["task"] == "receipt":  # Its labels join lines as they please.
        right = sum(_bare(answer.get(name, "")) == _bare(value) for name, value in due.items())
        return Marks(right, len(due), len(due))
    given = {slot: value for slot, value in answer.items() if value}
    right = sum(folded(value) == folded(due.get(slot)) for slot, value in given.items())
    return Marks(right, len(given), len(due))


def accuracy(all_marks: Iterable[Marks]) -> float:
    """F1 over slots. With one mark a row, that is the share of rows that are right."""
    right, given, due = map(sum, zip(*all_marks, strict=True))
    return float(2 * right / (given + due))


def _is_acceptable(arguments: Any, acceptable: dict[str, list[Any]]) -> bool:
    return (
        isinstance(arguments, dict)
        and arguments.keys() <= acceptable.keys()
        and all(
            any(matches(arguments.get(name, ""), value) for value in values)
            for name, values in acceptable.items()
        )
    )


def matches(given: Any, due: Any) -> bool:
    if isinstance(due, dict):
        return _is_acceptable(given, due)
    if isinstance(due, list) and isinstance(given, list):
        return len(given) == len(due) and all(map(matches, given, due))
    return bool(folded(given) == folded(due))


def folded(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def _bare(value: Any) -> str:
    return "".join(str(value).casefold().split())
