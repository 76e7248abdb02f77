import ipaddress
import os
from pathlib import Path

import httpx
import psutil
import pytest

from tests.live import error_of, eventually, new_schema

KEYED = [
    "POST /v1/chat/completions",
    "POST /v1/completions",
    "POST /v1/responses",
    "POST /v1/messages",
    "POST /v1/grammars",
    "POST /generate",
    "POST /tokenize",
    "POST /invocations",
    "GET /v1/models",
    "GET /version",
]


@pytest.mark.parametrize("route", KEYED)
def test_a_route_needs_the_key(own_server, route):
    method, path = route.split()
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"x-api-key": "é".encode()}):
        error_of(
            httpx.request(method, own_server.url + path, headers=headers), 401, "invalid_api_key"
        )


@pytest.mark.parametrize("path", ["/health", "/"])
def test_health_and_the_playground_need_none(own_server, path):
    assert httpx.get(own_server.url + path).status_code == 200


@pytest.mark.parametrize(
    "route",
    [
        "POST /invocations",
        "POST /v1/chat/completions/batch",
        "POST /v1/chat/completions/",
        "POST /scale_elastic_ep",
        "POST /v1/load_lora_adapter",
        "GET /metrics",
        "GET /docs",
        "GET /playground/__init__.py",
    ],
)
def test_other_routes_are_not_reachable(server, route):
    error_of(server.http.request(*route.split()), 404, "not_found")


def test_a_request_cannot_name_a_handle(server):
    key = server.compile(choice=["a"]).json()["id"]
    handle = f'{{"key":"{key}","path":"/dev/null","slow_to_load":false}}'
    error_of(server.chat(structured_outputs={"grammar": handle}), 400, "invalid_constraint")


def test_a_reference_is_never_fetched(server):
    response = server.compile(json={"$ref": f"{server.url}/health"})
    assert "$ref" in error_of(response, 400, "invalid_constraint")["message"]


def test_prompts_schemas_and_keys_stay_out_of_the_logs(own_server):
    server, secret = own_server, "confidential"
    server.chat(secret, structured_outputs={"json": {"type": secret}}, stream=True)
    server.chat(secret, structured_outputs={"choice": [secret]}, stop=["dent"])
    server.chat(secret, structured_outputs={"choice": [secret]}, temperature=secret)
    key = server.chat(secret, structured_outputs={"json": new_schema()}).headers["x-grammar-id"]
    log = eventually(lambda: key in (text := server.process.log.read_text()) and text)
    assert log.count(f"compile key={key} outcome=xgrammar ms=") == 1
    assert secret not in log and server.api_key not in log


def test_only_rays_replica_ports_face_the_network(own_server):
    def is_public(connection):
        address = ipaddress.ip_address(connection.laddr.ip)
        address = getattr(address, "ipv4_mapped", None) or address
        return connection.status == psutil.CONN_LISTEN and not address.is_loopback

    public = [
        " ".join(process.cmdline()).strip()
        for process in own_server.process.descendants()
        for connection in process.net_connections("tcp")
        if is_public(connection)
    ]
    # Ray hard-codes the address of one gRPC port in each Serve replica.
    assert all(title.startswith("ray::ServeReplica") for title in public), public
    assert len(public) <= 2


def test_rays_head_has_the_file_that_stops_its_metadata_probe(own_server):
    (dashboard,) = own_server.processes("dashboard/dashboard.py")
    environment = dashboard.environ()
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert (Path(environment["HOME"]) / "ray_bootstrap_config.yaml").exists()
    assert environment["HOME"] != os.environ["RAILBED_USER_HOME"]
