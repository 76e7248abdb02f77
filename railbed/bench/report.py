"""Results as a table, as JSON and as a plot."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from rich.table import Table
from rich.text import Text

from railbed.bench.labelled import Marks, accuracy
from railbed.bench.load import Summary


@dataclass(frozen=True)
class Result:
    server: str
    workload: str
    concurrency: int
    summary: Summary
    marks: tuple[Marks, ...] = ()
    """Each request has its marks here, if the right answers are known."""


R = TypeVar("R", bound=Result)

_COLUMNS = {
    "answers/s": ("answers_per_s", ".2f"),
    "tokens/s": ("tokens_per_s", ".1f"),
    "first ms\np50": ("first_token_ms_p50", ".0f"),
    "first ms\np99": ("first_token_ms_p99", ".0f"),
    "gap ms\np50": ("between_tokens_ms_p50", ".0f"),
    "gap ms\np99": ("between_tokens_ms_p99", ".0f"),
    "valid": ("valid_share", ".0%"),
    "errors": ("errors", ".0f"),
}


def rounds_by_case(results: Sequence[R]) -> dict[tuple[str, int], dict[str, list[R]]]:
    """Group the results by workload and concurrency, and then by server."""
    cases: dict[tuple[str, int], dict[str, list[R]]] = {}
    for result in results:
        by_server = cases.setdefault((result.workload, result.concurrency), {})
        by_server.setdefault(result.server, []).append(result)
    return cases


def _groups(results: Sequence[Result]) -> dict[tuple[str, int, str], list[Result]]:
    cases = rounds_by_case(results).items()
    return {(*case, server): rounds for case, by in cases for server, rounds in by.items()}


def _median(rounds: list[Result], name: str) -> float | None:
    values = [value for result in rounds if (value := getattr(result.summary, name)) is not None]
    return median(values) if values else None


def as_table(results: Sequence[Result]) -> Table:
    """Repeated runs of one case are shown by their median."""
    shows_server = len({result.server for result in results}) > 1
    table = Table("workload", "at once", *["server"] * shows_server, box=None, pad_edge=False)
    shows_accuracy = any(result.marks for result in results)
    for title in [*_COLUMNS, *["accuracy"] * shows_accuracy]:
        table.add_column(title, justify="right")
    for (workload, concurrency, server), rounds in _groups(results).items():
        medians = [(_median(rounds, name), spec) for name, spec in _COLUMNS.values()]
        cells = ["-" if value is None else format(value, spec) for value, spec in medians]
        if shows_accuracy:
            marks = [each for result in rounds for each in result.marks]
            cells.append(f"{accuracy(marks):.2f}" if marks else "-")
        table.add_row(Text(workload), str(concurrency), *[Text(server)] * shows_server, *cells)
    return table


def write_json(results: Sequence[Result], path: Path, **more: Any) -> None:
    document = {"results": [asdict(result) for result in results], **more}
    path.write_text(json.dumps(document, indent=2) + "\n")


def write_plot(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = _groups(results)
    workloads, levels, servers = (list(dict.fromkeys(part)) for part in zip(*groups, strict=True))
    figure = Figure(figsize=(4.5 * len(levels) + 1, 0.65 * len(workloads) + 1.5), layout="tight")
    panels = figure.subplots(1, len(levels), sharey=True, squeeze=False)[0]
    height = 0.8 / len(servers)
    for panel, level in zip(panels, levels, strict=True):
        for place, server in enumerate(servers):
            rows = [row for row, name in enumerate(workloads) if (name, level, server) in groups]
            rates = [
                _median(groups[workloads[row], level, server], "answers_per_s") for row in rows
            ]
            offsets = [row - 0.4 + (place + 0.5) * height for row in rows]
            bars = panel.barh(offsets, rates, height, label=server)
            panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        panel.set(title=f"{level} at a time", xlabel="answers per second")
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(workloads)), workloads, parse_math=False)
    panels[0].invert_yaxis()
    panels[-1].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)
