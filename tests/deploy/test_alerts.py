"""The alert rules and the dashboard's queries, run by Prometheus's own promtool."""

import pytest
import yaml

from tests.deploy.kubernetes import alert_rules, dashboard_queries, run, tool

RULES = {rule["alert"]: rule for group in alert_rules()["groups"] for rule in group["rules"]}


def series(name, **labels):
    pairs = ",".join(f'{label}="{value}"' for label, value in {"job": "railbed", **labels}.items())
    return f"ray_{name}{{{pairs}}}"


# In promtool's notation: start+step x minutes.
HEALTHY = {
    series("railbed_requests_in_flight"): "3+0x60",
    series("railbed_compile_queue_depth"): "2+0x60",
    series("railbed_errors_total", code="invalid_constraint"): "0+600x60",
    series("railbed_errors_total", code="overloaded"): "0+1x60",
    series("railbed_errors_total", code="engine_unavailable"): "7+0x60",
    series("railbed_final_checks_total", outcome="valid"): "0+100x60",
    series("railbed_final_checks_total", outcome="invalid"): "0+1x60",
    series("railbed_mask_seconds_per_token_bucket", le="0.01"): "0+99x60",
    series("railbed_mask_seconds_per_token_bucket", le="0.03"): "0+100x60",
    series("railbed_mask_seconds_per_token_bucket", le="+Inf"): "0+100x60",
    series("vllm_kv_cache_usage_perc"): "0.6+0x60",
}
FAULTS = {
    "RailbedNoReplica": {series("railbed_requests_in_flight"): "3 stale"},
    "RailbedNoCompiler": {series("railbed_compile_queue_depth"): "2 stale"},
    "RailbedServerErrors": {series("railbed_errors_total", code="engine_unavailable"): "0+1x60"},
    "RailbedOverloaded": {series("railbed_errors_total", code="overloaded"): "0+60x60"},
    "RailbedInvalidAnswers": {series("railbed_final_checks_total", outcome="invalid"): "0+10x60"},
    "RailbedCompilerBacklog": {series("railbed_compile_queue_depth"): "50+0x60"},
    "RailbedSlowMasks": {series("railbed_mask_seconds_per_token_bucket", le="0.01"): "0+50x60"},
    "RailbedKVCacheFull": {series("vllm_kv_cache_usage_perc"): "0.99+0x60"},
}


def written(path, document):
    path.write_text(yaml.safe_dump(document))
    return path


@pytest.mark.parametrize("alert", [None, *RULES])
def test_a_fault_fires_its_alert_and_no_other(alert, tmp_path):
    inputs = HEALTHY | (FAULTS[alert] if alert else {})
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "45m", "exp_samples": firing}],
    }
    rules = written(tmp_path / "rules.yaml", alert_rules())
    suite = written(tmp_path / "suite.yaml", {"rule_files": [str(rules)], "tests": [case]})
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", suite)


def test_the_dashboards_queries_parse(tmp_path):
    rules = [
        {"record": f"query_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(dashboard_queries())
    ]
    path = written(tmp_path / "rules.yaml", {"groups": [{"name": "dashboard", "rules": rules}]})
    assert f"{len(rules)} rules found" in run(tool("promtool"), "check", "rules", path)
