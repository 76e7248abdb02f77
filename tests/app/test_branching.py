"""Hits inside a block, on the real scheduler and cache manager.

In the place of keys and values, each slot of the cache holds all on which they would depend.
"""

import random

import msgspec
import pytest
import torch
from vllm.engine.arg_utils import EngineArgs
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from app.engine.core.jumping import AsyncJumpingScheduler, JumpingScheduler
from app.handoff import CORE_SETUP_VARIABLE, SCORING_ARGUMENT, CoreSetup, shared
from app.prefixes import as_tree

BLOCK = 16
PROMPT = list(range(100, 140))


class Engine:
    def __init__(self, scheduler, is_async):
        self.scheduler, self.is_async = scheduler, is_async
        self.slots, self.hits, self.requests = {}, {}, []
        self.copies = 0

    def add(self, tokens, salt=None, adapter=None, image=None, max_tokens=1, **params):
        media = image and [
            MultiModalFeatureSpec(
                data=None, modality="image", identifier=image, mm_position=PlaceholderRange(20, 4)
            )
        ]
        request = Request(
            str(len(self.requests)),
            list(tokens),
            SamplingParams(max_tokens=max_tokens, **params),
            None,
            mm_features=media,
            cache_salt=salt,
            lora_request=adapter and LoRARequest(adapter, 1, adapter),
            block_hasher=get_request_block_hasher(BLOCK, sha256),
        )
        request.identity = salt, adapter, image
        self.requests.append(request)
        self.scheduler.add_request(request)
        return request.request_id

    def hit(self, tokens, **fields):
        request_id = self.add(tokens, **fields)
        self.run()
        return self.hits[request_id]

    def run(self):
        in_flight = []
        for _ in range(2000):
            if not self.scheduler.has_unfinished_requests() and not in_flight:
                return
            step = self.scheduler.schedule()
            if step.total_num_scheduled_tokens:
                in_flight.append((step, self._execute(step)))
            if len(in_flight) > (self.is_async and bool(step.total_num_scheduled_tokens)):
                self.scheduler.update_from_output(*in_flight.pop(0))
        pytest.fail("A request waits for ever.")

    def _execute(self, step):
        """As a worker does it: copy blocks, write the step's tokens, and read all before them."""
        for source, target in step.kv_cache_block_copies or ():
            self.copies += 1
            self.slots |= {(target, at): self.slots.get((source, at)) for at in range(BLOCK)}
        read, sampled = [], []
        for request_id, count in step.num_scheduled_tokens.items():
            request = self.scheduler.requests[request_id]
            (blocks,) = self.scheduler.kv_cache_manager.get_block_ids(request_id)
            end = request.num_computed_tokens
            self.hits.setdefault(request_id, end - count)
            held = [((blocks[at // BLOCK], at % BLOCK), kv_of(request, at)) for at in range(end)]
            self.slots |= held[-count:]
            read += held
            sampled.append([] if request.is_prefill_chunk else [0])
        assert all(self.slots.get(slot) == kv for slot, kv in read)
        ids = list(step.num_scheduled_tokens)
        return ModelRunnerOutput(ids, {id_: at for at, id_ in enumerate(ids)}, sampled)


def kv_of(request, position):
    salt, adapter, image = request.identity
    tokens = [*request.prompt_token_ids, *[0] * request.max_tokens][: position + 1]
    return salt, adapter, image if position >= 20 else None, tokens


@pytest.fixture(scope="module")
def config():
    init_none_hash(sha256)
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return EngineArgs(model, max_model_len=128, enable_prefix_caching=True).create_engine_config()


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def start(request, config, vocabulary, monkeypatch):
    def start(blocks=64, step_cost=10):
        config.scheduler_config.async_scheduling = request.param
        config.cache_config.block_size, config.cache_config.num_gpu_blocks = BLOCK, blocks
        spec = FullAttentionSpec(block_size=BLOCK, num_kv_heads=1, head_size=1, dtype=torch.float32)
        with shared(msgspec.msgpack.encode(CoreSetup(vocabulary, 1 << 24, 20, step_cost))) as path:
            monkeypatch.setenv(CORE_SETUP_VARIABLE, path)
            scheduler = (AsyncJumpingScheduler if request.param else JumpingScheduler)(
                vllm_config=config,
                kv_cache_config=KVCacheConfig(blocks, [], [KVCacheGroupSpec(["layer"], spec)]),
                structured_output_manager=StructuredOutputManager(config),
                block_size=BLOCK,
            )
        scheduler.max_num_scheduled_tokens = 50
        # A model of text has no encoder, so the images count only in the cache.
        monkeypatch.setattr(Request, "has_encoder_inputs", False)
        return Engine(scheduler, request.param)

    return start


def test_a_prompt_is_shared_to_its_last_token(start):
    engine = start()
    assert engine.hit(PROMPT) == 0
    for length in (3, 16, 21, 39, 40):
        assert engine.hit([*PROMPT[:length], length, 7]) == length
    assert engine.hit(PROMPT) == 39  # The last token gives the logits.
    assert engine.hit([*PROMPT[:21], 21, 8, 9]) == 22


@pytest.mark.parametrize(("field", "apart_from"), [("salt", 0), ("adapter", 0), ("image", BLOCK)])
def test_callers_adapters_and_images_share_nothing(start, field, apart_from):
    engine = start()
    hits = [engine.hit(PROMPT[:30], **{field: name}) for name in ("a", "b", None, "a")]
    assert hits == [0, apart_from, apart_from, 29]


def test_tokens_whose_logprobs_are_asked_for_are_computed(start):
    engine = start()
    engine.hit(PROMPT)
    assert engine.hit(PROMPT, extra_args={SCORING_ARGUMENT: 3}) == 36
    assert engine.hit(PROMPT, prompt_logprobs=0) == 0


def test_a_few_tokens_are_not_worth_a_copy_where_tokens_are_cheap(start):
    engine = start(step_cost=200)
    engine.hit(PROMPT)
    assert [engine.hit([*PROMPT[:length], 7]) for length in (20, 28)] == [16, 28]
    assert engine.hit([*PROMPT[:20], 8], extra_args={SCORING_ARGUMENT: 0}) == 20


def test_a_reset_cache_shares_nothing(start):
    engine = start()
    engine.hit(PROMPT[:9])
    assert engine.scheduler.reset_prefix_cache()
    assert engine.hit(PROMPT[:9]) == 0


def test_a_request_that_fills_the_cache_still_runs(start):
    engine = start(blocks=9)
    engine.hit(range(100, 220))
    assert engine.hit(range(100, 222)) == 7 * BLOCK


def test_each_request_reads_its_own_tokens_under_eviction_and_preemption(start):
    engine, rng = start(blocks=14), random.Random(0)
    for _ in range(60):
        for _ in range(rng.randint(1, 6)):
            tokens = PROMPT[: rng.randrange(40)] + rng.choices([0, 1], k=rng.randint(1, 20))
            engine.add(tokens, salt=rng.choice(["a", "b"]), max_tokens=rng.randint(1, 30))
        engine.run()
    assert engine.copies > 50 and any(request.num_preemptions for request in engine.requests)


def test_options_branch_from_the_first_that_has_their_beginning():
    options = [[1, 2, 4], [5], [1, 2], [1, 3], [1, 2, 3], [1, 2]]
    assert as_tree(options) == [
        ((1, 2), 0, None),
        ((1, 2, 3), 2, 0),
        ((1, 2, 4), 2, 0),
        ((1, 3), 1, 0),
        ((5,), 0, None),
    ]
