"""The table of `make bench`: Railbed's rate over each other server's, and whether they agree."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from railbed.bench.labelled import accuracy
from railbed.bench.report import Result, rounds_by_case

OURS, WITHOUT = "Railbed", "no-speedup"
# These workloads' answers are cut at a token limit, so they are compared in tokens.
BY_TOKENS = ("free-text", "plain")
# Rounding varies with the batch and decides near ties, so some greedy answers differ anyway.
LEAST_AGREEMENT = 0.8


@dataclass(frozen=True)
class Round(Result):
    answers: tuple[str, ...] = ()


def as_markdown(rounds: Sequence[Round]) -> str:
    others = [name for name in dict.fromkeys(each.server for each in rounds) if name != OURS]
    lines = [["workload", "at a time", "Railbed, per second", *(f"over {n}" for n in others)]]
    lines.append(["---"] * len(lines[0]))
    for (workload, level), by_server in rounds_by_case(rounds).items():
        if ours := by_server.get(OURS):
            unit = "tokens" if workload in BY_TOKENS else "answers"
            own = f"{median(map(_rate, ours)):.2f} {unit}{_work(ours)}{_accuracy(ours)}"
            cells = [_cell(ours, by_server.get(name, [])) for name in others]
            lines.append([workload, str(level), own, *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def faults(rounds: Sequence[Round]) -> Iterator[str]:
    """Stock vLLM's answers may differ, since it lets a model indent and mends no value."""
    for each in rounds:
        if error := each.summary.first_error:
            yield f"{each.server} failed a request of {each.workload}: {error}"
    for workload in dict.fromkeys(e.workload for e in rounds if e.workload not in BY_TOKENS):
        ours, without = (
            [each for each in rounds if (each.server, each.workload) == (name, workload)]
            for name in (OURS, WITHOUT)
        )
        if (same := _same(ours, without)) and mean(same) < LEAST_AGREEMENT:
            yield f"The speed-up changed {same.count(False)} of {len(same)} answers of {workload}."


def _cell(ours: Sequence[Round], theirs: Sequence[Round]) -> str:
    if not theirs or any(each.summary.errors for each in (*ours, *theirs)):
        return "-"
    ratio = median(_rate(one) / _rate(other) for one, other in zip(ours, theirs, strict=False))
    same = _same(ours, theirs)
    return f"**{ratio:.2f}×**, {sum(same)}/{len(same)} same{_work(theirs)}{_accuracy(theirs)}"


def _rate(result: Result) -> float:
    summary = result.summary
    return summary.tokens_per_s if result.workload in BY_TOKENS else summary.answers_per_s


def _work(rounds: Sequence[Round]) -> str:
    """Once a batch is large, the ratio of these counts is about all that a server can gain."""
    return f", {mean(each.summary.new_tokens_per_request for each in rounds):.0f} new tokens"


def _accuracy(rounds: Sequence[Round]) -> str:
    marks = [mark for each in rounds for mark in each.marks]
    return f", {accuracy(marks):.2f} right" if marks else ""


def _same(ours: Sequence[Round], theirs: Sequence[Round]) -> list[bool]:
    return [
        _value(one) == _value(other)
        for own, their in zip(ours, theirs, strict=False)
        for one, other in zip(own.answers, their.answers, strict=True)
    ]


def _value(answer: str) -> Any:
    try:
        return json.loads(answer)
    except ValueError:
        return answer
