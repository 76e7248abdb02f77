"""Measures `railbed extract`. A run on a server resumes from what FOLDER holds.

python -m bench.extract receipts URL RECEIPTS FOLDER
python -m bench.extract items URL FOLDER
python -m bench.extract memory
"""

import json
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from random import Random

import typer

from bench.batch import RAILBED, Echo, peak_mib, serving
from railbed.bench.records import COLOURS, INTEGER, PRODUCTS, STRING, closed
from railbed.bench.workloads import read_lines
from railbed.extract.documents import Document, Page
from railbed.extract.examples import Examples
from railbed.extract.labelled import read_labelled
from railbed.extract.schema import Json, RowSchema
from railbed.extract.scores import Tally, is_same

_QUOTED = STRING | {"x-verbatim": True}
RECEIPT = closed(
    company=STRING | {"description": "The company's registered name."},
    date=_QUOTED | {"description": "The date, without the time."},
    address=STRING | {"description": "The company's whole address, without a phone number."},
    total=_QUOTED | {"description": "The amount to pay, after tax and rounding."},
)
_AMOUNT = {"type": "number"}
INVOICE = closed(
    customer=STRING,
    items={"type": "array", "items": closed(name=STRING, quantity=INTEGER, price=_AMOUNT)},
    total=_AMOUNT,
)
# The rows before this one are kept for trying settings.
_FIRST_REPORTED_ROW = 220

cli = typer.Typer(help=__doc__, add_completion=False)


def invoice(count: int) -> tuple[str, Json]:
    """Return an invoice's text, and its right answer."""
    random = Random(0)
    names = [" ".join(each) for each in product(COLOURS, PRODUCTS)]
    items: list[Json] = [
        {
            "name": random.choice(names),
            "quantity": random.randint(1, 20),
            "price": random.randint(100, 9999) / 100,
        }
        for _ in range(count)
    ]
    total = round(sum(item["quantity"] * item["price"] for item in items), 2)
    lines = (f"{item['name']}, quantity {item['quantity']}, {item['price']:.2f}" for item in items)
    text = "\n".join(["Invoice", "Customer: Nora Berg", *lines, f"Total: {total:.2f}"])
    return text, {"customer": "Nora Berg", "items": items, "total": total}


def _write_lines(path: Path, rows: Iterable[Json]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def _arguments(folder: Path, schema: Json, texts: Iterable[str], output: str) -> list[object]:
    folder.mkdir(parents=True, exist_ok=True)
    schema_file = _write_lines(folder / "schema.json", [schema])
    table = _write_lines(folder / "in.jsonl", ({"text": text} for text in texts))
    return ["extract", schema_file, table, "--column", "text", "-o", folder / output]


def _extract(folder: Path, schema: Json, texts: Iterable[str], *options: object) -> list[Json]:
    arguments = _arguments(folder, schema, texts, "out.jsonl")
    subprocess.run([*RAILBED, *map(str, [*arguments, *options])], check=False)
    return [row for _, row in read_lines(folder / "out.jsonl")]


@cli.command()
def receipts(
    url: str, data: Path, folder: Path, rows: int = 48, examples: bool = True, concurrency: int = 4
) -> None:
    """Score receipts, each with all the others as its examples."""
    everything = [row for _, row in read_lines(data)]
    sample = everything[_FIRST_REPORTED_ROW:][:rows]
    folder.mkdir(parents=True, exist_ok=True)
    labels = _write_lines(folder / "labels.jsonl", everything)
    options = ["--url", url, "--concurrency", concurrency, "--labels", labels, "--evidence"]
    options += ["--examples", labels] * examples
    results = _extract(folder, RECEIPT, (row["text"] for row in sample), *options)
    schema = RowSchema(RECEIPT)
    pool = Examples(read_labelled(labels, "text", schema, print), schema, print)
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for row, result in zip(sample, results, strict=True):
        document = Document("", pages=[Page(row["text"])])
        nearest = pool.all[pool.nearest(document, 1)[0]].values
        others = (each for each in pool.all if each.fingerprint != document.fingerprint)
        is_seen = any(is_same(each.values["company"], row["company"]) for each in others)
        for method, values in (("model", result), ("nearest example", nearest)):
            for shops, name in product(("all", "seen" if is_seen else "unseen"), schema.names):
                tallies[method, shops].add(is_same(values[name], row[name]))
    for (method, shops), tally in sorted(tallies.items()):
        print(f"{method:16}{shops + ' shops':14}{tally}")


@cli.command()
def items(url: str, folder: Path, count: int = 200, piece_size: int | None = None) -> None:
    """Count the line items of one long invoice that are lost, or that come back too often."""
    text, right = invoice(count)
    options = ["--piece-size", piece_size] if piece_size else []
    (row,) = _extract(folder, INVOICE, [text], "--url", url, *options)
    found, due = (Counter(tuple(item.values()) for item in each["items"]) for each in (row, right))
    print(f"{found.total()} of {count}, in order: {row['items'] == right['items']}")
    print(f"lost: {list((due - found).elements())}\nextra: {list((found - due).elements())}")
    print({name: (row[name], right[name]) for name in ("customer", "total")})


class _SameAnswer(Echo):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"content": json.dumps(dict.fromkeys(RECEIPT["properties"], "some text " * 4))}
        self.reply(json.dumps({"choices": [{"message": message}]}).encode())


@cli.command()
def memory(rows: int = 100_000, characters: int = 2_000, output: str = "out.xlsx") -> None:
    """Measure the peak memory of a run, against a server that gives one answer to everything."""
    with serving(_SameAnswer) as url, tempfile.TemporaryDirectory() as name:
        texts = (str(number).ljust(characters, "x") for number in range(rows))
        peak = peak_mib(*_arguments(Path(name), RECEIPT, texts, output), "--url", url)
        size = Path(name, "in.jsonl").stat().st_size / 2**20
        print(f"{rows:,} rows, {size:.0f} MiB: {peak:.1f} MiB")


if __name__ == "__main__":
    cli()
