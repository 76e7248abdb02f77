"""Batches in files and on a server, and a server that fails on cue, which a real one cannot."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from typer.testing import CliRunner

from bench.batch import RAILBED
from railbed.cli import cli
from tests.live import eventually

HANG_UP = object()


def line(custom_id, url="/v1/completions", **body):
    entry = {"custom_id": custom_id, "method": "POST", "url": url}
    return json.dumps(entry | {"body": body or {"prompt": custom_id}}, ensure_ascii=False)


def start_batch(server, route, *lines):
    file = server.openai.files.create(file=("in.jsonl", "\n".join(lines).encode()), purpose="batch")
    asked = {"input_file_id": file.id, "endpoint": route, "completion_window": "24h"}
    return server.openai.batches.create(**asked)


def finished_batch(server, batch):
    """Return the batch as it ends, and the entries of its output and its errors."""
    eventually(lambda: server.openai.batches.retrieve(batch.id).status == "completed", 180)
    batch = server.openai.batches.retrieve(batch.id)
    file_ids = filter(None, [batch.output_file_id, batch.error_file_id])
    texts = (server.openai.files.content(each).text for each in file_ids)
    return batch, [json.loads(each) for text in texts for each in text.splitlines()]


class Job:
    def __init__(self, folder, url, *options):
        self.requests, self.answers = folder / "in.jsonl", folder / "out.jsonl"
        self.options = ["--url", url, *options]

    def write(self, *lines):
        self.requests.write_text("".join(f"{each}\n" for each in lines))

    def arguments(self, *options):
        return ["batch", str(self.requests), str(self.answers), *self.options, *options]

    def run(self, *options, **env):
        return CliRunner().invoke(cli, self.arguments(*options), env=env, catch_exceptions=False)

    @contextmanager
    def started(self, *options):
        command = [*RAILBED, *self.arguments(*options)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def count(self):
        return self.answers.read_bytes().count(b"\n") if self.answers.exists() else 0

    def entries(self):
        return [json.loads(each) for each in self.answers.read_text().splitlines()]

    def ids(self):
        return sorted(entry["custom_id"] for entry in self.entries())


class Stub(ThreadingHTTPServer):
    """Echoes each body, once the replies in `script[prompt]` are used up."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.posts, self.key = {}, [], None
        self.release = threading.Event()

    def prompts(self):
        return [body.get("prompt") for _, _, body in self.posts]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self._reply(401, {"error": {"message": "Send a valid API key."}})
        else:
            self._reply(200, {"data": [{"id": "first"}, {"id": "second"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, self.headers, body))
        if body.get("hold"):
            self.server.release.wait()
        replies = self.server.script.get(body.get("prompt"))
        if (reply := replies.pop(0) if replies else (200, body)) is not HANG_UP:
            self._reply(*reply)

    def _reply(self, status, body, headers=()):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"X-Request-Id": "r1", **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Stub() as stub:
        threading.Thread(target=stub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield stub
        finally:
            stub.release.set()
            stub.shutdown()
