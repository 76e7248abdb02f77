"""Measure how right decisions are, raw and calibrated: `python -m bench.decisions URL DATA`.

Every question is derived from the labels of the classification rows. In the lopsided kinds one
answer is the usual one, and a false alarm is another answer to a case that has the usual one.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any, NamedTuple

import typer

from bench.answers import post_all
from railbed.bench import labelled

_BINS = 10
_MODES = {"raw": False, "default": None, "full": True}
_LEVELS = ("unrelated", "related", "the same")
_CATCH_ALLS = ("other", "none of the above", "autre", "unknown")
_CASES_A_QUESTION = 8

Rows = list[labelled.Row]


class Case(NamedTuple):
    text: str
    question: dict[str, Any]
    answer: int
    """This is the index of the right option."""
    is_usual: bool = False


def main(
    url: str,
    data: Path,
    rows: int = 96,
    kind: list[str] | None = None,
    mode: list[str] | None = None,
) -> None:
    read = labelled.read_rows(data)
    # The default's two thresholds were chosen on the first rows, so the last ones come first.
    banking, off_topic = list(read["classification"])[::-1], list(read["extraction"])[::-1]
    kinds = {
        "intents": (_choice(row, row["labels"]) for row in banking),
        "balanced-predicates": _predicates(banking, true=_CASES_A_QUESTION // 2),
        "rare-predicates": _predicates(banking, true=1),
        "lopsided-scores": _scores(banking),
        "other-among-5": _mostly_other(banking, off_topic, intents=4),
        "other-among-25": _mostly_other(banking, off_topic, intents=24),
    }
    for name in kind or kinds:
        cases = list(islice(kinds[name], rows))
        for each in mode or _MODES:
            print(f"{len(cases)} {name}, {each}: {_measure(url, cases, _MODES[each])}", flush=True)


def _measure(url: str, cases: list[Case], calibrate: bool | None) -> str:
    options = {} if calibrate is None else {"railbed": {"calibrate": calibrate}}
    bodies = [{"input": case.text, "questions": [case.question], **options} for case in cases]
    replies = [r.raise_for_status().json() for r in post_all(url, bodies, "/v1/decisions", 4)]
    marks = [_mark(case, reply["answers"][0]) for case, reply in zip(cases, replies, strict=True)]
    alarms = [not right for case, (right, _) in zip(cases, marks, strict=True) if case.is_usual]
    return (
        f"accuracy {mean(is_right for is_right, _ in marks):.3f}, "
        + (f"false alarms {sum(alarms)} of {len(alarms)}, " if alarms else "")
        + f"calibration error {calibration_error(marks):.3f}, "
        + f"{mean(reply['usage']['input_tokens'] for reply in replies):.0f} tokens each"
    )


def calibration_error(marks: list[tuple[bool, float]]) -> float:
    """Return the expected gap between confidence and accuracy, over bins of equal width."""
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


def _choice(row: labelled.Row, labels: list[str], is_usual: bool = False) -> Case:
    choices = [{"value": label} for label in labels]
    question = {"type": "choice", "instructions": "What is the customer's intent?"}
    return Case(row["text"], question | {"choices": choices}, labels.index(row["answer"]), is_usual)


def _mostly_other(banking: Rows, off_topic: Rows, intents: int) -> Iterator[Case]:
    """Yield one banking message for every seven requests that are not about banking."""
    labels, unused = Random(3).sample(banking[0]["labels"], intents), iter(off_topic)
    for row, other in zip((r for r in banking if r["answer"] in labels), cycle(_CATCH_ALLS)):
        yield _choice(row, [*labels, other])
        for request in islice(unused, _CASES_A_QUESTION - 1):
            yield _choice(request | {"answer": other}, [*labels, other], is_usual=True)


def _predicates(rows: Rows, true: int) -> Iterator[Case]:
    """Ask whether messages are about a label. Of each question's eight messages, `true` are."""
    for topic, same, _, unrelated in _topics(rows):
        question = {"type": "predicate", "instructions": f"The message is about {topic}."}
        yield from (Case(text, question, 0) for text in same[:true])
        yield from (Case(text, question, 1, True) for text in unrelated[: _CASES_A_QUESTION - true])


def _scores(rows: Rows) -> Iterator[Case]:
    """Ask how close messages are to a label. Six of each question's eight are unrelated."""
    for topic, same, related, unrelated in _topics(rows):
        question = {
            "type": "score",
            "instructions": f"How close is the message's topic to {topic}?",
            "levels": [{"label": level} for level in _LEVELS],
        }
        yield from (Case(text, question, 2) for text in same[:1])
        yield from (Case(text, question, 1) for text in related[:1])
        yield from (Case(text, question, 0, True) for text in unrelated[: _CASES_A_QUESTION - 2])


def _topics(rows: Rows) -> Iterator[tuple[str, list[str], list[str], list[str]]]:
    """Yield each label with the texts whose label is the same, shares a word, or shares none."""
    random, labels = Random(1), rows[0]["labels"]
    for label in random.sample(labels, len(labels)):
        words = {word for word in label.split("_") if len(word) > 3}
        texts: dict[int, list[str]] = defaultdict(list)
        for row in random.sample(rows, len(rows)):
            shares_a_word = not words.isdisjoint(row["answer"].split("_"))
            texts[2 if row["answer"] == label else shares_a_word].append(row["text"])
        yield label.replace("_", " "), texts[2], texts[1], texts[0]


if __name__ == "__main__":
    typer.run(main)
