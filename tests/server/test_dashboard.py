"""Every metric and label in the dashboard and the alerts is one that the server exports."""

import re
from collections import defaultdict
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.kubernetes import alert_rules, dashboard_queries
from tests.live import error_of, eventually, new_schema


def queried_labels():
    """For each metric, the labels that a query selects or groups it by."""
    alerts = [rule["expr"] for group in alert_rules()["groups"] for rule in group["rules"]]
    labels = defaultdict(set)
    for query in [*alerts, *dashboard_queries()]:
        selectors = re.findall(r"([\w:]+)\{([^}]*)\}", query)
        assert len(selectors) == len(re.findall(r"\bray_", query)) > 0, f"cannot read {query}"
        grouping = re.findall(r"\w+", " ".join(re.findall(r"\bby \(([^)]*)\)", query)))
        for name, matchers in selectors:
            labels[name] |= {*re.findall(r"(\w+)[=!~]+\"", matchers), *grouping}
            labels[name].discard("job")  # Prometheus adds it
    return labels


def missing_from(exposition, wanted):
    exported = defaultdict(set)
    for family in text_string_to_metric_families(exposition):
        for sample in family.samples:
            exported[sample.name] |= sample.labels.keys()
    return {
        name: labels
        for name, labels in wanted.items()
        if name not in exported or not labels <= exported[name]
    }


def test_every_queried_metric_is_exported(server):
    # A labelled counter exists only once it has counted something.
    server.answer(structured_outputs={"json": new_schema()}, max_tokens=40)
    error_of(server.compile(json={"type": "strng"}), 400, "invalid_constraint")

    unseen = queried_labels()

    def has_seen_all():
        # Not in one scrape: Ray drops vLLM's gauges soon after the engine goes idle.
        nonlocal unseen
        unseen = missing_from(server.metrics(), unseen)
        return not unseen

    with suppress(AssertionError):  # the assertion below names what is missing
        eventually(has_seen_all)
    assert unseen == {}
