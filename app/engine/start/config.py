"""Turning our settings into vLLM's configuration, and reading the model's vocabulary."""

import os
from argparse import Namespace

from vllm.config import VllmConfig
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.logger import configure_logging_from_args
from vllm.reasoning import ReasoningParserManager
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.tool_parsers import ToolParserManager
from vllm.usage.usage_lib import UsageContext
from vllm.utils.mistral import is_mistral_tokenizer

from app.engine.prompts.tokenizing import RENDERER_THREADS
from app.engine.seam.releases import installed_release
from app.engine.start.mistral import mistral_vocabulary
from app.engine.start.options import parse_options
from app.engine.start.parsers import with_parsers_chosen
from app.engine.start.speedup import scheduler_for, speculation_for_drafts
from app.settings import ReplicaSettings
from grammar_cache.vocabulary import Vocabulary

# On a CPU, vLLM turns "uni" into a separate worker so that it can set OpenMP's variables first.
# That costs another import of vLLM, and a core that spins while it waits. We set them ourselves.
IN_PROCESS_EXECUTOR = "vllm.v1.executor.uniproc_executor.UniProcExecutor"


def configure(settings: ReplicaSettings) -> tuple[Namespace, VllmConfig]:
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    settings = with_parsers_chosen(settings)
    args = parse_options(settings)
    configure_logging_from_args(args)
    if args.tool_parser_plugin:
        ToolParserManager.import_tool_parser(args.tool_parser_plugin)
    if args.reasoning_parser_plugin:
        ReasoningParserManager.import_reasoning_parser(args.reasoning_parser_plugin)
    if settings.drafts is not False:
        model = AsyncEngineArgs.from_cli_args(args).create_model_config()
        if speculation := speculation_for_drafts(settings, model):
            args.speculative_config = speculation
            if installed_release().has_old_runner:
                os.environ["VLLM_USE_V2_MODEL_RUNNER"] = "0"
    if args.distributed_executor_backend == "uni":
        args.distributed_executor_backend = IN_PROCESS_EXECUTOR
    args.renderer_num_workers = max(args.renderer_num_workers or 0, RENDERER_THREADS)
    engine_args = AsyncEngineArgs.from_cli_args(args)
    config = engine_args.create_engine_config(UsageContext.OPENAI_API_SERVER)
    config.scheduler_config.scheduler_cls = scheduler_for(settings, config)
    config.parallel_config.worker_extension_cls = "app.engine.worker.WorkerExtension"
    if media := config.model_config.multimodal_config:
        # vLLM's other caches expect each prompt to reach the core once, in the order of rendering.
        # A refused grammar would leave its image unusable, and a repair could find it gone.
        media.mm_processor_cache_type = "processor_only"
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
