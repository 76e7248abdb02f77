"""Callers, on a server with a keys file and two slots."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from uuid import uuid4

import httpx
import pytest
from typer.testing import CliRunner

from railbed.cli import cli
from tests.live import Server, error_of, eventually

SLOW = {"guided_regex": r"\d{30}", "max_tokens": 31}


def new_caller(server, name, *options):
    made = CliRunner().invoke(cli, ["key", name, *options])
    with server.keys_file.open("a") as file:
        file.write(made.stdout)
    return Server(server.url, server.metrics_url, made.stderr.split()[-1], server.process)


class Sharing:
    @pytest.fixture(scope="class")
    def teams(self, shared):
        return new_caller(shared, "équipe"), new_caller(shared, "ads")

    def test_a_key_is_revoked_without_a_restart_and_not_by_a_broken_file(self, shared):
        before, guest = shared.keys_file.read_text(), new_caller(shared, "guest")
        shared.keys_file.write_text("- [")
        assert guest.http.get("/v1/models").status_code == 200
        eventually(lambda: "The last good file stays" in shared.process.log.read_text())
        shared.keys_file.write_text(before)
        error_of(guest.http.get("/v1/models"), 401, "invalid_api_key")

    def test_one_request_passes_another_callers_burst(self, teams):
        greedy, modest = teams
        modest.compile(choice=["a"])
        greedy.compile(regex=SLOW["guided_regex"])
        with ThreadPoolExecutor(24) as pool:
            burst = [pool.submit(greedy.chat, **SLOW) for _ in range(24)]
            refused = next(as_completed(burst)).result()
            assert "3 are yours" in error_of(refused, 429, "overloaded")["message"]
            single = modest.chat(guided_choice=["a"])
            assert single.status_code == 200
            # Two ran and one waited when it came, and it has ended before the one that waited.
            assert not all(future.done() for future in burst)

    def test_a_wide_request_gives_way_to_another_caller_and_its_log_says_so(self, shared, teams):
        greedy, modest = teams
        modest.compile(choice=["a"])
        body = greedy.chat_body(guided_regex=r"\d{60}", max_tokens=61, n=3, temperature=1)
        with greedy.http.stream(
            "POST", "/v1/chat/completions", json=body | {"stream": True}
        ) as wide:
            lines = wide.iter_lines()
            next(lines)
            single = modest.chat(guided_choice=["a"])
            chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        texts = Counter()
        for choice in (choice for chunk in chunks for choice in chunk["choices"]):
            texts[choice["index"]] += len(choice["delta"].get("content") or "")
        assert texts == {0: 60, 1: 60, 2: 60}
        light, heavy = shared.log_line(single), shared.log_line(wide)
        # The third choice waited for a whole answer, and the other caller did not.
        assert light["total_ms"] < heavy["queue_ms"] < heavy["total_ms"]
        eventually(lambda: shared.metric("vllm_num_preemptions") > 0)

    def test_decisions_stop_when_their_client_leaves(self, shared, teams):
        choices = [{"value": f"o{number}"} for number in range(255)]
        asked = [{"type": "choice", "instructions": f"{n}?", "choices": choices} for n in range(9)]
        body, name = {"input": "A.", "questions": asked}, {"x-request-id": uuid4().hex}
        with pytest.raises(httpx.ReadTimeout):
            teams[0].http.post("/v1/decisions", json=body, headers=name, timeout=2)
        line = shared.log_line(httpx.Response(200, headers=name))
        assert line["outcome"] == "disconnected" and line["queue_ms"] > 0
        assert shared.log_line(teams[0].chat(max_tokens=1))["status"] == 200
        eventually(lambda: shared.metric("vllm_num_requests_running") == 0)

    def test_a_callers_limit_makes_its_requests_take_turns(self, shared):
        limited = new_caller(shared, "limited", "--max-concurrent=1")
        limited.compile(regex=SLOW["guided_regex"])
        with ThreadPoolExecutor(2) as pool:
            replies = list(pool.map(lambda _: limited.chat(**SLOW), range(2)))
        first, second = sorted(map(shared.log_line, replies), key=lambda line: line["queue_ms"])
        assert second["first_token_ms"] > second["queue_ms"] > first["total_ms"] / 2

    def test_a_prefix_is_cached_for_its_own_caller_alone(self, teams):
        one, other = teams
        prompt = f"{uuid4()} " + "word " * 70
        lines = [each.log_line(each.chat(prompt, max_tokens=1)) for each in (one, other, one)]
        # Each caller's earlier requests have left the template's opening.
        assert [line["cached_tokens"] > 70 for line in lines] == [False, False, True]

    def test_a_stored_response_is_a_404_to_other_callers(self, shared, teams):
        owner, other = teams
        asked = {"input": "Hello.", "max_output_tokens": 2}
        stored = owner.http.post("/v1/responses", json=asked).json()
        path, follow_up = f"/v1/responses/{stored['id']}", {"previous_response_id": stored["id"]}
        for stranger in (other, shared):
            error_of(stranger.http.get(path), 404, "not_found")
            error_of(stranger.http.post(f"{path}/cancel"), 404, "not_found")
            error_of(stranger.http.post("/v1/responses", json=asked | follow_up), 404, "not_found")
            error_of(stranger.http.delete(path), 404, "not_found")
        overwrite = {"input": "Other.", "max_output_tokens": 1, "request_id": stored["id"]}
        assert other.http.post("/v1/responses", json=overwrite).status_code == 200
        assert owner.http.get(path).json()["output"] == stored["output"]
        assert owner.http.post("/v1/responses", json=asked | follow_up).status_code == 200

    def test_requests_tokens_and_errors_are_counted_by_caller(self, shared):
        counted, label = new_caller(shared, "compté"), 'caller="compt%C3%A9"'
        usage = counted.chat(guided_choice=["a b"]).json()["usage"]
        question = {"type": "predicate", "instructions": "Is it?"}
        decided = counted.http.post("/v1/decisions", json={"input": "A.", "questions": [question]})
        counted.chat(guided_regex="(")
        counted.chat(temperature=-1)
        eventually(lambda: shared.metric("railbed_requests", label) == 5)  # and /v1/models
        eventually(lambda: shared.metric("railbed_errors", label) == 2)
        usage["prompt_tokens"] += decided.json()["usage"]["input_tokens"]
        for kind in ("prompt", "completion"):
            count = shared.metric("railbed_tokens", label, f'kind="{kind}"')
            assert count == usage[f"{kind}_tokens"]
