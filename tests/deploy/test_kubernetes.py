"""The manifests, rendered by kustomize and judged by a real API server."""

import gzip
import json
import math
import os
from copy import deepcopy
from functools import cache

import pytest
import yaml

from deploy.config_file import load_config
from deploy.settings import Settings
from tests.deploy.api_server import running_api_server
from tests.deploy.kubernetes import (
    COMPONENTS,
    NAMES,
    OVERLAYS,
    PROFILES,
    ROOT,
    cpu_overlay,
    groups,
    ray_service,
    render,
)
from tests.live import eventually

CRD = os.environ.get(
    "RAILBED_TEST_RAYSERVICE_CRD", ROOT.parent / "shared/data/kuberay-1.7.0-rayservice-crd.yaml.gz"
)
# The API server here lacks the Prometheus Operator's definitions. See test_alerts.py.
MONITORING_KINDS = ("PodMonitor", "PrometheusRule")

each_overlay = pytest.mark.parametrize("name", NAMES)


@cache
def rendered(name):
    return render(OVERLAYS / name)


def of_kind(kind, documents):
    return [document for document in documents if document["kind"] == kind]


def spec_of(documents):
    [service] = of_kind("RayService", documents)
    return service["spec"]


def pods_of(documents):
    """The CRD checks a pod template's shape only. As a pod, it meets every rule."""
    templates = {name: group["template"] for name, group in groups(spec_of(documents)).items()}
    templates |= {s["metadata"]["name"]: _with_claims(s) for s in of_kind("StatefulSet", documents)}
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {**template["metadata"], "name": name, "namespace": "railbed"},
            "spec": deepcopy(template["spec"]),
        }
        for name, template in templates.items()
    ]


def _with_claims(stateful_set):
    template = deepcopy(stateful_set["spec"]["template"])
    names = [claim["metadata"]["name"] for claim in stateful_set["spec"]["volumeClaimTemplates"]]
    template["spec"]["volumes"] = [
        {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names
    ]
    return template


def selected(selector, documents):
    wanted = selector["matchLabels"].items()
    pods = (pod["metadata"] for pod in pods_of(documents))
    return {pod["name"] for pod in pods if wanted <= pod["labels"].items()}


def assert_accepted(api, documents):
    known = [document for document in documents if document["kind"] not in MONITORING_KINDS]
    for done in (api.apply(known), api.apply(pods_of(documents), "--dry-run=server")):
        assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    try:
        with gzip.open(CRD, "rt") as file:
            definition = file.read()
    except FileNotFoundError:
        pytest.skip("set RAILBED_TEST_RAYSERVICE_CRD to KubeRay's RayService CRD, gzipped")
    with running_api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        for done in (
            server.kubectl("create", "--filename=-", stdin=definition),
            server.apply(of_kind("Namespace", rendered("cpu"))),
        ):
            assert done.returncode == 0, done.stderr
        eventually(lambda: server.kubectl("get", "rayservices").returncode == 0)
        yield server


@each_overlay
def test_the_api_server_accepts_the_overlay_and_its_pods(api, name):
    assert_accepted(api, rendered(name))
    stored = api.kubectl("get", "rayservice", "railbed", "--namespace=railbed", "--output=json")
    profile = (PROFILES / f"{name}.yaml").read_text()
    assert json.loads(stored.stdout)["spec"]["serveConfigV2"] == profile


def test_the_api_server_accepts_gcs_fault_tolerance(api, tmp_path):
    kustomization = {
        "namespace": "railbed",
        "resources": [os.path.relpath(OVERLAYS / "gpu", tmp_path)],
        "components": [os.path.relpath(COMPONENTS / "gcs-fault-tolerance", tmp_path)],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    documents = render(tmp_path)
    assert_accepted(api, documents)

    cluster = deepcopy(spec_of(documents)["rayClusterConfig"])
    options = cluster.pop("gcsFaultToleranceOptions")
    assert cluster == spec_of(rendered("gpu"))["rayClusterConfig"]
    [redis] = of_kind("Service", documents)
    address = f"{redis['metadata']['name']}:{redis['spec']['ports'][0]['port']}"
    assert options["redisAddress"] == address
    [budget] = of_kind("PodDisruptionBudget", documents)
    assert selected(budget["spec"]["selector"], documents) == {"replica"}


def test_the_api_server_refuses_a_misspelt_key(api):
    [service] = deepcopy(of_kind("RayService", rendered("gpu")))
    groups(service["spec"])["replica"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    done = api.apply([service])
    assert done.returncode != 0
    assert "readynessProbe" in done.stderr


def test_the_namespace_refuses_a_pod_that_may_run_as_root(api):
    pod = pods_of(rendered("gpu"))[0]
    del pod["spec"]["securityContext"]["runAsNonRoot"]
    assert "violates PodSecurity" in api.apply([pod], "--dry-run=server").stderr


def test_every_overlay_has_a_profile():
    assert sorted(path.name for path in OVERLAYS.iterdir()) == NAMES


@each_overlay
def test_the_serve_config_is_the_profile_and_is_valid(name, tmp_path):
    text = spec_of(rendered(name))["serveConfigV2"]
    assert text == (PROFILES / f"{name}.yaml").read_text()
    (tmp_path / "config.yaml").write_text(text)
    http = load_config(tmp_path / "config.yaml")["http_options"]
    assert http["host"] == "0.0.0.0"
    for group in groups(spec_of(rendered(name))).values():
        [container] = group["template"]["spec"]["containers"]
        assert {"name": "serve", "containerPort": http["port"]} in container["ports"]


@each_overlay
def test_reading_without_kustomize_gives_the_same(name):
    spec = deepcopy(spec_of(rendered(name)))
    for group in groups(spec).values():
        [container] = group["template"]["spec"]["containers"]
        container["image"], tag = container["image"].split(":")
        assert tag == name.partition("-")[0]
    assert ray_service(name)["spec"] == spec


@each_overlay
def test_the_pods_are_sized_for_the_settings(name):
    spec = ray_service(name)["spec"]
    settings = Settings(**yaml.safe_load(spec["serveConfigV2"])["applications"][0]["args"])
    replicas = groups(spec)["replica"]
    [container] = replicas["template"]["spec"]["containers"]
    gpus_per_pod = int(container["resources"]["limits"].get("nvidia.com/gpu", 0))
    pods = settings.world_size / gpus_per_pod if settings.device == "gpu" else 1
    fewest = settings.fewest_replicas
    most = math.ceil(settings.most_replicas * (1 + settings.surge_percent / 100))
    assert (replicas["minReplicas"], replicas["maxReplicas"]) == (fewest * pods, most * pods)

    env = {variable["name"]: variable.get("value") for variable in container["env"]}
    # Serve stops a replica `drain_s` before the node's deadline, with or without a replacement.
    deadline_s = float(env["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"])
    assert deadline_s - settings.drain_s >= 15 * 60
    assert replicas["template"]["spec"]["terminationGracePeriodSeconds"] > deadline_s

    compiler = settings.compiler
    offered = {name: float(count) for name, count in groups(spec)["compiler"]["resources"].items()}
    asked = {"CPU": compiler.num_cpus, **compiler.resources}
    assert offered == {name: 2 * count for name, count in asked.items()}  # room for its surge
    [container] = groups(spec)["compiler"]["template"]["spec"]["containers"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert limit > compiler.workers * compiler.memory_cap + compiler.memory_cache


def test_only_replica_pods_can_become_ready_for_clients():
    spec = ray_service("gpu")["spec"]
    gates = {name: "readinessGates" in g["template"]["spec"] for name, g in groups(spec).items()}
    assert gates == {"head": False, "replica": False, "compiler": True}
    assert spec["excludeHeadPodFromServeSvc"]


def test_the_ray_version_is_the_installed_one():
    import ray

    assert ray_service("cpu")["spec"]["rayClusterConfig"]["rayVersion"] == ray.__version__


def test_selectors_find_their_pods():
    documents = rendered("gpu")
    everything = {"head", "replica", "compiler"}
    [policy] = of_kind("NetworkPolicy", documents)
    assert selected(policy["spec"]["podSelector"], documents) == everything
    budgets = of_kind("PodDisruptionBudget", documents)
    assert [selected(b["spec"]["selector"], documents) for b in budgets] == [{"head"}, {"replica"}]

    [monitor] = of_kind("PodMonitor", documents)
    assert selected(monitor["spec"]["selector"], documents) == everything
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    for pod in pods_of(documents):
        assert pod["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "railbed"
        assert endpoint["port"] in [port["name"] for port in pod["spec"]["containers"][0]["ports"]]


def test_the_cpu_overlay_as_local_nodes():
    config, nodes = cpu_overlay()
    assert config["applications"][0]["args"]["device"] == "cpu"
    assert [(node["num_cpus"], node["resources"]) for node in nodes] == [
        (0, {}),
        (2, {"replica": 1}),
        (2, {"replica": 1}),
        (2, {"compiler": 2}),
    ]
