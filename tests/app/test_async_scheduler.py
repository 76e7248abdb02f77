"""Our scheduler on vLLM's async one, which a CPU engine never uses.

The scheduler and the grammars are real. In the model's place, tokens are drawn from the masks.
"""

import json
import random

import jsonschema
import msgspec
import numpy as np
import pytest
import torch
from vllm.engine.arg_utils import EngineArgs
from vllm.sampling_params import SamplingParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.engine import FinishReason
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from app.engine.client.sampling import for_engine
from app.engine.start.speedup import scheduler_for
from app.handoff import CORE_SETUP_VARIABLE, CoreSetup, Handle, Report, shared
from app.settings import ReplicaSettings
from tests.live import record

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = record(
    level={"enum": ["low", "high"]}, count={"type": "integer", "minimum": 0, "maximum": 999}
)
BLOCK = 16


@pytest.fixture(scope="module")
def config():
    config = EngineArgs(
        MODEL, max_model_len=256, enable_prefix_caching=False
    ).create_engine_config()
    config.scheduler_config.async_scheduling = True
    config.cache_config.block_size, config.cache_config.num_gpu_blocks = BLOCK, 64
    settings = ReplicaSettings(model=MODEL, drafts=False, jump_forward=False)
    config.scheduler_config.scheduler_cls = scheduler_for(settings, config)
    return config


@pytest.fixture
def generate(config, vocabulary, monkeypatch):
    def generate(artifact, count, mask_ms=20):
        spec = FullAttentionSpec(block_size=BLOCK, num_kv_heads=1, head_size=1, dtype=torch.float32)
        kv_cache = KVCacheConfig(64, [], [KVCacheGroupSpec(["layer"], spec)])
        manager = StructuredOutputManager(config)
        with shared(msgspec.msgpack.encode(CoreSetup(vocabulary, 1 << 24, mask_ms, 10))) as path:
            monkeypatch.setenv(CORE_SETUP_VARIABLE, path)
            scheduler = config.scheduler_config.get_scheduler_cls()(
                vllm_config=config,
                kv_cache_config=kv_cache,
                structured_output_manager=manager,
                block_size=BLOCK,
            )
        assert isinstance(scheduler, AsyncScheduler)
        with shared(artifact.encode()) as path:
            for number in range(count):
                params = SamplingParams(max_tokens=64)
                params = for_engine(params, Handle(artifact.key, path, False), SamplingParams, None)
                params.update_from_generation_config({}, vocabulary.stop_tokens[0])
                request = Request(str(number), [1, 100, 101], params, None)
                manager.grammar_init(request)
                scheduler.add_request(request)
            return run(scheduler)

    return generate


def run(scheduler):
    """As the engine core does it: schedule a step before the last one's tokens are known."""
    rng, outputs, in_flight = random.Random(0), {}, None
    while scheduler.has_unfinished_requests():
        step = scheduler.schedule()
        for batch in scheduler.update_from_output(*in_flight).values() if in_flight else ():
            for output in batch.outputs:
                outputs.setdefault(output.request_id, []).append(output)
        masks = scheduler.get_grammar_bitmask(step)
        rows = (
            dict(zip(masks.structured_output_request_ids, masks.grammar_bitmask, strict=True))
            if masks
            else {}
        )
        ids = list(step.num_scheduled_tokens)
        sampled = [[rng.choice(allowed(rows[i])) if i in rows else 0] for i in ids]
        indices = {request_id: index for index, request_id in enumerate(ids)}
        in_flight = (
            step,
            ModelRunnerOutput(req_ids=ids, req_id_to_index=indices, sampled_token_ids=sampled),
        )
    return list(outputs.values())


def allowed(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def test_every_answer_is_valid(generate, artifact_of, vocabulary):
    texts = set()
    for outputs in generate(artifact_of(json=SCHEMA), 8):
        assert outputs[-1].finish_reason == FinishReason.STOP
        assert msgspec.json.decode(outputs[-1].stop_reason, type=Report).grammar_ended
        tokens = [token for output in outputs for token in output.new_token_ids]
        texts.add(text := b"".join(vocabulary.tokens[token] for token in tokens[:-1]))
        jsonschema.validate(json.loads(text), SCHEMA)
    assert len(texts) > 4


def test_a_sequence_over_its_mask_budget_ends_with_the_reason(generate, artifact_of):
    (outputs,) = generate(artifact_of(json=SCHEMA), 1, mask_ms=1e-9)
    assert outputs[-1].finish_reason == FinishReason.ERROR
    fault = msgspec.json.decode(outputs[-1].stop_reason, type=Report).fault
    assert fault.code == "constraint_too_complex" and "mask budget" in fault.message
