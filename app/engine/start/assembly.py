"""Starting vLLM's engine, and putting our client of it together."""

import logging
import os
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import msgspec
from vllm.config import VllmConfig
from vllm.usage.usage_lib import UsageContext
from vllm.utils.ompmultiprocessing import OMPProcessManager
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.metrics.ray_wrappers import RayPrometheusStatLogger

from app.callers.admission import Admission
from app.engine.client.failures import ENGINE_STOPPED
from app.engine.client.generator import Generator
from app.engine.client.handover import Handover
from app.engine.client.markup import Markup
from app.engine.client.prefill import EarlyPrefills
from app.engine.client.sampling import for_engine, params_class
from app.engine.client.scoring import Scorer
from app.engine.client.steering.choices import Steerer
from app.engine.client.steering.runs import OverrulingInbox
from app.engine.client.submitter import Submitter
from app.engine.client.turns import TurnTaker
from app.engine.prompts.tokenizing import tokenize_in_lanes
from app.engine.start.config import IN_PROCESS_EXECUTOR
from app.engine.start.speedup import choose_speedup
from app.errors import EngineUnavailable
from app.handoff import CORE_SETUP_VARIABLE, CoreSetup, shared
from app.metrics import ReplicaMetrics
from app.settings import ReplicaSettings
from grammar_cache.engines.encoder import Encoder
from grammar_cache.service.checker import Checker
from grammar_cache.service.client import GrammarClient

logger = logging.getLogger("railbed")


class Engine(NamedTuple):
    llm: AsyncLLM
    generator: Generator
    scorer: Scorer
    slots: int

    def require_running(self) -> None:
        """vLLM's routes would answer 500, which tells a client not to retry."""
        if self.llm.errored:
            raise EngineUnavailable(ENGINE_STOPPED)


def start_engine(
    settings: ReplicaSettings,
    args: Namespace,
    config: VllmConfig,
    markup: Markup,
    grammars: GrammarClient,
    checker: Checker,
    admission: Admission,
    metrics: ReplicaMetrics,
) -> Engine:
    """Block until the model is loaded."""
    speedup, vocabulary = choose_speedup(settings, config), grammars.vocabulary
    for line in (f"Forced text gets {speedup.description}.", *markup.describe()):
        logger.info(line)
    cache_bytes, mask_ms = int(settings.replica_cache), settings.limits.mask_ms_per_token
    setup = CoreSetup(vocabulary, cache_bytes, mask_ms, settings.step_cost_tokens, speedup.jumps)
    llm = _start_llm(args, config, setup)
    tokenize_in_lanes(llm.renderer, settings.limits.prompt_size)
    config = llm.vllm_config  # The core has filled in what it chose, such as the size of a block.
    turns, encoder = TurnTaker(llm), Encoder.by_longest(vocabulary)
    scorer = Scorer(turns, config)
    engine_class = params_class(config, has_our_drafts=speedup.drafts)
    params_for = partial(for_engine, engine_class=engine_class, tokenizer=markup.tokenizer)
    generator = Generator(
        markup,
        EarlyPrefills(turns, config),
        Handover(grammars, admission, metrics, encoder, markup.family),
        Steerer(vocabulary, encoder, checker, scorer, OverrulingInbox(llm.output_processor)),
        Submitter(turns, params_for, grammars, metrics),
    )
    llm.generate = generator.generate
    return Engine(llm, generator, scorer, turns.slots.size)


def _start_llm(args: Namespace, config: VllmConfig, setup: CoreSetup) -> AsyncLLM:
    with shared(msgspec.msgpack.encode(setup)) as path, _threads_bound(config):
        os.environ[CORE_SETUP_VARIABLE] = path
        return AsyncLLM.from_vllm_config(
            config,
            usage_context=UsageContext.OPENAI_API_SERVER,
            stat_loggers=[RayPrometheusStatLogger],
            enable_log_requests=args.enable_log_requests,
            disable_log_stats=args.disable_log_stats,
        )


def _threads_bound(config: VllmConfig) -> AbstractContextManager[object]:
    if config.parallel_config.distributed_executor_backend != IN_PROCESS_EXECUTOR:
        return nullcontext()
    return OMPProcessManager(config).configure_omp_envs(rank=0, local_rank=0)
