"""Callers share the engine's sequences, its cache and each step."""

import random

import pytest

from app.handoff import CALLER_ARGUMENT

STEP = 256


def send(engine, caller, length, max_tokens=1, *, low=False):
    tokens = [len(engine.requests) + 1] * length
    return engine.add(tokens, max_tokens=max_tokens, extra_args={CALLER_ARGUMENT: [caller, low]})


def preempted(engine):
    return [request.request_id for request in engine.requests if request.num_preemptions]


# The requests of one caller: how many, their prompts' and their answers' tokens.
LOADS = {
    "every slot": (8, 5, 60),
    "many prompts": (6, 200, 2),
    "one long prompt": (1, 1200, 2),
    "all the cache": (4, 390, 9),
}


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize("same_name", [False, True], ids=["another caller", "low priority"])
def test_a_light_caller_is_in_the_next_step(start_engine, load, same_name):
    engine, (count, length, answer) = (
        start_engine(blocks=104, slots=8, step_tokens=STEP),
        LOADS[load],
    )
    for _ in range(count):
        send(engine, "heavy", length, answer, low=same_name)
    for _ in range(7 if load == "all the cache" else 1):
        engine.step()
    light = send(engine, "heavy" if same_name else "light", 60)
    step = engine.step()
    assert step[light] == 60 and sum(step.values()) < 60 + STEP / 2 + 8
    assert bool(preempted(engine)) == (load in ("every slot", "all the cache"))
    engine.run()
    assert [request.num_output_tokens for request in engine.requests] == [answer] * count + [1]


def test_a_caller_who_is_alone_gets_whole_steps(start_engine):
    engine = start_engine(blocks=104, step_tokens=STEP)
    long = send(engine, "a", 1000)
    assert engine.step() == {long: STEP}
    send(engine, "b", 5)
    assert engine.step()[long] == STEP / 4
    engine.step()
    assert engine.step() == {long: STEP}


def test_cached_prompts_cost_a_caller_only_their_new_tokens(start_engine):
    engine = start_engine(blocks=200, step_tokens=STEP)
    ours = {"extra_args": {CALLER_ARGUMENT: ["a", False]}}
    engine.hit([7] * 192, **ours)
    send(engine, "b", 5, 20)
    options = [engine.add([7] * 192 + [option], **ours) for option in range(10)]
    assert set(options) <= engine.step().keys()


def test_two_heavy_callers_do_not_preempt_each_other_for_ever(start_engine):
    engine = start_engine(blocks=200, slots=8, step_tokens=STEP)
    for caller in "ab":
        for _ in range(8):
            send(engine, caller, 5, 30)
        steps = [engine.step() for _ in range(5)]
    assert sum(int(name) >= 8 for name in steps[-1]) == 3
    engine.run()
    assert sum(request.num_preemptions for request in engine.requests) == 3


def test_a_callers_only_request_is_never_preempted_for_another(start_engine):
    engine = start_engine(blocks=40, slots=8, step_tokens=1024)
    send(engine, "a", 560, 20, low=True)
    engine.step()
    late = send(engine, "b", 200)
    assert late not in engine.step()
    engine.run()
    assert not preempted(engine)


def test_every_request_ends_with_its_own_tokens_whoever_sends_what(start_engine):
    engine, rng = start_engine(blocks=40, slots=5, step_tokens=128), random.Random(0)
    for _ in range(150):
        length, low = rng.choice([3, 40, 40, 300]), rng.random() < 0.2
        send(engine, rng.choice("aaabc"), length, rng.randint(1, 12), low=low)
        for _ in range(rng.randrange(5)):
            engine.step()
    engine.run()
    assert len(preempted(engine)) > 10
    assert all(request.num_output_tokens == request.max_tokens for request in engine.requests)
