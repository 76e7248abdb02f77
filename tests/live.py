"""A running server, as tests talk to it."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import anthropic
import httpx
import openai
import psutil

from bench.processes import titled
from bench.servers import free_port, start_railbed
from tests.models import pinned

API_KEY = "test-key-7c1f"


class Server:
    def __init__(self, url, metrics_url, api_key=None, process=None):
        self.url, self.metrics_url, self.api_key, self.process = url, metrics_url, api_key, process
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=url, headers=self.headers, timeout=180)
        options = {"api_key": api_key or "unused", "max_retries": 0, "timeout": 180}
        self.openai = openai.OpenAI(base_url=f"{url}/v1", **options)
        self.anthropic = anthropic.Anthropic(base_url=url, **options)
        self.model = self.http.get("/v1/models").json()["data"][0]["id"]

    def chat_body(self, prompt="Answer.", **fields):
        messages = [{"role": "user", "content": prompt}]
        return {"messages": messages, "temperature": 0, "max_tokens": 48, **fields}

    def chat(self, prompt="Answer.", **fields):
        return self.http.post("/v1/chat/completions", json=self.chat_body(prompt, **fields))

    def answer(self, prompt="Answer.", **fields):
        """The text of an answer that must end normally."""
        response = self.chat(prompt, **fields)
        assert response.status_code == 200, response.text
        choice = response.json()["choices"][0]
        assert choice["finish_reason"] == "stop", choice
        return choice["message"]["content"]

    def compile(self, **constraint):
        return self.http.post("/v1/grammars", json=constraint)

    def run_example(self, name, *args):
        """What it prints."""
        script = Path(__file__).parents[1] / "examples" / f"{name}.py"
        env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.api_key or "unused"}
        command = [sys.executable, script, *args]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def metrics(self):
        return httpx.get(f"{self.metrics_url}/metrics", timeout=30).text

    def metric(self, name, *labels):
        lines = re.findall(rf"^ray_{name}(?:_total)?(\{{.*\}}) (\S+)$", self.metrics(), re.M)
        return sum(float(value) for found, value in lines if all(map(found.count, labels)))

    def log_line(self, response):
        """The one line that the server logs for it."""
        start = json.dumps({"request_id": response.headers["x-request-id"]})[:-1]
        pattern = re.escape(start) + ".*"
        (line,) = eventually(lambda: re.findall(pattern, self.process.log.read_text()))
        return json.loads(line)

    def processes(self, title):
        return titled(self.process.descendants(), title)

    def vllm_processes(self, name):
        """All must be alive. They are found in the log, since vLLM's titles can be missing."""
        pids = re.findall(rf"\({name} pid=(\d+)\)", self.process.log.read_text())
        processes = [psutil.Process(int(pid)) for pid in set(pids)]
        assert not any(map(is_gone, processes))
        return processes


@contextmanager
def running(config, folder, command=None, env=None):
    port = free_port()
    env = {"RAILBED_API_KEYS": f"other-key, {API_KEY}", **(env or {})}
    process = start_railbed(pinned(config), folder, port, env, command)
    try:
        process.wait_until_ready()
        yield Server(process.url, f"http://127.0.0.1:{port}", API_KEY, process)
    finally:
        process.stop()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition, timeout_s=60):
    """The condition's first true value. The timeout only keeps a failing test from hanging."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.2)
    return value


def events(response):
    """The JSON events of a server-sent stream."""
    return [json.loads(line[6:]) for line in response.text.splitlines() if line[:7] == "data: {"]


def error_of(response, status, code):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error["code"] == code, error
    return error


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def new_schema():
    return record(**{f"k{uuid4().hex[:6]}": {"type": "boolean"}})
