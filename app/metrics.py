"""A replica's Prometheus metrics. Ray exports them with the prefix `ray_`."""

from urllib.parse import quote

from ray.util.metrics import Counter, Gauge, Histogram

from app.handoff import Report
from app.stats import RequestStats
from grammar_cache.service.metrics import cache_bytes_gauge


class ReplicaMetrics:
    def __init__(self) -> None:
        self.lookups = Counter(
            "railbed_grammar_lookups", "Grammars found, by tier.", tag_keys=("tier",)
        )
        self.errors = Counter("railbed_errors", "Errors sent.", tag_keys=("code", "caller"))
        self.finished = Counter(
            "railbed_requests", "Requests that have ended.", tag_keys=("outcome", "caller")
        )
        self.tokens = Counter("railbed_tokens", "Tokens of requests.", tag_keys=("kind", "caller"))
        self.checks = Counter(
            "railbed_final_checks", "Finished answers, valid or invalid.", tag_keys=("outcome",)
        )
        self.mask_seconds = Histogram(
            "railbed_mask_seconds_per_token",
            "Matcher time in the engine's step, averaged over each sequence.",
            boundaries=[1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1],
        )
        self.forward_passes = Counter(
            "railbed_forward_passes", "Forward passes that constrained sequences took part in."
        )
        self.jumped_tokens = Counter("railbed_jumped_tokens", "Tokens that jumps appended.")
        self.step_cost = Gauge(
            "railbed_step_cost_tokens", "A step's fixed cost, in tokens' worth of arithmetic."
        )
        self.step_cost_tokens: float | None = None
        self.requests = Gauge("railbed_requests_in_flight", "Requests admitted and unfinished.")
        self.cache_bytes = cache_bytes_gauge()

    def count_request(
        self, caller: str, outcome: str, stats: RequestStats, *, is_error: bool
    ) -> None:
        caller = quote(caller, safe=" /:@+")  # Ray takes only ASCII in a label.
        self.finished.inc(tags={"outcome": outcome, "caller": caller})
        if is_error:
            self.errors.inc(tags={"code": outcome, "caller": caller})
        for kind, count in stats.tokens.items():
            if count:
                self.tokens.inc(count, {"kind": kind, "caller": caller})

    def count_sequence(self, report: Report) -> None:
        self.mask_seconds.observe(report.mask_seconds_per_token)
        self.forward_passes.inc(report.forward_passes)
        if report.jumped_tokens:  # Ray refuses a zero.
            self.jumped_tokens.inc(report.jumped_tokens)
        self.step_cost_tokens = report.step_cost_tokens
