"""How right and how well calibrated decisions are: `python -m bench.decisions URL DATA`.

Choices are the classification rows. Predicates and scores are derived from the rows' own labels.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any, NamedTuple

import typer

from bench.answers import post_all
from railbed.bench import labelled

_BINS = 10
_LEVELS = ("unrelated", "related", "the same")
_ROWS_A_LABEL = 8


class Case(NamedTuple):
    text: str
    question: dict[str, Any]
    answer: int
    """The place of the right option."""


def main(url: str, data: Path, rows: int = 200, kind: list[str] | None = None) -> None:
    every = list(labelled.read_rows(data)["classification"])
    sets = {
        "choices": list(map(_choice, every[:rows])),
        "predicates": list(_predicates(every, rows)),
        "scores": list(_scores(every, rows)),
    }
    for name in kind or sets:
        for calibrate in (False, True):
            options = {"railbed": {"calibrate": calibrate}}
            bodies = [{"input": c.text, "questions": [c.question], **options} for c in sets[name]]
            replies = [
                r.raise_for_status().json() for r in post_all(url, bodies, "/v1/decisions", 4)
            ]
            marks = [_mark(c, r["answers"][0]) for c, r in zip(sets[name], replies, strict=True)]
            print(
                f"{len(marks)} {name}, calibrate {calibrate}: "
                f"accuracy {mean(is_right for is_right, _ in marks):.3f}, "
                f"calibration error {calibration_error(marks):.3f}, "
                f"{mean(reply['usage']['input_tokens'] for reply in replies):.0f} tokens each",
                flush=True,
            )


def calibration_error(marks: list[tuple[bool, float]]) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    gaps: dict[int, float] = defaultdict(float)
    for is_right, confidence in marks:
        gaps[min(int(confidence * _BINS), _BINS - 1)] += confidence - is_right
    return sum(map(abs, gaps.values())) / len(marks)


def _mark(case: Case, answer: dict[str, Any]) -> tuple[bool, float]:
    if answer["type"] == "predicate":
        chances = [answer["probability"], 1 - answer["probability"]]
    else:
        chances = [option["probability"] for option in answer["probabilities"]]
    return chances.index(max(chances)) == case.answer, max(chances)


def _choice(row: labelled.Row) -> Case:
    choices = [{"value": label} for label in row["labels"]]
    question = {"type": "choice", "instructions": "What is the customer's intent?"}
    return Case(row["text"], question | {"choices": choices}, row["labels"].index(row["answer"]))


def _predicates(rows: list[labelled.Row], count: int) -> Iterator[Case]:
    """Half are asked about their own label, and half about another."""
    random = Random(1)
    for label in random.sample(rows[0]["labels"], count // _ROWS_A_LABEL):
        question = {"type": "predicate", "instructions": f"The message is about {_words(label)}."}
        own = [row for row in rows if row["answer"] == label][: _ROWS_A_LABEL // 2]
        others = random.sample([row for row in rows if row["answer"] != label], len(own))
        yield from (Case(row["text"], question, row["answer"] != label) for row in own + others)


def _scores(rows: list[labelled.Row], count: int) -> Iterator[Case]:
    """A row's label is the topic, shares a word with it, or shares none."""
    random = Random(2)
    for label in random.sample(rows[0]["labels"], count // _ROWS_A_LABEL):
        question = {
            "type": "score",
            "instructions": f"How close is the message's topic to {_words(label)}?",
            "levels": [{"label": level} for level in _LEVELS],
        }
        by_level: dict[int, list[str]] = defaultdict(list)
        for row in rows:
            shared = {word for word in label.split("_") if len(word) > 3} & {
                *row["answer"].split("_")
            }
            by_level[2 if row["answer"] == label else bool(shared)].append(row["text"])
        for level, texts in by_level.items():
            yield from (Case(text, question, level) for text in texts[:3])


def _words(label: str) -> str:
    return label.replace("_", " ")


if __name__ == "__main__":
    typer.run(main)
