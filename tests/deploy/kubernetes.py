"""Reading the manifests in k8s/, with kustomize and without."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PROFILES = ROOT / "deploy" / "profiles"
OVERLAYS = ROOT / "k8s" / "overlays"
COMPONENTS = ROOT / "k8s" / "components"
NAMES = sorted(path.stem for path in PROFILES.glob("*.yaml"))
"""Each profile has an overlay of the same name."""


def cpu_overlay():
    """The Serve config, and `Cluster.add_node` arguments for each pod, the head first.

    The config listens on every interface of every node, so on one machine set its
    `http_options.host` and `proxy_location`.
    """
    spec = ray_service("cpu")["spec"]
    return yaml.safe_load(spec["serveConfigV2"]), [node for _, node in ray_nodes(spec)]


def ray_service(name):
    """An overlay's RayService, but for its namespace and image tag. Needs no kustomize."""
    service = _without_anchors(read(ROOT / "k8s" / "base" / "rayservice.yaml"))
    for operation in read(OVERLAYS / name / "pods.yaml"):
        _apply(operation, service)
    service["spec"]["serveConfigV2"] = (PROFILES / f"{name}.yaml").read_text()
    return service


def ray_nodes(spec, most_per_group=2):
    """(group, `Cluster.add_node` arguments) for each pod, as Ray's autoscaler reads the spec."""
    from ray.autoscaler._private.kuberay import autoscaling_config

    cluster = {"metadata": {"name": "railbed", "namespace": "railbed"}}
    config = autoscaling_config._derive_autoscaling_config_from_ray_cr(
        {**cluster, "spec": spec["rayClusterConfig"]}
    )
    nodes = []
    for group, kind in config["available_node_types"].items():
        custom = dict(kind["resources"])
        custom.pop("memory")
        counts = {"num_cpus": custom.pop("CPU"), "num_gpus": custom.pop("GPU", 0)}
        pods = 1 if group == config["head_node_type"] else min(kind["max_workers"], most_per_group)
        nodes += [(group, {**counts, "resources": dict(custom)}) for _ in range(pods)]
    return nodes


def groups(spec):
    cluster = spec["rayClusterConfig"]
    workers = {group["groupName"]: group for group in cluster["workerGroupSpecs"]}
    return {"head": cluster["headGroupSpec"], **workers}


def alert_rules():
    """In the form of a Prometheus rule file."""
    return read(COMPONENTS / "monitoring" / "alerts.yaml")["spec"]


def dashboard_queries():
    dashboard = json.loads((COMPONENTS / "monitoring" / "dashboard.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def render(folder):
    return list(yaml.safe_load_all(run(tool("kubectl"), "kustomize", folder)))


def read(path):
    return yaml.safe_load(path.read_text())


def tool(name):
    folders = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
    return shutil.which(name, path=folders) or pytest.skip(f"no {name}: run .ci/install-tools")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _without_anchors(document):
    return json.loads(json.dumps(document))


def _apply(operation, document):
    """As much of JSON Patch as the overlays use."""
    assert operation["op"] in ("add", "replace")
    *parents, last = operation["path"].split("/")[1:]
    for step in parents:
        document = document[int(step) if isinstance(document, list) else step]
    if last == "-":
        document.append(operation["value"])
    else:
        document[last] = operation["value"]
