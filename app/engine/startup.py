"""Starting vLLM's engine, and building its ASGI app around it."""

import logging
import os
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import SimpleNamespace

import msgspec
from fastapi import FastAPI
from vllm.config import VllmConfig
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.entrypoints.launchers.app import build_app
from vllm.logger import configure_logging_from_args
from vllm.reasoning import ReasoningParserManager
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.tool_parsers import ToolParserManager
from vllm.usage.usage_lib import UsageContext
from vllm.utils.mistral import is_mistral_tokenizer
from vllm.utils.ompmultiprocessing import OMPProcessManager
from vllm.v1.metrics.ray_wrappers import RayPrometheusStatLogger

from app.callers.admission import Admission
from app.engine.beams import beam_search
from app.engine.choosing import with_parsers_chosen
from app.engine.handoff import CORE_SETUP_VARIABLE, CoreSetup, shared
from app.engine.llm import ConstrainedLLM
from app.engine.markup import Markup
from app.engine.mistral import mistral_vocabulary
from app.engine.options import parse_options
from app.engine.parsing import with_our_reader
from app.engine.releases import installed_release
from app.engine.schema_prompt import show_schemas
from app.engine.speedup import choose_speedup, has_recurrent_state, scheduler_for, wants_our_drafts
from app.engine.tokenizing import RENDERER_THREADS, tokenize_in_lanes
from app.engine.validation import quicken_validation
from app.metrics import ReplicaMetrics
from app.settings import ReplicaSettings
from grammar_cache.service.checker import Checker
from grammar_cache.service.client import GrammarClient
from grammar_cache.vocabulary import Vocabulary

logger = logging.getLogger("railbed")

SUPPORTED_VLLM = installed_release().version
"""The supported release that is in use."""
# On a CPU, vLLM turns "uni" into a separate worker so that it can set OpenMP's variables first.
# That costs another import of vLLM, and a core that spins while it waits. We set them ourselves.
_IN_PROCESS_EXECUTOR = "vllm.v1.executor.uniproc_executor.UniProcExecutor"


def configure(settings: ReplicaSettings) -> tuple[Namespace, VllmConfig]:
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    settings = with_parsers_chosen(settings)
    args = parse_options(settings)
    configure_logging_from_args(args)
    if args.tool_parser_plugin:
        ToolParserManager.import_tool_parser(args.tool_parser_plugin)
    if args.reasoning_parser_plugin:
        ReasoningParserManager.import_reasoning_parser(args.reasoning_parser_plugin)
    if wants_our_drafts(settings):
        if has_recurrent_state(AsyncEngineArgs.from_cli_args(args).create_model_config()):
            args = parse_options(settings.model_copy(update={"drafts": False}))
        else:
            # The newer runner keeps drafts in the worker and would not see the scheduler's.
            os.environ["VLLM_USE_V2_MODEL_RUNNER"] = "0"
    if args.distributed_executor_backend == "uni":
        args.distributed_executor_backend = _IN_PROCESS_EXECUTOR
    args.renderer_num_workers = max(args.renderer_num_workers or 0, RENDERER_THREADS)
    engine_args = AsyncEngineArgs.from_cli_args(args)
    config = engine_args.create_engine_config(UsageContext.OPENAI_API_SERVER)
    config.scheduler_config.scheduler_cls = scheduler_for(settings, config)
    config.parallel_config.worker_extension_cls = "app.engine.worker.WorkerExtension"
    return args, config


def load_vocabulary(config: VllmConfig) -> Vocabulary:
    model = config.model_config
    tokenizer = cached_tokenizer_from_config(model)
    ends = model.try_get_generation_config().get("eos_token_id")
    stop_tokens = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
    read = mistral_vocabulary if is_mistral_tokenizer(tokenizer) else Vocabulary.from_tokenizer
    return read(
        tokenizer, model.get_vocab_size(), [token for token in stop_tokens if token is not None]
    )


def start_engine(
    settings: ReplicaSettings,
    args: Namespace,
    config: VllmConfig,
    grammars: GrammarClient,
    checker: Checker,
    admission: Admission,
    metrics: ReplicaMetrics,
) -> ConstrainedLLM:
    """Blocks until the model is loaded."""
    speedup = choose_speedup(settings, config)
    logger.info("Forced text gets %s.", speedup.description)
    markup = Markup.of_server(args, config)
    for line in markup.describe():
        logger.info(line)
    setup = CoreSetup(
        grammars.vocabulary,
        int(settings.replica_cache),
        settings.limits.mask_ms_per_token,
        settings.step_cost_tokens,
    )
    with shared(msgspec.msgpack.encode(setup)) as path, _threads_bound(config):
        os.environ[CORE_SETUP_VARIABLE] = path
        engine = ConstrainedLLM.from_vllm_config(
            config,
            usage_context=UsageContext.OPENAI_API_SERVER,
            stat_loggers=[RayPrometheusStatLogger],
            enable_log_requests=args.enable_log_requests,
            disable_log_stats=args.disable_log_stats,
        )
    assert isinstance(engine, ConstrainedLLM)
    tokenize_in_lanes(engine.renderer, settings.limits.prompt_size)
    has_our_drafts = speedup.method == "drafts"
    engine.attach(grammars, metrics, markup, checker, admission, has_our_drafts=has_our_drafts)
    return engine


def _threads_bound(config: VllmConfig) -> AbstractContextManager[object]:
    if config.parallel_config.distributed_executor_backend != _IN_PROCESS_EXECUTOR:
        return nullcontext()
    return OMPProcessManager(config).configure_omp_envs(rank=0, local_rank=0)


async def build_vllm_app(engine: ConstrainedLLM, args: Namespace) -> FastAPI:
    await engine.collective_rpc("extend_model_runner", args=(engine.has_our_drafts,))
    await engine.reset_mm_cache()
    tasks = await engine.get_supported_tasks()
    if "generate" not in tasks:
        raise RuntimeError(f"{args.model} does not generate text.")
    app: FastAPI = build_app(args, tasks, engine.model_config)
    await init_app_state(engine, app.state, args, tasks)
    quicken_validation(app)
    state = app.state
    state.server = SimpleNamespace()  # vLLM's error handler tells its uvicorn server to exit
    for holder, name in (
        (state.online_renderer, "parser"),
        (state.openai_serving_responses, "parser"),
        (state.openai_serving_chat, "parser_cls"),
        (state.anthropic_serving_messages, "parser_cls"),
    ):
        if (parser := getattr(holder, name)) is not None:
            setattr(holder, name, with_our_reader(parser, engine.markup))
    await show_schemas(state.online_renderer, engine.markup)
    for route in (state.openai_serving_chat, state.openai_serving_completion):
        route.beam_search = partial(beam_search, engine, route.beam_search)
    return app
