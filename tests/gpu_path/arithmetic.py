"""After drafts and jumps, a model computes what a fresh prefill of the same tokens does.

Each row below turns on a cell of `app/engine/start/speedup.py`. The engines run in this process,
so `test_arithmetic.py` starts one for each release.
"""

import os
from random import Random
from typing import NamedTuple

import pytest
from PIL import Image

from app.engine.seam.releases import installed_release
from app.settings import ReplicaSettings
from tests import tiny_models
from tests.gpu_path.engine import Ask, Engine


class Row(NamedTuple):
    model: str
    speculation: str = ""
    is_async: bool = True
    old_runner: bool = False
    stages: int = 1


ROWS = {
    "0.36.0": [
        Row("llama", "drafts"),
        Row("llama", "eagle"),
        Row("llama", "eagle3"),
        Row("qwen"),
        Row("qwen", stages=2),
        Row("qwen", "drafts"),
        Row("qwen", "mtp"),
        Row("qwen", "mtp", is_async=False),
        Row("granite"),
    ],
    "0.32.0": [
        Row("llama", "drafts", is_async=False, old_runner=True),
        Row("qwen", is_async=False, old_runner=True),
        Row("granite", is_async=False, old_runner=True),
    ],
}[installed_release().version]
SMALL_ENGINE = {
    "enforce_eager": True,
    "max_model_len": 640,
    "max_num_seqs": 8,
    "max_num_batched_tokens": 512,
    "block_size": 32,
    "kv_cache_memory_bytes": 64 << 20,
    "enable_prefix_caching": True,
}
FINE_HITS = {"prefix_match_unit": 16, "enable_mamba_shared_prefix_checkpoint": True}
# The CPU's gated delta kernels need bfloat16, whose rounding depends on how tokens are grouped.
TOLERANCE = {"float32": 1e-4, "bfloat16": 0.12}
# Heads draft "!", so their drafts are accepted at [!a] and rejected at [ab].
RUN = "the quick brown foxes"
PATTERN = f"open[ab]{RUN}[ab][!a]{RUN}[ab][!a][ab]{RUN}[ab][ab]"
random = Random(0)


def text(length):
    return "".join(random.choices("abcdefghijklmnop ", k=length))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in {row.model for row in ROWS}:
        getattr(tiny_models, name)(folder / name)
    return folder


@pytest.fixture(scope="module", params=ROWS, ids=lambda row: "-".join(map(str, row)))
def row(request):
    return request.param


@pytest.fixture(scope="module")
def engine(row, models):
    options = SMALL_ENGINE | {"dtype": "float32", "async_scheduling": row.is_async}
    executor = "mp" if row.stages > 1 else "uni"
    options |= {"pipeline_parallel_size": row.stages, "distributed_executor_backend": executor}
    if row.model == "qwen":
        options |= {"dtype": "bfloat16", "limit_mm_per_prompt": {"video": 0}}
        options |= {"skip_mm_profiling": True} | ({} if row.old_runner else FINE_HITS)
    if row.speculation not in ("", "drafts"):
        head = {"model": str(models / "llama" / row.speculation)} if row.model == "llama" else {}
        options["speculative_config"] = {"method": row.speculation, "num_speculative_tokens": 2}
        options["speculative_config"] |= head
    os.environ["VLLM_USE_V2_MODEL_RUNNER"] = "0" if row.old_runner else "1"
    drafts = row.speculation == "drafts"
    engine = Engine(ReplicaSettings(model=str(models / row.model), drafts=drafts, engine=options))
    engine.tolerance, engine.block = TOLERANCE[options["dtype"]], engine.scheduler.block_size
    assert (engine.speedup.jumps, engine.speedup.drafts) == (
        not (drafts and row.old_runner),
        drafts,
    )
    yield engine
    engine.stop()


@pytest.fixture(scope="module")
def answers(engine):
    """Blocks end in the prompt, at its end, in the opening, and in jumps and drafts."""
    lengths = [engine.block + offset for offset in (-29, -27, -15, -6, -2, 0, 1)]
    return engine.run([Ask(text(length), PATTERN, salt="shared") for length in lengths])


def test_what_follows_is_what_a_fresh_prefill_gives(engine, answers):
    jumped = sum(answer.report.jumped_tokens for answer in answers)
    assert (jumped > len(RUN) * len(answers)) == engine.speedup.jumps
    assert all(answer.report.forward_passes < len(answer.text) / 3 for answer in answers)
    assert max(engine.error_of(answers)) < engine.tolerance


def test_the_comparison_notices_one_dropped_token(engine, answers):
    assert min(engine.error_of(answers[:2], lambda t: t[:-12] + t[-11:])) > 2 * engine.tolerance


def test_later_requests_find_the_right_state_in_the_prefix_cache(engine, answers):
    followers = [Ask(a.ask.text + a.text + text(3), salt="shared", max_tokens=1) for a in answers]
    siblings = [Ask(a.ask.text + text(3), salt="shared", max_tokens=1) for a in answers]
    later = engine.run(followers), engine.run(siblings)
    # The older release keeps no state from inside an answer.
    shares = [new.cached_tokens / len(a.ask.text) for new, a in zip(later[0], answers, strict=True)]
    assert max(shares) > (0 if installed_release().has_old_runner else 1)
    assert max(engine.error_of(later[0] + later[1])) < engine.tolerance


@pytest.mark.parametrize("rest", ["", "[ab]"], ids=["ending", "jump"])
def test_a_jump_after_the_first_token_leaves_the_prompts_state_cached(engine, row, rest):
    if row != Row("qwen", "mtp"):
        pytest.skip("only dropped drafts can reach back to a state inside the prompt")
    prompts = [text(engine.block + 16 + past) for past in (1, 2, 3)]
    engine.run([Ask(prompt, f"[ab]{RUN}{rest}", salt="short") for prompt in prompts])
    later = engine.run([Ask(prompt + text(3), salt="short", max_tokens=1) for prompt in prompts])
    assert any(answer.cached_tokens == engine.block + 16 for answer in later)
    assert max(engine.error_of(later)) < engine.tolerance


@pytest.mark.parametrize("jumped", [4, 4 + len(RUN)], ids=["in the opening", "in a jump"])
def test_a_preempted_request_goes_on_right(engine, jumped):
    scheduler, preempted = engine.scheduler, []

    def preempt_once():
        if not preempted and any(r.num_output_tokens >= jumped for r in scheduler.running):
            preempted.append(scheduler.running.pop())
            scheduler._preempt_request(preempted[0], 0)

    (answer,) = engine.run([Ask(text(engine.block + 9), PATTERN)], preempt_once)
    assert preempted and answer.text.count(RUN) == 3
    assert max(engine.error_of([answer])) < engine.tolerance


def test_a_caller_that_gives_way_to_another_goes_on_right(engine, monkeypatch):
    scheduler, steps = engine.scheduler, []
    monkeypatch.setattr(scheduler, "max_num_active_reqs", 2)
    heavy = [Ask(text(9), PATTERN, caller="heavy") for _ in range(2)]
    light = Ask(text(300), f"[ab]{RUN}[ab]", caller="light")

    def note():
        steps.append({(r.num_prompt_tokens, r.num_preemptions) for r in scheduler.running})

    answers = engine.run([*heavy, light], note, late=1)
    assert {(9, 0), (300, 0)} in steps and any((9, 1) in step for step in steps)
    assert max(engine.error_of(answers)) < engine.tolerance


def test_a_request_with_an_image_jumps_too(engine, row):
    if row.model != "qwen":
        pytest.skip("the model has no vision tower")
    image = Image.frombytes("RGB", (96, 64), random.randbytes(96 * 64 * 3))
    asks = [Ask(text(9) + tiny_models.IMAGE + text(after), PATTERN, image) for after in (0, 5)]
    answers = engine.run(asks)
    assert all(answer.report.jumped_tokens >= len(RUN) for answer in answers)
    assert max(engine.error_of(answers)) < engine.tolerance


def test_a_jump_after_an_accepted_draft_would_read_the_wrong_state(engine, row, monkeypatch):
    if row != Row("qwen", "mtp", is_async=False):
        pytest.skip("only recurrent state with no step in flight is left at a draft's position")
    ask = Ask(text(3), f"[ab][!a][!a]{RUN}[ab]")
    guarded = engine.run([ask])
    monkeypatch.setattr(engine.scheduler, "_state_survives_resending", lambda *_: True)
    unguarded = engine.run([ask])
    good, bad = engine.error_of(guarded + unguarded)
    assert good < engine.tolerance < bad / 2


@pytest.mark.parametrize(("plain", "sits_out"), [(1, False), (5, True)])
def test_one_request_that_drafts_does_not_stall_many_others(
    engine, row, monkeypatch, plain, sits_out
):
    if row.speculation != "drafts" or not row.is_async:
        pytest.skip("only our drafts wait for the step in flight")
    schedule, steps = engine.scheduler.schedule, []
    monkeypatch.setattr(
        engine.scheduler, "schedule", lambda *args: steps.append(schedule(*args)) or steps[-1]
    )
    asks = [Ask(text(3), "([ab]xyz){3}[ab][ab]"), *[Ask(text(3), max_tokens=14)] * plain]
    answers = engine.run(asks)
    first = next(iter(steps[0].num_scheduled_tokens))
    in_step = "".join("x" if first in s.num_scheduled_tokens else " " for s in steps)
    assert (" " in in_step.strip()) == sits_out
    assert answers[0].report.drafted_tokens >= 3
    assert max(engine.error_of(answers)) < engine.tolerance
