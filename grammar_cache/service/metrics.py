"""The compiler's Prometheus metrics. Ray exports them with the prefix `ray_`."""

from ray.util.metrics import Counter, Gauge, Histogram


class CompilerMetrics:
    def __init__(self) -> None:
        self.compile_seconds = Histogram(
            "railbed_compile_seconds",
            "Time a worker spent on one compile.",
            boundaries=[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
        )
        self.compiles = Counter(
            "railbed_compiles", "Compiles, by engine or error code.", tag_keys=("outcome",)
        )
        self.queue_depth = Gauge("railbed_compile_queue_depth", "Jobs queued or running.")
        self.cache_bytes = cache_bytes_gauge()


def cache_bytes_gauge() -> Gauge:
    return Gauge("railbed_cache_bytes", "Size of a grammar cache.", tag_keys=("tier",))
