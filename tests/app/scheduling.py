"""The real scheduler and cache manager, with no model.

In the place of keys and values, each slot of the cache holds all on which they would depend.
"""

import msgspec
import pytest
import torch
from vllm.engine.arg_utils import EngineArgs
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from app.engine.core.jumping import AsyncJumpingScheduler, JumpingScheduler
from app.handoff import CORE_SETUP_VARIABLE, CoreSetup, shared

BLOCK = 16


class Engine:
    def __init__(self, scheduler, is_async):
        self.scheduler, self.is_async = scheduler, is_async
        self.slots, self.hits, self.requests = {}, {}, []
        self.copies, self._in_flight = 0, []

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
        for _ in range(2000):
            if not self.scheduler.has_unfinished_requests() and not self._in_flight:
                return
            self.step()
        pytest.fail("A request waits for ever.")

    def step(self):
        """Return how many tokens each request got."""
        step = self.scheduler.schedule()
        if step.total_num_scheduled_tokens:
            self._in_flight.append((step, self._execute(step)))
        if len(self._in_flight) > (self.is_async and bool(step.total_num_scheduled_tokens)):
            self.scheduler.update_from_output(*self._in_flight.pop(0))
        return step.num_scheduled_tokens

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
def scheduler_config():
    init_none_hash(sha256)
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return EngineArgs(model, max_model_len=128, enable_prefix_caching=True).create_engine_config()


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def start_engine(request, scheduler_config, vocabulary, monkeypatch):
    # The later release has moved these, and runs other tests of this folder.
    from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec

    def start(blocks=64, step_cost=10, slots=16, step_tokens=50):
        config = scheduler_config
        config.model_config.max_model_len = (blocks - 1) * BLOCK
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
        scheduler.max_num_scheduled_tokens, scheduler.max_num_active_reqs = step_tokens, slots
        # A model of text has no encoder, so the images count only in the cache.
        monkeypatch.setattr(Request, "has_encoder_inputs", False)
        return Engine(scheduler, request.param)

    return start
