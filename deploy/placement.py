"""What a replica asks of Ray, and the executor and environment that go with it."""

import os
from typing import Any

from deploy.settings import Autoscaling, Settings


def replica_options(settings: Settings) -> dict[str, Any]:
    # Serve's own 429s are plain text and would also hit /health, so its limits are set far above
    # the replica's.
    headroom = 10 * settings.limits.admitted_requests + settings.limits.waiting_for_compiler
    return {
        **_resources(settings),
        **_scaling(settings),
        **_routing(),
        "max_surge_percent": settings.surge_percent,
        "max_ongoing_requests": headroom,
        "max_queued_requests": headroom,
        "backpressure_config": {"status_code": 429, "retry_after_s": 1},
        "graceful_shutdown_timeout_s": settings.drain_s,
        "graceful_shutdown_wait_loop_s": 0.5,
        "health_check_period_s": 2,
        "health_check_timeout_s": 30,
        "max_constructor_retry_count": settings.start_attempts,
    }


def compiler_options(settings: Settings) -> dict[str, Any]:
    compiler = settings.compiler
    return {
        "num_replicas": 1,
        "max_surge_percent": settings.surge_percent,
        "ray_actor_options": {"num_cpus": compiler.num_cpus, "resources": compiler.resources},
        # The compiler bounds its own queue. A limit here would make cache hits wait behind misses.
        "max_ongoing_requests": 100_000,
        "graceful_shutdown_wait_loop_s": 0.5,
        "health_check_period_s": 2,
    }


def with_executor(settings: Settings) -> Settings:
    """Name the executor, since inside a placement group vLLM would always pick Ray's."""
    executor = "ray" if settings.across_nodes else "mp" if settings.world_size > 1 else "uni"
    engine = {**settings.engine, "distributed_executor_backend": executor}
    return settings.model_copy(update={"engine": engine})


def replica_environment(settings: Settings) -> dict[str, str]:
    defaults = {"VLLM_NO_USAGE_STATS": "1", "VLLM_MEDIA_URL_ALLOW_REDIRECTS": "0"}
    if not settings.across_nodes:
        defaults |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    if settings.device == "cpu":
        defaults["VLLM_CPU_KVCACHE_SPACE"] = "2"  # GiB; vLLM would take most of the memory
        if settings.engine.get("enforce_eager"):
            # Otherwise the first request for logprobs waits half a minute for a C++ compiler.
            defaults["TORCHDYNAMO_DISABLE"] = "1"
        if settings.world_size > 1 or settings.replicas != 1:
            # vLLM's own binding wants a NUMA node for each rank, and the machine to itself.
            threads = max(int(settings.num_cpus) // settings.world_size, 1)
            defaults |= {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": str(threads)}
    return defaults | {name: str(value) for name, value in settings.env.items()}


def _resources(settings: Settings) -> dict[str, Any]:
    actor: dict[str, Any] = {"num_cpus": settings.num_cpus, "resources": settings.resources}
    if not settings.across_nodes:
        gpus = settings.world_size if settings.device == "gpu" else 0
        return {"ray_actor_options": {**actor, "num_gpus": gpus}}
    # vLLM's Ray executor wants one GPU per bundle. The replica shares rank 0's bundle.
    bundles = [{"GPU": 1.0} for _ in range(settings.world_size)]
    bundles[0] |= {"CPU": settings.num_cpus, **settings.resources}
    return {
        "ray_actor_options": {**actor, "num_gpus": 0},
        "placement_group_bundles": bundles,
        "placement_group_strategy": "PACK",
    }


def _routing() -> dict[str, Any]:
    if os.environ.get("RAY_SERVE_ENABLE_HA_PROXY") == "1":
        return {}  # HAProxy does its own routing, and Serve refuses any other beside it
    return {"request_router_config": {"request_router_class": "deploy.routing:SessionRouter"}}


def _scaling(settings: Settings) -> dict[str, Any]:
    scaling = settings.replicas
    if not isinstance(scaling, Autoscaling):
        return {"num_replicas": scaling}
    return {
        "autoscaling_config": {
            "min_replicas": scaling.min,
            "max_replicas": scaling.max,
            "target_ongoing_requests": (
                scaling.target_requests or settings.limits.running_requests / 2
            ),
            "upscale_delay_s": scaling.upscale_delay_s,
            "downscale_delay_s": scaling.downscale_delay_s,
            "look_back_period_s": 15,
        }
    }
