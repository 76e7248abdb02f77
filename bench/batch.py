"""Measures `railbed batch`, as ratios within one run.

python -m bench.batch memory
python -m bench.batch busy http://127.0.0.1:8000
"""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import typer

from railbed.bench.workloads import Body, chat, requests_for
from railbed.options import DEFAULT_URL

RAILBED = [sys.executable, "-c", "from railbed.cli import main; main()"]
# Read Linux's high-water mark, since a child's `ru_maxrss` starts from its parent's size.
_PRINT_PEAK = (
    "import atexit, re; atexit.register(lambda: print("
    r"re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1]));"
)

cli = typer.Typer(help=__doc__, add_completion=False)


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.reply(b'{"data": [{"id": "echo"}]}')

    def do_POST(self) -> None:
        self.reply(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, body: bytes, status: int = 200) -> None:
        self.wfile.write(
            b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)
        )


class _EchoServer(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(handler: type[Echo]) -> Iterator[str]:
    with _EchoServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _write_requests(path: Path, bodies: Iterable[Body]) -> None:
    with path.open("w") as file:
        for number, body in enumerate(bodies):
            entry = {"custom_id": f"doc-{number:07}", "url": "/v1/chat/completions", "body": body}
            print(json.dumps(entry), file=file)


def _run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def peak_mib(*arguments: object) -> float:
    """Run `railbed` with these arguments, and return its peak memory."""
    return int(_run(*RAILBED[:-1], _PRINT_PEAK + RAILBED[-1], *arguments).split()[-1]) / 1024


@cli.command()
def memory() -> None:
    """Measure the peak memory of a run and a rerun, against a server that echoes each body."""
    for lines, body_bytes in ((10_000, 2_000), (10_000, 20_000), (100_000, 2_000)):
        with serving(Echo) as url, tempfile.TemporaryDirectory() as folder:
            requests, answers = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
            _write_requests(requests, [chat("x" * body_bytes)] * lines)
            first, again = (peak_mib("batch", requests, answers, "--url", url) for _ in range(2))
            print(
                f"{lines:,} lines, {requests.stat().st_size / 2**20:.0f} MiB: "
                f"{first:.1f} MiB, and {again:.1f} MiB when run again",
                flush=True,
            )


@cli.command()
def busy(
    url: str = typer.Argument(DEFAULT_URL),
    workload: str = "classification",
    requests: int = 64,
    concurrency: int = 8,
    rounds: int = 5,
) -> None:
    """Compare the throughput of `railbed batch` and `railbed bench` on the same requests."""
    with tempfile.TemporaryDirectory() as folder:
        source, answers, results = (Path(folder, name) for name in ("in", "out", "results"))
        _write_requests(source, requests_for(workload, requests, seed=0))
        at_once = ("--concurrency", concurrency)

        def bench_rate() -> float:
            _run(*RAILBED, "bench", url, "--workload", source, "--json", results, *at_once)
            return float(json.loads(results.read_text())["results"][0]["summary"]["answers_per_s"])

        def batch_rate() -> float:
            answers.unlink(missing_ok=True)
            summary = _run(*RAILBED, "batch", source, answers, "--url", url, *at_once)
            return float(summary.split()[-3].replace(",", ""))

        bench_rate()  # Fill the grammar and prefix caches for both.
        ratios = []
        for number in range(rounds):
            order = (batch_rate, bench_rate) if number % 2 else (bench_rate, batch_rate)
            rates = {measure: measure() for measure in order}
            ratios.append(rates[batch_rate] / rates[bench_rate])
            print(f"batch {rates[batch_rate]:.2f}/s, bench {rates[bench_rate]:.2f}/s", flush=True)
    print(f"ratio: median {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    cli()
