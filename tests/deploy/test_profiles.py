"""Each profile is valid, and Ray schedules it on its overlay's pods. The GPUs are only counts."""

import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.exceptions import ActorUnschedulableError
from ray.util import placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from bench.servers import free_port
from deploy.builder import build
from deploy.config_file import load_config
from deploy.placement import compiler_options, replica_options, with_executor
from deploy.settings import Settings
from tests.deploy.kubernetes import NAMES, PROFILES, groups, ray_nodes, ray_service
from tests.live import eventually

# As each model's config.json names it.
ARCHITECTURES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "LlamaForCausalLM",
    "Qwen/Qwen3.8-27B": "Qwen3_5ForConditionalGeneration",
    "Qwen/Qwen3.8-27B-FP8": "Qwen3_5ForConditionalGeneration",
    "Qwen/Qwen3.5-397B-A17B": "Qwen3_5MoeForConditionalGeneration",
}


def settings_of(name):
    """`load_config` holds the file to Ray's schema too, unknown keys included."""
    [application] = load_config(PROFILES / f"{name}.yaml")["applications"]
    return Settings(**application["args"])


@pytest.mark.parametrize("name", NAMES)
def test_serve_and_vllm_take_the_profile(name):
    from vllm.model_executor.models import ModelRegistry
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    from app.engine.start.options import parse_options
    from app.families.table import family_of

    settings = settings_of(name)
    build(settings)
    args = parse_options(with_executor(settings))
    assert args.tensor_parallel_size * args.pipeline_parallel_size == settings.world_size
    assert ARCHITECTURES[args.model] in ModelRegistry.get_supported_archs()
    assert args.tool_call_parser in ToolParserManager.list_registered()
    assert family_of(args.tool_call_parser, ())
    if settings.device == "gpu":
        assert args.reasoning_parser in ReasoningParserManager.list_registered()
        assert args.speculative_config is None


@pytest.fixture(scope="module")
def cluster():
    # A folder of its own hides it from other Rays. pytest's are too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_enable_worker_prestart", "0")
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False)
            ray.init(address=cluster.address, log_to_driver=False)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@contextmanager
def joined(cluster, pod):
    node = cluster.add_node(**pod)
    try:
        yield node.node_id
    finally:
        cluster.remove_node(node)


def container_of(group):
    return groups(ray_service("gpu")["spec"])[group]["template"]["spec"]["containers"][0]


def pods_of(name, group):
    return [node for kind, node in ray_nodes(ray_service(name)["spec"]) if kind == group]


def place(options, strategy=None):
    """The node, and the number of GPUs, that an actor gets by asking as the deployment does."""

    @ray.remote
    class Tenant:
        def place(self):
            return ray.get_runtime_context().get_node_id(), len(ray.get_gpu_ids())

    actor = Tenant.options(**options["ray_actor_options"], scheduling_strategy=strategy).remote()
    return ray.get(actor.place.remote(), timeout=120)


def assert_cannot_run(options, *node_ids):
    for node_id in node_ids:
        with pytest.raises(ActorUnschedulableError):
            place(options, NodeAffinitySchedulingStrategy(node_id, soft=False))


@pytest.fixture(scope="module")
def compiler_pod(cluster):
    """Stays for the whole module, since a node takes seconds to start."""
    ports = {"dashboard_agent_listen_port": free_port(), "metrics_export_port": free_port()}
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_AUTH_SKIP_METRICS", raising=False)  # only the manifest may open the port
        for variable in container_of("compiler")["env"]:
            patch.setenv(variable["name"], variable["value"])
        node = cluster.add_node(**pods_of("gpu", "compiler")[0], **ports)
    return SimpleNamespace(node_id=node.node_id, **ports)


def test_the_kubelet_and_prometheus_need_no_token(compiler_pod):
    def status(port, path):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}{path}", timeout=30).status_code

    container, agent = container_of("compiler"), compiler_pod.dashboard_agent_listen_port
    assert eventually(lambda: status(agent, container["livenessProbe"]["httpGet"]["path"])) == 200
    assert eventually(lambda: status(compiler_pod.metrics_export_port, "/metrics")) == 200
    assert status(agent, "/logs/") == 401
    for group in ("head", "replica"):
        assert all(variable in container_of(group)["env"] for variable in container["env"])


@pytest.mark.parametrize(("name", "gpus"), [("cpu", 0), ("gpu", 1), ("gpu-tp4", 4)])
def test_replica_and_compiler_fit_their_own_pods_only(cluster, compiler_pod, name, gpus):
    settings = settings_of(name)
    replica, compiler = replica_options(settings), compiler_options(settings)
    head_id = cluster.head_node.node_id
    with joined(cluster, pods_of(name, "replica")[0]) as replica_id:
        assert_cannot_run(replica, head_id, compiler_pod.node_id)
        assert_cannot_run(compiler, head_id, replica_id)
        assert place(replica) == (replica_id, gpus)
        assert place(compiler) == (compiler_pod.node_id, 0)


def test_tensor_parallel_needs_all_its_gpus_on_one_node(cluster):
    with joined(cluster, {**pods_of("gpu-tp4", "replica")[0], "num_gpus": 3}) as node_id:
        assert_cannot_run(replica_options(settings_of("gpu-tp4")), node_id)


def test_a_replica_across_nodes_needs_both_and_fills_them(cluster):
    options = replica_options(settings_of("gpu-multinode"))
    first, second = pods_of("gpu-multinode", "replica")
    with joined(cluster, first) as first_id:
        group = placement_group(
            options["placement_group_bundles"], options["placement_group_strategy"]
        )

        def verdict():
            state = placement_group_table(group)["stats"]["scheduling_state"]
            return state in ("INFEASIBLE", "NO_RESOURCES", "FINISHED") and state

        assert eventually(verdict) != "FINISHED"
        with joined(cluster, second) as second_id:
            assert group.wait(120)
            nodes = placement_group_table(group)["bundles_to_node_id"]
            assert Counter(nodes.values()) == {first_id: 8, second_id: 8}
            # Serve puts the replica in the first bundle, whose GPU must stay free for rank 0.
            assert place(options, PlacementGroupSchedulingStrategy(group, 0)) == (nodes[0], 0)
            remove_placement_group(group)
