"""How many of a suite's schemas get a warning: `python -m bench.warning_rate SUITE`.

A suite has the format that `bench.conformance` reads. Nothing is compiled.
"""

import gzip
import json
import random
import re
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from grammar_cache.artifact import SchemaWarning
from grammar_cache.compiler.warnings import find_warnings
from grammar_cache.constraint import read_constraint
from grammar_cache.errors import RailbedError

_KIND = re.compile(r"is not a keyword|is not a format|is for|is required|a wrapper|allows any")


def main(
    suite: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    show: Annotated[int, typer.Option(min=0, help="Print one warning of so many schemas.")] = 0,
    seed: int = 0,
) -> None:
    data = suite.read_bytes()
    lines = (gzip.decompress(data) if suite.suffix == ".gz" else data).splitlines()
    entries = [json.loads(line) for line in lines if line.strip()]
    warned: dict[str, tuple[SchemaWarning, ...]] = {}
    refused, times_ms = 0, []
    for entry in entries:
        began = time.process_time()
        try:
            if found := find_warnings(read_constraint({"json": entry["schema"]})):
                warned[entry["name"]] = found
        except RailbedError:
            refused += 1
        times_ms.append((time.process_time() - began) * 1e3)
    times_ms.sort()
    typer.echo(f"{len(entries)} schemas, {refused} of them malformed")
    typer.echo(f"{len(warned)} ({len(warned) / len(entries):.1%}) with a warning")
    typer.echo(f"CPU time: p50 {times_ms[len(times_ms) // 2]:.1f} ms, max {times_ms[-1]:.0f} ms")
    kinds = Counter(
        kind for found in warned.values() for kind in {_KIND.findall(w.message)[-1] for w in found}
    )
    for kind, count in kinds.most_common():
        typer.echo(f"{count:6} with '{kind}'")
    rng = random.Random(seed)
    for name in rng.sample(sorted(warned), min(show, len(warned))):
        warning = rng.choice(warned[name])
        typer.echo(json.dumps([name, warning.pointer, warning.message]))


if __name__ == "__main__":
    typer.run(main)
