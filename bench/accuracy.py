"""What one-line JSON costs in accuracy: `python -m bench.accuracy URL [RECORDS]`.

The same invented records are extracted with the default and with free whitespace.
"""

import asyncio
import json
import sys
from functools import partial
from random import Random
from typing import Any

from rich.progress import Progress

from railbed.bench.load import Target, run
from railbed.bench.records import EXTRACTION, Record
from railbed.bench.workloads import chat

_AT_ONCE = 16


def main(url: str, count: int) -> None:
    random = Random(0)
    records = [EXTRACTION[number % len(EXTRACTION)](random) for number in range(count)]
    for label, is_one_line in (("one line", True), ("free whitespace", False)):
        requests = [
            chat(f"Extract {', '.join(record.truth)} as JSON: {record.text}", record.schema)
            | {"structured_outputs": {"disable_any_whitespace": is_one_line}}
            for record in records
        ]
        with Progress(transient=True) as progress:
            advance = partial(progress.advance, progress.add_task(label, total=count))
            _, samples = asyncio.run(run(Target(url), requests, _AT_ONCE, advance))
        marks = [
            _marks(record, json.loads(sample.content) if sample.valid else {})
            for record, sample in zip(records, samples, strict=True)
        ]
        print(
            f"{label}: {sum(map(sum, marks))} of {sum(map(len, marks))} fields right, "
            f"{sum(map(all, marks))} of {count} records, "
            f"{sum(bool(sample.valid) for sample in samples)} valid, "
            f"{sum(sample.tokens for sample in samples) / count:.1f} tokens each"
        )


def _marks(record: Record, answer: dict[str, Any]) -> list[bool]:
    return [
        str(answer.get(name)).strip().casefold() == str(value).casefold()
        for name, value in record.truth.items()
    ]


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 48)
