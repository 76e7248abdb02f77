import asyncio
import json
import signal
import time
from email.utils import formatdate

import pytest

from app.bulk.answers import open_answers
from app.bulk.patience import seconds_until
from tests.live import eventually
from tests.test_batch_support import HANG_UP, Job, line, serving


def error(status, message="No.", **headers):
    return status, {"error": {"message": message}}, headers


@pytest.fixture
def stub():
    with serving() as running:
        yield running


@pytest.fixture
def job(stub, tmp_path):
    return Job(tmp_path, stub.url)


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each back-off, which is skipped."""
    asked, sleep = [], asyncio.sleep

    async def skip(seconds, *rest):
        if seconds:
            asked.append(seconds)
        await sleep(0, *rest)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return asked


def test_an_answer_has_openais_form_and_is_asked_once_at_low_priority(job, stub):
    job.write(line("a"))
    first, again = job.run(), job.run()
    assert first.exit_code == again.exit_code == 0
    assert again.stdout == "1 answered, 0 refused, 0 broken, 0 left.\n"
    (entry,) = job.entries()
    assert entry.pop("id").startswith("batch_req_")
    response = {"status_code": 200, "request_id": "r1", "body": {"prompt": "a"}}
    assert entry == {"custom_id": "a", "response": response, "error": None}
    ((path, headers, _),) = stub.posts
    assert (path, headers["X-Priority"]) == ("/v1/completions", "low")


@pytest.mark.parametrize(
    ("url", "body", "options", "sent"),
    [
        ("/generate", {"n": 1, "stream": True, "stream_options": {}}, [], {"n": 1}),
        ("/v1/responses", {"background": True}, [], {}),
        ("/v1/messages", {"n": 1}, [], {"n": 1, "model": "first"}),
        ("/v1/messages", {"model": "second"}, [], {"model": "second"}),
        ("/v1/decisions", {"model": "gpt"}, ["--model", "second"], {"model": "second"}),
    ],
)
def test_what_is_changed_in_a_body(job, stub, url, body, options, sent):
    job.write(line("a", url, **body))
    assert job.run(*options).exit_code == 0
    assert [(path, body) for path, _, body in stub.posts] == [(url, sent)]


def test_blank_lines_crlf_and_a_byte_order_mark_change_nothing(job):
    lines = [line("é\u2028"), line("b")]
    job.write(*lines)
    job.run("--concurrency", "1")
    plain = job.answers.read_bytes()
    job.answers.unlink()
    job.requests.write_bytes(f"\ufeff\r\n{lines[0]}\r\n \t\r\n\ufeff{lines[1]}".encode())
    assert job.run("--concurrency", "1").exit_code == 0
    assert job.answers.read_bytes() == plain and job.count() == 2


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        (b'{"custom_id": "x", ', "not JSON"),
        (b'{"custom_id": "caf\xe9"}', "byte 19 is not UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        (b"[]", "must be an object"),
        (line(7).encode(), "`custom_id` must be a string"),
        (line("x").replace("POST", "GET").encode(), "`method`"),
        (line("x", "/v1/embeddings").encode(), "`url` must be one of"),
        (line("x", ["/generate"]).encode(), "`url` must be one of"),
        (b'{"custom_id": "x", "url": "/generate", "body": "hi"}', "`body`"),
        (line("a", prompt="other").encode(), "line 1 has the `custom_id` 'a' already"),
    ],
)
def test_a_broken_line_costs_that_line(job, stub, broken, named):
    job.requests.write_bytes(b"\n".join([line("a").encode(), b"", broken, line("b").encode()]))
    for result in (job.run(), job.run()):
        assert result.exit_code == 1
        assert result.stderr.startswith("line 3: ") and named in result.stderr
        assert "2 answered, 0 refused, 1 broken, 0 left." in result.stdout
    assert job.ids() == sorted(stub.prompts()) == ["a", "b"]


def test_a_line_cannot_name_another_host(job):
    with serving() as other:
        job.write(line("a", f"{other.url}/generate"), line("b", f"{other.url[5:]}/generate"))
        assert "2 broken" in job.run().stdout
        assert other.posts == []


@pytest.mark.parametrize(
    ("content", "named"),
    [(line("a").encode("utf-16"), "looks like UTF-16"), (b"\n\n", "holds no request")],
)
def test_an_unusable_input_is_named(job, content, named):
    job.requests.write_bytes(content)
    result = job.run()
    assert result.exit_code == 1 and named in result.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--url", "127.0.0.1:8000"], "is not an address"),
        (["--url", "http://127.0.0.1:port"], "is not an address"),
        (["--api-key", "clé"], "must be ASCII"),
    ],
)
def test_an_unusable_option_is_named(job, options, named):
    job.write(line("a"))
    result = job.run(*options)
    assert result.exit_code == 1 and named in result.stderr


def test_an_output_cut_at_any_byte_keeps_its_whole_answers(job, tmp_path):
    job.write(line("a"), line("b"))
    job.run("--concurrency", "1")
    whole = job.answers.read_bytes()
    ends = {"a": whole.index(b"\n"), "b": len(whole) - 1}
    for size in range(len(whole) + 1):
        job.answers.write_bytes(whole[:size])
        with open_answers(job.answers, job.requests) as answers:
            recorded = list(answers.recover())
        assert recorded == job.ids() == [name for name, end in ends.items() if end <= size]
        assert job.count() == len(recorded)


@pytest.mark.parametrize("cut", [1, 2, 100])
def test_a_torn_last_line_is_mended(job, cut):
    job.write(line("a"), line("b"), line("c"))
    job.run("--concurrency", "1")
    whole = job.answers.read_bytes()
    job.answers.write_bytes(b"".join(whole.splitlines(keepends=True)[:2])[:-cut])
    assert job.run("--concurrency", "1").exit_code == 0
    assert job.answers.read_bytes() == whole


@pytest.mark.parametrize(
    "content", ["my notes", '{"id": 7', f"{line('a')}\n", '{"id": "batch_req_rb\n{"id": "batch_']
)
def test_a_file_that_is_not_an_output_is_left_alone(job, stub, content):
    job.write(line("a"))
    job.answers.write_text(content)
    result = job.run()
    assert result.exit_code == 1 and "is not a batch output" in result.stderr
    assert job.answers.read_text() == content and stub.posts == []


def test_the_input_is_not_an_output_under_any_name(job):
    job.write(line("a"))
    job.answers.symlink_to(job.requests)
    result = job.run()
    assert result.exit_code == 1 and "is the input" in result.stderr
    assert job.requests.read_text() == line("a") + "\n"


def test_openais_own_output_is_continued(job, stub):
    job.write(line("a"), line("b"))
    response = {"status_code": 200, "request_id": "", "body": {}}
    entry = {"id": "batch_req_12", "custom_id": "a", "response": response, "error": None}
    job.answers.write_text(json.dumps(entry))
    assert job.run().exit_code == 0
    assert job.ids() == ["a", "b"] and stub.prompts() == ["b"]


def test_an_answer_to_another_request_does_not_pass_for_this_one(job, stub):
    job.write(line("a", prompt="Monday"))
    job.run()
    job.write(line("a", prompt="Tuesday"))
    result = job.run()
    assert result.exit_code == 1 and "answers another request under 'a'" in result.stderr
    assert stub.prompts() == ["Monday"]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_is_continued_and_a_running_one_is_not(job, stub, sent, status):
    job.write(line("a"), line("b", prompt="b", hold=True), line("c"))
    # A suite that runs in the background ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with job.started("--concurrency", "2") as process:
        signal.signal(signal.SIGINT, before)
        eventually(lambda: job.count() == 2 and len(stub.posts) == 3)
        second = job.run()
        assert second.exit_code == 1 and "Another run is writing" in second.stderr
        process.send_signal(sent)
        assert process.wait() == status
        assert ("2 answered" in process.stdout.read()) == (sent == signal.SIGINT)
    stub.release.set()
    assert job.run().exit_code == 0
    assert job.ids() == ["a", "b", "c"] and sorted(stub.prompts()) == ["a", "b", "b", "c"]


def test_concurrency_is_how_many_are_sent_at_once(job, stub):
    job.write(*(line(name, prompt=name, hold=True) for name in "abcde"))
    with job.started("--concurrency", "3") as process:
        eventually(lambda: len(stub.posts) >= 3)
        assert sorted(stub.prompts()) == ["a", "b", "c"]
        stub.release.set()
        assert process.wait() == 0
    assert job.ids() == list("abcde")


@pytest.mark.parametrize("reply", [error(400), error(422), (413, "Too large")])
def test_a_refusal_is_recorded_once_and_fails_every_run(job, stub, reply):
    job.write(line("a"), line("b"))
    stub.script["a"] = [reply]
    for result in (job.run(), job.run()):
        assert result.exit_code == 1 and "line 1: 'a' was refused" in result.stderr
        assert "1 answered, 1 refused" in result.stdout
    statuses = {each["custom_id"]: each["response"]["status_code"] for each in job.entries()}
    assert statuses == {"a": reply[0], "b": 200} and len(stub.posts) == 2


def test_a_wrong_model_is_not_recorded_and_a_run_with_the_right_one_asks_again(job, stub):
    job.write(line("a", prompt="a", model="gpt-4o"), line("b"))
    stub.script["a"] = [error(404), error(400)]
    result = job.run()
    assert result.exit_code == 1 and "1 answered, 0 refused, 0 broken, 1 left." in result.stdout
    assert "no model 'gpt-4o'. Set --model to one of: first, second" in result.stderr
    result = job.run("--model", "frist")
    assert result.exit_code == 1 and "railbed: " in result.stderr and "'frist'" in result.stderr
    assert job.ids() == ["b"]
    assert job.run("--model", "first").exit_code == 0 and job.ids() == ["a", "b"]


@pytest.mark.parametrize("status", [402, 404, 405, 407, 421, 431])
def test_a_refusal_that_is_not_about_the_line_is_left_for_the_next_run(job, stub, status):
    job.write(line("a"), line("b"))
    stub.script["a"] = [error(status)]
    result = job.run()
    assert result.exit_code == 1 and f"'a' has no answer yet: {status} No." in result.stderr
    assert job.ids() == ["b"]
    assert job.run().exit_code == 0 and job.ids() == ["a", "b"]


def test_the_order_of_properties_is_part_of_a_request_and_no_other_order_is(job, stub):
    def schema(*names):
        return {"anyOf": [{"properties": {"order": {"properties": {name: {} for name in names}}}}]}

    job.write(line("a", prompt="a", schema=schema("why", "total")))
    job.run()
    job.write(line("a", schema=schema("why", "total"), prompt="a"))
    assert job.run().exit_code == 0
    job.write(line("a", prompt="a", schema=schema("total", "why")))
    result = job.run()
    assert result.exit_code == 1 and "answers another request under 'a'" in result.stderr
    assert len(stub.posts) == 1


def test_closed_and_overruled_answers_are_counted_in_every_run(job, stub):
    overruled = {"fields": {"/name": {"confidence": 1}, "/count": {"overruled": True}}}
    bodies = {
        "whole": {"choices": [{"railbed": {"repairs": 1, "fields": {"/a": {"confidence": 1}}}}]},
        "closed": {"choices": [{"finish_reason": "stop"}, {"railbed": {"closed_early": True}}]},
        "both": {"railbed": {"closed_early": True, **overruled}},
        "call": {"choices": [{"railbed": {"calls": [{"fields": {}}, overruled]}}]},
        "cut": {"text": ["", ""], "finish_reason": ["length"], "railbed": [{}, overruled]},
    }
    job.write(*map(line, bodies))
    stub.script = {name: [(200, body)] for name, body in bodies.items()}
    for result in (job.run(), job.run()):
        assert result.exit_code == 0 and "5 answered" in result.stdout
        assert "1 of the answers ran out" in result.stdout
        assert "2 of the answers were closed early" in result.stdout
        assert "3 of the answers have a value" in result.stdout


def test_a_wrong_key_records_nothing(job, stub):
    job.write(line("a"))
    stub.key = "right"
    result = job.run("--api-key", "wrong")
    assert result.exit_code == 1 and "refuses the key" in result.stderr
    assert job.count() == 0 and stub.posts == []
    assert job.run(RAILBED_API_KEY="right").exit_code == 0
    assert stub.posts[0][1]["Authorization"] == "Bearer right"


def test_a_key_that_is_revoked_stops_the_run(job, stub):
    job.write(line("a"), line("b"), line("c"))
    stub.script["b"] = [error(401)]
    result = job.run("--concurrency", "1")
    assert result.exit_code == 1 and "2 left" in result.stdout
    assert job.ids() == ["a"] and stub.prompts() == ["a", "b"]


def test_overload_and_a_restart_are_waited_out(job, stub, waits):
    job.write(line("a"))
    restart = [error(503), *[HANG_UP] * 5, (404, "Path not found"), (502, "Bad gateway")]
    stub.script["a"] = [error(429, **{"Retry-After": "90"}), *restart]
    assert job.run().exit_code == 0
    assert job.entries()[0]["response"]["status_code"] == 200
    assert len(waits) == 9 and waits[0] >= 90 and all(0.5 <= each <= 30 for each in waits[1:])


def test_retry_after_may_be_a_date():
    assert 3000 < seconds_until(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert seconds_until("soon") == seconds_until("") == 0


@pytest.mark.parametrize("reply", [error(429), error(503), HANG_UP])
def test_patience_ends_and_the_next_run_sends_the_rest(job, stub, reply):
    job.write(line("a"), line("b"), line("c"))
    stub.script["b"] = [reply]
    result = job.run("--concurrency", "1", "--patience", "0")
    assert result.exit_code == 1 and "gives no answer" in result.stderr and job.ids() == ["a"]
    assert job.run().exit_code == 0 and job.ids() == ["a", "b", "c"]


def test_a_server_that_is_down_is_named(tmp_path):
    with serving() as gone:
        job = Job(tmp_path, gone.url)
    job.write(line("a"))
    result = job.run("--patience", "0")
    assert result.exit_code == 1 and f"Cannot list the models of {gone.url}" in result.stderr
    assert job.count() == 0


@pytest.mark.parametrize("reply", [error(500), (408, "Timed out"), (200, "<html>")])
def test_a_line_that_keeps_failing_is_left_for_the_next_run(job, stub, waits, reply):
    job.write(line("a"), line("b"))
    stub.script["a"] = [reply] * 3
    result = job.run("--concurrency", "1")
    assert result.exit_code == 1 and "line 1: 'a' has no answer yet" in result.stderr
    assert job.ids() == ["b"] and stub.prompts() == ["a", "a", "a", "b"]
    assert job.run().exit_code == 0 and job.ids() == ["a", "b"]


def test_ids_and_messages_stay_text(job, stub):
    job.write(line("[red]\x1b[2J", prompt="a"))
    stub.script["a"] = [error(400, "[/bold]\x1b[2J\n")]
    assert r"'[red]\x1b[2J' was refused: 400 [/bold]\x1b[2J\n" in job.run().stderr
