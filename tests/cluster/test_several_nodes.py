"""The Kubernetes CPU overlay's Serve config, on one raylet for each of its pods.

The tests are one story, in order: two models, two replicas, one of them lost, and two redeploys.
"""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import httpx
import psutil
import pytest
import ray
from ray import serve
from ray.cluster_utils import Cluster
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

from bench.processes import engine_cores
from bench.routing import Traffic
from bench.servers import free_port
from deploy.store import open_store
from tests.browser import watching_the_engine_die
from tests.cluster.lora import write_adapter
from tests.deploy.kubernetes import cpu_overlay
from tests.live import Server, error_of, events, eventually, is_gone, new_schema
from tests.models import pinned
from tests.test_batch_support import finished_batch, line, start_batch

START_S = 300
SLOTS = 4
NO_SYSTEM_ROLE = "{% for m in messages if m.role != 'system' %}Q: {{ m.content }}\n{% endfor %}A:"
LONG = {"guided_regex": r"\d{2000}", "max_tokens": 2000, "stream": True}


class Deployment:
    def __init__(self, config, port):
        self.config, self.url = config, f"http://127.0.0.1:{port}"
        self.args = config["applications"][0]["args"]

    def apply(self):
        _get_global_client().deploy_apps(ServeDeploySchema.model_validate(pinned(self.config)))

    def details(self, application="railbed"):
        return _get_global_client().get_serve_details()["applications"].get(application, {})

    def replicas(self, name="replica", application="railbed", state="RUNNING"):
        deployments = self.details(application).get("deployments", {})
        return [r for r in deployments.get(name, {}).get("replicas", []) if r["state"] == state]

    def settled_replicas(self):
        """Return the ids of all replicas and compilers, or nothing while a deploy is under way."""
        details = self.details()
        found = [r for each in details["deployments"].values() for r in each["replicas"]]
        states = {details["status"], *(replica["state"] for replica in found)}
        return {replica["replica_id"] for replica in found} if states == {"RUNNING"} else set()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nodes"), free_port()
    config, nodes = cpu_overlay()
    config["http_options"] = {"host": "127.0.0.1", "port": port}
    config["proxy_location"] = "HeadOnly"
    deployment = Deployment(config, port)
    args = deployment.args
    args["replicas"] |= {"target_requests": 2, "upscale_delay_s": 0}
    args["compiler"]["cache_dir"] = str(folder / "cache")
    args["store"] = str(folder / "store")
    args["engine"] |= {
        "max_model_len": 4096,
        "enable_prompt_tokens_details": True,
        "enable_lora": True,
        "lora_modules": [f"noise={write_adapter(folder / 'lora')}"],
    }
    args["limits"] = {"running_requests": SLOTS}
    args |= {"engine_timeout_s": 20, "env": {"OMP_NUM_THREADS": 1, "VLLM_CPU_KVCACHE_SPACE": 1}}
    other = {
        "model": "distilbert/distilgpt2",
        "device": "cpu",
        "num_cpus": 0,
        "compiler": args["compiler"] | {"num_cpus": 0, "resources": {}},
    }
    other |= {
        "engine": {"dtype": "float32", "enforce_eager": True, "chat_template": NO_SYSTEM_ROLE},
        "answers": {"show_schema": True},
        "env": {"VLLM_CPU_KVCACHE_SPACE": 1},
    }
    config["applications"].append(
        {
            "name": "other",
            "route_prefix": "/other",
            "import_path": "deploy.builder:build",
            "args": other,
        }
    )

    before = set(psutil.Process().children(recursive=True))
    raylets = Cluster()
    try:
        for node in nodes:
            raylets.add_node(**node, object_store_memory=100 << 20, include_dashboard=False)
        ray.init(address=raylets.address, namespace="serve")
        serve.start(proxy_location="HeadOnly", http_options=config["http_options"])
        deployment.apply()
        eventually(
            lambda: deployment.replicas() and deployment.replicas(application="other"), START_S
        )
        deployment.server = Server(deployment.url, None)
        yield deployment
    finally:
        started = set(psutil.Process().children(recursive=True)) - before
        ray.shutdown()
        raylets.shutdown()
        for process in started:
            with suppress(psutil.Error):
                process.kill()


def engine_of(replica):
    (core,) = engine_cores(psutil.Process(replica["pid"]))
    return core


def test_the_compiler_has_a_node_of_its_own(cluster):
    (compiler,), (replica,) = cluster.replicas("compiler"), cluster.replicas()
    resources = {node["NodeID"]: node["Resources"] for node in ray.nodes()}
    assert "compiler" in resources[compiler["node_id"]]
    assert "compiler" not in resources[replica["node_id"]]
    assert json.loads(cluster.server.answer(structured_outputs={"json": new_schema()}))


def test_a_lora_adapter_answers_under_a_grammar(cluster):
    answers = [
        cluster.server.answer(model=m, guided_regex="[a-z ]{12}")
        for m in ("noise", cluster.server.model)
    ]
    assert len(answers[0]) == 12 and answers[0] != answers[1]


def test_two_models_never_get_each_others_artifacts(cluster):
    schema, other = new_schema(), Server(f"{cluster.url}/other", None)
    first, second = (server.compile(json=schema).json() for server in (cluster.server, other))
    assert first["id"] != second["id"] and second["cache"] == "miss"
    reply = other.http.post(
        "/v1/completions", json={"prompt": "a", "guided_json": schema, "max_tokens": 30}
    )
    assert list(json.loads(reply.json()["choices"][0]["text"])) == schema["required"]


def test_a_servers_own_default_shows_the_schema_under_a_template_with_no_system_role(cluster):
    other, schema = Server(f"{cluster.url}/other", None), new_schema()
    reply = other.chat("Fill in.", guided_json=schema, return_token_ids=True).json()
    prompt = other.http.post("/detokenize", json={"tokens": reply["prompt_token_ids"]}).json()
    assert prompt["prompt"].endswith(f"{json.dumps(schema)}\n\nFill in.\nA:")


def test_a_cluster_has_no_store_until_one_is_named(cluster):
    other, asked = Server(f"{cluster.url}/other", None), {"input": "a", "max_output_tokens": 1}
    error_of(other.http.get("/v1/files"), 400, "no_store")
    assert other.http.post("/v1/responses", json=asked).json()["store"] is False
    error_of(other.http.post("/v1/responses", json=asked | {"store": True}), 400, "no_store")


async def test_a_folder_that_is_not_the_other_replicas_is_refused(cluster, tmp_path):
    await open_store(str(folder := tmp_path / "store"))
    folder.rename(tmp_path / "on another node")
    with pytest.raises(ValueError, match="Mount the same volume"):
        await open_store(str(folder))


def test_a_dead_engine_fails_its_requests_and_health_and_is_replaced(cluster):
    (replica,), other = cluster.replicas(application="other"), Server(f"{cluster.url}/other", None)
    body = {"prompt": "a", "guided_regex": r"\d{900}", "max_tokens": 900, "stream": True}
    try:
        with watching_the_engine_die(other):
            with other.http.stream("POST", "/v1/completions", json=body) as stream:
                engine_of(replica).kill()
                assert last_events([stream])[0]["error"]["code"] == "engine_unavailable"
            assert httpx.get(f"{other.url}/health").status_code == 503
            error_of(other.http.post("/v1/completions", json=body), 503, "engine_unavailable")
        eventually(lambda: cluster.replicas(application="other", state="STARTING"))
    finally:
        del cluster.config["applications"][1]  # its memory is needed for a second replica
        cluster.apply()


def test_load_scales_one_replica_to_two(cluster):
    server, scaled = cluster.server, threading.Event()

    def hold_a_request():
        with server.http.stream("POST", "/v1/chat/completions", json=server.chat_body(**LONG)):
            scaled.wait(START_S)

    with ThreadPoolExecutor(4) as pool:
        holders = [pool.submit(hold_a_request) for _ in range(4)]
        try:
            eventually(lambda: cluster.replicas(state="STARTING"), 120)
        finally:
            scaled.set()
        assert [holder.result() for holder in holders] == [None] * 4
    eventually(lambda: len(cluster.replicas()) == 2, START_S)
    assert len({replica["node_id"] for replica in cluster.replicas()}) == 2


def test_two_replicas_compile_a_schema_once(cluster):
    schema, tiers = new_schema(), []

    def both_replicas_have_it():
        body = cluster.server.chat_body(structured_outputs={"json": schema})
        session = {"x-session-id": uuid4().hex}
        response = cluster.server.http.post("/v1/chat/completions", json=body, headers=session)
        assert (
            list(json.loads(response.json()["choices"][0]["message"]["content"]))
            == schema["required"]
        )
        tiers.append(response.headers["x-grammar-cache"])
        return "actor" in tiers

    eventually(both_replicas_have_it, 120)
    assert tiers.count("miss") == 1


@pytest.mark.parametrize("errand", [Traffic.converse, Traffic.follow_up])
def test_a_conversation_keeps_its_prefix_cache_with_no_header(cluster, errand):
    for seed in range(4):
        turns = errand(Traffic(cluster.server.http), seed)
        # All of the turn before, but for its last block.
        assert all(cached > before - 32 for (_, before), (cached, _) in pairwise(turns))


def test_a_schema_meets_its_replica_until_that_one_is_busy(cluster):
    server, traffic = cluster.server, Traffic(cluster.server.http)
    hits = [cached for seed in range(6) for cached, _ in traffic.extract(seed, schemas=1)]
    assert hits[0] < 100 < min(hits[1:])
    body = server.chat_body(**LONG | {"guided_regex": r"\d{1998}"})
    with ExitStack() as stack:
        streams = [server.http.stream("POST", "/v1/chat/completions", json=body) for _ in range(3)]
        tiers = [stack.enter_context(stream).headers["x-grammar-cache"] for stream in streams]
    assert tiers == ["miss", "replica", "actor"]


def test_a_session_goes_to_another_replica_when_its_own_is_full(cluster):
    server, session = cluster.server, {"x-session-id": "crowded"}
    with ExitStack() as stack:

        def tier_of(body):
            stream = server.http.stream("POST", "/v1/chat/completions", json=body, headers=session)
            return stack.enter_context(stream).headers["x-grammar-cache"]

        body = server.chat_body(**LONG | {"guided_regex": r"\d{1999}"})
        tiers = [tier_of(body) for _ in range(SLOTS + 1)]
    assert tiers == ["miss", *["replica"] * (SLOTS - 1), "actor"]


def test_any_replica_continues_or_cancels_a_response(cluster):
    def post(path, session, **body):
        reply = cluster.server.http.post(path, json=body, headers={"x-session-id": str(session)})
        return reply.raise_for_status().json()

    # Each session has one of the two replicas as its home, so 16 of them reach both.
    turn = {"id": None, "usage": {"input_tokens": 0}}
    for session in range(16):
        before, asked = turn, {"input": "a", "max_output_tokens": 1}
        turn = post("/v1/responses", session, previous_response_id=before["id"], **asked)
        assert turn["usage"]["input_tokens"] > before["usage"]["input_tokens"]
    for session in range(1, 4):
        running = post("/v1/responses", 0, input="a", background=True, guided_regex=r"\d{2000}")
        assert post(f"/v1/responses/{running['id']}/cancel", session)["status"] == "cancelled"


def streams_on_both_replicas(cluster, stack, fields):
    """Requests spill over from a busy replica, so a few streams reach both."""
    server = cluster.server
    body = server.chat_body(**fields)
    return [
        stack.enter_context(server.http.stream("POST", "/v1/chat/completions", json=body))
        for _ in range(4)
    ]


def last_events(streams):
    for stream in streams:
        stream.read()
    return [events(stream)[-1] for stream in streams]


def runs_batch(replica, batch):
    logs = Path(ray._private.worker._global_node.get_logs_dir_path())
    return f"runs {batch.id}" in (logs / replica["log_file_path"].lstrip("/")).read_text()


def test_a_hung_engine_fails_its_requests_and_is_replaced_while_the_other_serves(cluster):
    def respond(text, earlier=None):
        asked = {"input": text, "previous_response_id": earlier, "max_output_tokens": 1}
        return cluster.server.http.post("/v1/responses", json=asked).raise_for_status().json()

    conversations = [respond(f"Number {number}.") for number in range(8)]
    ids = [f"{number:02}" for number in range(24)]
    lines = (line(each, prompt="a", guided_regex=r"\d{8}") for each in ids)
    batch = start_batch(cluster.server, "/v1/completions", *lines)
    eventually(lambda: any(runs_batch(each, batch) for each in cluster.replicas()))
    survivor, victim = sorted(cluster.replicas(), key=lambda each: runs_batch(each, batch))
    processes = psutil.Process(victim["pid"]).children(recursive=True)
    with ExitStack() as stack:
        streams = streams_on_both_replicas(cluster, stack, {**LONG, "guided_regex": r"\d{40}"})
        engine_of(victim).send_signal(signal.SIGSTOP)
        ends = last_events(streams)
    assert {end["error"]["code"] for end in ends if "error" in end} == {"engine_unavailable"}
    assert any("error" not in end for end in ends)
    eventually(lambda: [r["pid"] for r in cluster.replicas()] == [survivor["pid"]])
    assert eventually(lambda: cluster.server.chat(guided_choice=["a"]).status_code == 200)
    for first in conversations:
        second = respond("Go on.", first["id"])
        assert second["usage"]["input_tokens"] > first["usage"]["input_tokens"] + 5
    with ExitStack() as stack:
        # These would keep every slot for longer than the client waits.
        body = cluster.server.chat_body(max_tokens=4000, ignore_eos=True, stream=True, n=SLOTS)
        low, http = {"x-priority": "low"}, cluster.server.http
        wide = stack.enter_context(
            http.stream("POST", "/v1/chat/completions", json=body, headers=low)
        )
        chunks = wide.iter_lines()
        next(chunks)
        assert cluster.server.answer(guided_choice=["a"]) == "a"
    eventually(lambda: all(map(is_gone, processes)))
    eventually(lambda: len(cluster.replicas()) == 2, START_S)
    batch, entries = finished_batch(cluster.server, batch)
    assert sorted(each["custom_id"] for each in entries) == ids and not batch.error_file_id


def test_a_redeploy_with_fewer_replicas_drains(cluster):
    with ExitStack() as stack:
        streams = streams_on_both_replicas(cluster, stack, {**LONG, "guided_regex": r"\d{80}"})
        override = {"name": "replica", "autoscaling_config": {"min_replicas": 1, "max_replicas": 1}}
        cluster.config["applications"][0]["deployments"] = [override]
        cluster.apply()
        eventually(lambda: cluster.replicas(state="STOPPING"))
        assert [end["choices"][0]["finish_reason"] for end in last_events(streams)] == ["stop"] * 4


def test_changed_settings_fail_no_request(cluster):
    server, statuses = cluster.server, []
    before = eventually(cluster.settled_replicas, START_S)

    def is_replaced():
        """Each request needs the compiler too. One that had to wait for a start would time out."""
        body = server.chat_body(guided_choice=[uuid4().hex[:4]])
        statuses.append(server.http.post("/v1/chat/completions", json=body, timeout=25).status_code)
        now = cluster.settled_replicas()
        return now and not now & before

    cluster.args["limits"]["samples"] = 1
    cluster.apply()
    eventually(is_replaced, START_S)
    assert set(statuses) == {200} and len(statuses) > 3
    error_of(server.compile(choice=["a"], samples=["a", "a"]), 400, "invalid_request")
