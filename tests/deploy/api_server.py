"""A real kube-apiserver and etcd on loopback. No controller or kubelet runs, so no pod starts."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bench.servers import free_port
from tests.deploy.kubernetes import tool
from tests.live import eventually


class ApiServer:
    def __init__(self, folder, port, token):
        # An empty kubeconfig, so that the user's own clusters are out of reach.
        (folder / "kubeconfig").touch()
        self._command = [
            tool("kubectl"),
            f"--kubeconfig={folder / 'kubeconfig'}",
            f"--cache-dir={folder / 'kubectl'}",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={folder / 'apiserver.crt'}",
            f"--token={token}",
        ]

    def kubectl(self, *words, stdin=None):
        command = [*self._command, *words]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)

    def apply(self, documents, *flags):
        stdin = "\n".join(map(json.dumps, documents))
        strictly = ["--server-side", "--validate=strict", "--warnings-as-errors"]
        return self.kubectl("apply", *strictly, *flags, "--filename=-", stdin=stdin)


@contextmanager
def running_api_server(folder):
    etcd, apiserver = tool("etcd"), tool("kube-apiserver")
    client_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    server = ApiServer(folder, port, token)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "signing.pem").write_bytes(_private_key())
    commands = {
        etcd: {
            "data-dir": folder / "etcd",
            "listen-client-urls": client_url,
            "advertise-client-urls": client_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        },
        apiserver: {
            "etcd-servers": client_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # it refuses a loopback address
            "secure-port": port,
            "cert-dir": folder,
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": folder / "signing.pem",
            "service-account-signing-key-file": folder / "signing.pem",
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount",  # a controller would make the account
        },
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        processes = []
        for program, flags in commands.items():
            words = [f"--{name}={value}" for name, value in flags.items()]
            process = subprocess.Popen([program, *words], stdout=log, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)

        def is_ready():
            assert all(p.poll() is None for p in processes), (folder / "log").read_text()[-3000:]
            return server.kubectl("get", "--raw=/readyz").returncode == 0

        eventually(is_ready, timeout_s=180)
        yield server


def _private_key():
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
