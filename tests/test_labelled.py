import gzip
import json

import pytest

from railbed.bench import labelled
from railbed.bench.workloads import WorkloadError

SLOTS = {"task": "extract", "text": "t", "schema": {}, "answer": {"city": "Rome", "day": "today"}}
INTENT = {"task": "classify", "text": "t", "labels": ["a", "b"], "answer": "a"}
CALL = {"task": "call", "answer": {"to": ["EUR", "euros"], "fee": [1.0, ""], "at": [[{"x": [1]}]]}}


@pytest.mark.parametrize(
    ("row", "answer", "accuracy"),
    [
        (SLOTS, {"city": "rome", "day": "Today", "time": None}, 1),
        (SLOTS, {"city": "Rome", "day": None, "time": "noon"}, 0.5),
        (SLOTS, '{"city": "Ro', 0),
        (INTENT, {"intent": "a"}, 1),
        (INTENT, {"intent": "b"}, 0),
        (CALL, {"to": "Euros", "at": [{"x": 1}]}, 1),
        (CALL, {"to": "EUR", "fee": 2, "at": [{"x": 1}]}, 0),
        (CALL, {"fee": 1, "at": [{"x": 1}]}, 0),
    ],
)
def test_scoring(row, answer, accuracy):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    assert labelled.accuracy([labelled.marks(row, text)]) == accuracy


def test_no_row_comes_twice(tmp_path):
    lines = [json.dumps(INTENT | {"text": str(number)}) for number in range(5)]
    (path := tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    rows = labelled.read_rows(path)["classification"]
    taken = labelled.take(rows, 2) + labelled.take(rows, 3)
    assert sorted(row["text"] for row in taken) == list("01234")
    with pytest.raises(WorkloadError, match="too few rows"):
        labelled.take(rows, 1)


def test_the_prompt_shows_the_schema_that_constrains_the_answer():
    request = labelled.request_for(INTENT)
    schema = request["response_format"]["json_schema"]["schema"]
    assert json.dumps(schema) in request["messages"][0]["content"]


@pytest.mark.parametrize("line", ["{", json.dumps(INTENT | {"task": "sort"}), '{"task": "call"}'])
def test_a_broken_row_is_named_by_its_line(tmp_path, line):
    (path := tmp_path / "rows.jsonl").write_text(f"{json.dumps(INTENT)}\r\n\n{line}", "utf-8-sig")
    with pytest.raises(WorkloadError, match="line 3"):
        labelled.read_rows(path)
