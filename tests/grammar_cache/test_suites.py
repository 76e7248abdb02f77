"""The outside suites, where they are at hand. `bench.conformance` judges them in full."""

import json
import random
from collections import Counter
from pathlib import Path

from bench.conformance import Result, listing, outcome_of
from grammar_cache.check import SampleVerdict
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.compiler.samples import judge_samples
from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache.support import LIFTED, dumps

RECORDED = Path(__file__).parents[2] / "bench" / "outcomes" / "maskbench-dev-defaults.json"


def test_the_final_check_passes_no_invalid_instance_of_the_json_schema_test_suite(suite):
    judged = 0
    for group in suite("json-schema-test-suite"):
        try:
            validator = SchemaValidator(group["schema"])
        except InvalidConstraint as refusal:
            assert "never fetched" in str(refusal), group["name"]
            continue
        for test in group["tests"]:
            passed = validator.violation(dumps(test["data"])) is None
            # The suite takes `format` for an annotation, and we check it.
            assert passed == test["valid"] or "format" in group["name"], (group["name"], test)
            judged += 1
    assert judged > 1000


def test_a_sample_of_maskbench(suite, build, engines):
    entries = [e for e in suite("maskbench-dev") if e["tests"] and len(dumps(e["schema"])) < 20_000]
    outcomes = Counter()
    for entry in random.Random(0).sample(entries, 60):
        compiled = build(json=entry["schema"], **LIFTED)
        texts = [dumps(test["data"]) for test in entry["tests"]]
        verdicts = judge_samples(compiled.constraint, compiled.artifact, engines, texts)
        outcomes[outcome_of([test["valid"] for test in entry["tests"]], verdicts)[0]] += 1
    assert outcomes["exact"] >= 57 and not outcomes["unsound"]


def test_a_sample_of_maskbench_as_shipped_fares_as_recorded(suite, build, engines):
    recorded = json.loads(RECORDED.read_bytes())
    entries = {e["name"]: e for e in suite("maskbench-dev") if len(dumps(e["schema"])) < 20_000}
    for outcome, count in (("exact", 15), ("narrowed", 5)):
        for name in random.Random(0).sample(sorted(entries.keys() & recorded[outcome]), count):
            compiled, tests = build(json=entries[name]["schema"]), entries[name]["tests"]
            texts = [dumps(test["data"]) for test in tests]
            verdicts = judge_samples(compiled.constraint, compiled.artifact, engines, texts)
            assert outcome_of([test["valid"] for test in tests], verdicts)[0] == outcome, name


def test_the_listing_is_sorted_and_keeps_schemas_with_no_instance_apart():
    untested = Result("d", "refused", has_instances=False)
    results = [Result("c", "refused"), untested, Result("b", "exact"), Result("a", "exact")]
    assert list(listing(results).items()) == [
        ("exact", ["a", "b"]),
        ("no instance, refused", ["d"]),
        ("refused", ["c"]),
    ]


def test_a_schema_is_named_for_the_worst_that_happened_to_an_instance():
    passes, stopped, rejected = (
        SampleVerdict(True, True),
        SampleVerdict(True, False),
        SampleVerdict(False, False),
    )
    assert outcome_of([True, False], [passes, rejected]) == ("exact", [])
    assert outcome_of([True, False], [passes, stopped]) == ("guarded", [1])
    assert outcome_of([True, False], [stopped, stopped]) == ("narrowed", [0])
    assert outcome_of([True, False], [rejected, passes]) == ("unsound", [1])
