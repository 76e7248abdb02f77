"""vLLM's own verification of drafts, on the CPU kernels, keeps the model's distribution."""

import sys
from types import SimpleNamespace

import pytest
import torch
from vllm.platforms import current_platform
from vllm.triton_utils import dispatcher
from vllm.v1.sample import rejection_sampler

from app.engine.worker.kernels import correct_cpu_kernels

ROWS = 40_000
LOGITS = torch.tensor([float("-inf"), 2.0, 1.0, 0.5, 0.0])
DRAFT = 2


class OnlyVllmsModules:
    """Registering scans every module, and fails on some that other tests load and no worker has."""

    @property
    def modules(self):
        return {name: each for name, each in sys.modules.items() if name.startswith("vllm")}


@pytest.fixture(scope="module", autouse=True)
def kernels():
    current_platform.import_kernels()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatcher, "sys", OnlyVllmsModules())
        current_platform.register_triton_kernel_overrides()
        correct_cpu_kernels()


def first_tokens(temperature, top_k):
    """Every other row is greedy, as in a mixed batch."""
    torch.manual_seed(0)
    sampling = SimpleNamespace(
        all_greedy=False,
        all_random=False,
        temperature=torch.tensor([temperature, 0.0]).repeat(ROWS // 2),
        top_k=torch.full((ROWS,), top_k, dtype=torch.int32),
        top_p=None,
        generators={},
    )
    ends = torch.arange(1, ROWS + 1, dtype=torch.int32)
    logits = rejection_sampler.apply_sampling_constraints(LOGITS.repeat(ROWS, 1), ends, sampling)
    drafts, bonus = (torch.full(shape, DRAFT, dtype=torch.int32) for shape in [(ROWS,), (ROWS, 1)])
    tokens = rejection_sampler.rejection_sample(
        drafts, [1] * ROWS, 1, ends, None, logits, bonus, sampling
    )
    return tokens[::2, 0], tokens[1::2, 0]


@pytest.mark.parametrize(("temperature", "top_k"), [(0.6, 5), (1.0, 5), (1.7, 5), (1.0, 3)])
def test_a_drafted_position_is_sampled_as_any_other(temperature, top_k):
    sampled, greedy = first_tokens(temperature, top_k)
    kept = LOGITS.masked_fill(LOGITS.topk(top_k).values[-1] > LOGITS, float("-inf"))
    shares = torch.bincount(sampled, minlength=len(LOGITS)) / len(sampled)
    assert shares.tolist() == pytest.approx((kept / temperature).softmax(0).tolist(), abs=0.012)
    assert greedy.unique().tolist() == [1]
