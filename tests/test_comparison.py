import json
from dataclasses import replace
from pathlib import Path

import pytest

from bench import compare
from bench.comparison import OURS, WITHOUT, Round, as_markdown, faults
from deploy.config_file import load_config
from railbed.bench.load import Sample, summarize

PROFILES = sorted(Path(__file__).parents[1].glob("deploy/profiles/gpu*.yaml"))
ANSWERS = [json.dumps({"n": n}) for n in range(5)]


def measured(server, seconds, answers=ANSWERS, workload="extraction"):
    summary = summarize([Sample(tokens=10, uncached_prompt_tokens=5) for _ in answers], seconds)
    return Round(server, workload, 1, summary, (), tuple(answers))


def test_the_table_has_the_median_ratio_and_compares_answers_as_values():
    indented = [json.dumps(json.loads(answer), indent=1) for answer in ANSWERS[:4]] + ["{"]
    rounds = [measured("vllm", seconds, indented) for seconds in (2, 3, 90)]
    rounds += [measured(OURS, 1) for _ in range(3)] + [measured(OURS, 2, workload="plain")]
    assert as_markdown(rounds).splitlines() == [
        "| workload | at a time | Railbed, per second | over vllm |",
        "| --- | --- | --- | --- |",
        "| extraction | 1 | 5.00 answers, 15 new tokens | **3.00×**, 12/15 same, 15 new tokens |",
        "| plain | 1 | 25.00 tokens, 15 new tokens | - |",
    ]


def test_a_speedup_that_changes_answers_is_a_fault_and_a_near_tie_is_not():
    ours = measured(OURS, 1)
    assert not list(faults([ours, measured(WITHOUT, 2, ["0", *ANSWERS[1:]])]))
    assert list(faults([ours, measured(WITHOUT, 2, ["0", "1", *ANSWERS[2:]])])) == [
        "The speed-up changed 2 of 5 answers of extraction."
    ]


def test_a_peer_whose_requests_fail_gives_no_ratio():
    failing = replace(measured("vllm", 1), summary=summarize([Sample(error="500")], 1))
    rounds = [measured(OURS, 1), failing]
    assert as_markdown(rounds).endswith("| - |\n")
    assert list(faults(rounds)) == ["vllm failed a request of extraction: 500"]


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_a_gpu_profile_runs_as_one_engine_on_loopback_and_as_stock_vllm(path):
    profile = compare.for_one_replica(load_config(path))
    args = profile["applications"][0]["args"]
    assert (profile["http_options"]["host"], args["replicas"]) == ("127.0.0.1", 1)
    args["engine"]["speculative_config"] = {"method": "mtp", "num_speculative_tokens": 2}
    for peer, method in (("vllm", "mtp"), ("vllm-ngram", "ngram")):
        words = compare.stock_options(peer, profile)
        assert f"--model={args['model']}" in words and "app.engine" not in " ".join(words)
        assert words.count("--speculative-config") == 1
        assert json.loads(words[words.index("--speculative-config") + 1])["method"] == method


def test_receipts_are_a_workload_in_which_no_row_comes_twice(tmp_path):
    fields = {"company": "Ely Stores", "date": "1/2/25", "address": "1 High St", "total": "2.00"}
    path = tmp_path / "receipts.jsonl"
    path.write_text("\n".join(json.dumps({"text": str(n), **fields}) for n in range(40)))
    warm_up, cases = compare.plan([path], None, [1, 4], rounds=2, scale=2)
    sizes = [(case.workload, len(case.requests)) for case in cases]
    assert sizes == [("receipts", 4), ("receipts", 8), ("plain", 4), ("plain", 8)] * 2
    texts = [row["text"] for case in warm_up + cases for row in case.rows]
    assert len(set(texts)) == len(texts) == 26
    answer = json.dumps(fields | {"address": "1 HIGH\nST", "total": "2"})
    assert compare.labelled.marks(cases[0].rows[0], answer) == (3, 4, 4)
