"""The times here are made up from known prices, with noise and outliers."""

from random import Random

import msgspec
import pytest

from app.engine.core.costs import StepCosts

CPU = {"step": 0.12, "token": 0.007, "sequence": 0.003, "uneven": 0}
GPU = {"step": 0.01, "token": 0.00005, "sequence": 0.00002, "uneven": 0.004}


def measured(machine, override=None, batches=(1, 2, 4, 8, 16, 32, 64)):
    costs, random = StepCosts(override), Random(0)
    for _ in range(2000):
        sequences = random.choice(batches)
        tokens = sequences + random.choice([0, 0, 0, 3, 10, 100, 1000])
        seconds = machine["step"] + machine["token"] * tokens + machine["sequence"] * sequences
        seconds += machine["uneven"] * (tokens > sequences)
        seconds *= random.uniform(0.95, 1.05) * (30 if random.random() < 0.03 else 1)
        costs.record(seconds, tokens, sequences)
    return costs


@pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])
def test_the_prices_are_found(machine):
    prices = measured(machine).prices
    assert prices.step == pytest.approx(machine["step"] / machine["token"], rel=0.15)
    assert prices.uneven == pytest.approx(machine["uneven"] / machine["token"], rel=0.2, abs=1)
    assert msgspec.json.encode(prices)  # one of them travels in each report


def test_one_request_at_a_time_is_enough_to_find_a_steps_price():
    assert measured(CPU, batches=[1]).prices.step == pytest.approx(0.123 / 0.007, rel=0.15)


def test_steps_of_one_shape_change_nothing():
    costs = StepCosts(None)
    for _ in range(100):
        costs.record(0.1, 1, 1)
    assert costs.prices == StepCosts(None).prices


def test_timings_that_make_a_step_look_free_are_not_believed():
    assert measured(CPU | {"step": 0, "sequence": 0.1}).prices == StepCosts(None).prices


def test_the_setting_overrides_the_measurement():
    assert measured(GPU, override=7).prices.step == 7


def test_drafts_get_choosier_as_the_batch_grows():
    costs = measured(CPU)
    assert costs.step_share(1) > 10 and costs.step_share(64) < 0.25


def test_a_lone_jump_pays_in_a_small_batch_and_not_in_a_large_one():
    assert measured(GPU).weigh_jump(3, batch_size=2)
    assert not measured(GPU).weigh_jump(3, batch_size=64)


def test_many_jumps_in_each_step_pay_in_a_large_batch():
    costs = measured(GPU)
    for _ in range(30):
        verdicts = [costs.weigh_jump(3, batch_size=64) for _ in range(15)]
        costs.record(0.019, 64 + 45, 64)
    assert all(verdicts)
