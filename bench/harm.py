"""Of the values that a model gets right with no mask, how many a server keeps right.

    python -m bench.harm URL LABELLED RECEIPTS --peer STOCK_URL

All three runs have the same prompt, with the schema in it, so only the mask differs. A further run
asks for a receipt's date as a free string and as a `date`, and lets Railbed show the schema.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import typer
from dateutil import parser

from bench.answers import post_all
from railbed.bench import labelled
from railbed.bench.records import STRING, Schema, closed
from railbed.bench.workloads import Body, chat, read_lines

_DATE = {**STRING, "format": "date"}
_RECEIPT = closed(company=STRING, date=_DATE, address=STRING, total={"type": "number"})
_JOB = "Extract the receipt's fields."
_MAX_TOKENS = 160


class Field(NamedTuple):
    kind: str
    name: str
    is_right: Callable[[Any], bool]


class Case(NamedTuple):
    free: Body
    masked: Body
    fields: list[Field]


class Reply(NamedTuple):
    values: dict[str, Any]
    marked: dict[str, Any]


def receipt_cases(rows: Sequence[labelled.Row]) -> Iterator[Case]:
    for row in rows:
        texts = [
            Field("receipts: text", name, partial(_is_same_text, row[name]))
            for name in ("company", "address")
        ]
        total = Field("receipts: total", "total", partial(_is_same_amount, row["total"]))
        yield _case(_JOB, row["text"], _RECEIPT, [*texts, total, _date(row, "receipts: date")])


def date_cases(rows: Sequence[labelled.Row]) -> Iterator[Case]:
    for row in rows:
        free, typed = (_asking(_JOB, row["text"], closed(date=each)) for each in (STRING, _DATE))
        yield Case(free, typed, [_date(row, "free string to date")])


def slot_cases(rows: Sequence[labelled.Row]) -> Iterator[Case]:
    for row in rows:
        job = labelled.request_for(row, shows_schema=False)["messages"][0]["content"]
        slots = row["answer"].items()
        fields = [Field("SNIPS slots", name, partial(_is_same_text, due)) for name, due in slots]
        yield _case(job, row["text"], row["schema"], fields)


def call_cases(rows: Sequence[labelled.Row]) -> Iterator[Case]:
    for row in rows:
        body = labelled.request_for(row)
        free = [tool | {"function": tool["function"] | {"strict": False}} for tool in row["tools"]]
        fields = [
            Field("BFCL arguments", name, partial(_is_acceptable, values))
            for name, values in row["answer"].items()
            if values != [""]
        ]
        yield Case(body | {"tools": free, "tool_choice": "auto"}, body, fields)


def _case(job: str, text: str, schema: Schema, fields: list[Field]) -> Case:
    shown = f"{job}\n\nAnswer in JSON with this schema:\n{json.dumps(schema)}"
    return Case(_asking(shown, text, None), _asking(shown, text, schema), fields)


def _asking(system: str, text: str, schema: Schema | None) -> Body:
    body = chat(text, schema, _MAX_TOKENS)
    return body | {"messages": [{"role": "system", "content": system}, *body["messages"]]}


def _date(row: labelled.Row, kind: str) -> Field:
    """The receipts are Malaysian, so the day comes first. A time beside the date is no fault."""
    label = row["date"]
    with suppress(ValueError):
        due = parser.parse(label, dayfirst=not re.match(r"\d{4}", label))
        kind += ", one reading" if parser.parse(label) == due else ", day or month first"
        spellings = (label, due.date().isoformat())
        return Field(kind, "date", lambda given: any(each in str(given) for each in spellings))
    return Field(kind, "date", lambda _: False)


def _is_same_text(due: str, given: Any) -> bool:
    return "".join(due.casefold().split()) == "".join(str(given).casefold().split())


def _is_same_amount(due: str, given: Any) -> bool:
    amounts = [re.findall(r"\d[\d,]*(?:\.\d+)?", str(each)) for each in (due, given)]
    return all(amounts) and len({Decimal(found[0].replace(",", "")) for found in amounts}) == 1


def _is_acceptable(values: list[Any], given: Any) -> bool:
    return any(labelled.matches(given, value) for value in values if value != "")


def _replies(url: str, bodies: Sequence[Body]) -> list[Reply]:
    """With no mask a model may put a fence or a sentence around its JSON."""
    replies = []
    for response in post_all(url, bodies, at_once=16):
        choice = response.json().get("choices", [{"message": {}}])[0]
        calls, notes = choice["message"].get("tool_calls"), choice.get("railbed", {})
        text = (
            calls[0]["function"]["arguments"] if calls else choice["message"].get("content") or ""
        )
        values: dict[str, Any] = {}
        with suppress(ValueError):
            values, _ = json.JSONDecoder(strict=False).raw_decode(text[text.index("{") :])
        replies.append(Reply(values, notes.get("calls", [notes])[0].get("fields", {})))
    return replies


def _report(cases: list[Case], url: str, peer: str | None) -> None:
    servers = {"Railbed": url} | ({"stock vLLM": peer} if peer else {})
    runs = {name: _replies(at, [case.masked for case in cases]) for name, at in servers.items()}
    counts = defaultdict[str, dict[str, int]](lambda: defaultdict(int))
    for at, free in enumerate(_replies(url, [case.free for case in cases])):
        for kind, name, is_right in cases[at].fields:
            was_right = is_right(free.values.get(name))
            counts[kind]["values"] += 1
            counts[kind]["right with no mask"] += was_right
            for server, replies in runs.items():
                value, marks = replies[at].values.get(name), replies[at].marked.get(f"/{name}")
                counts[kind][f"kept by {server}"] += was_right and is_right(value)
                counts[kind][f"gained by {server}"] += is_right(value) and not was_right
                if was_right and not is_right(value) and server == "Railbed":
                    counts[kind]["lost but marked"] += bool(marks)
                    print(f"  lost {name}: {free.values[name]!r} became {value!r} {marks or ''}")
    for kind, count in sorted(counts.items()):
        print(f"{kind}: {', '.join(f'{number} {name}' for name, number in count.items())}")


def main(
    url: str, data: Path, receipts: Path, peer: str | None = None, rows: int = 48, only: str = ""
) -> None:
    """Print each lost value, and the counts. `only` is receipts, dates, slots or calls."""
    unread = labelled.read_rows(data)
    scans = [row for _, row in read_lines(receipts)]
    Random(0).shuffle(scans)
    for name, cases in {
        "receipts": receipt_cases(scans[:rows]),
        "dates": date_cases(scans[-rows:]),
        "slots": slot_cases(labelled.take(unread["extraction"], rows)),
        "calls": call_cases(labelled.take(unread["tools"], rows)),
    }.items():
        if only in ("", name):
            _report(list(cases), url, None if name == "dates" else peer)


if __name__ == "__main__":
    typer.run(main)
