"""Building vLLM's ASGI app around the engine, with our parts in the place of some of its own."""

from argparse import Namespace
from functools import partial
from types import SimpleNamespace

from fastapi import FastAPI
from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.entrypoints.launchers.app import build_app

from app.engine.client.beams import beam_search
from app.engine.client.parsing import with_our_reader
from app.engine.prompts.full_context import report_full_contexts
from app.engine.prompts.images import PromptImages
from app.engine.prompts.shown_schema import show_schemas
from app.engine.start.assembly import Engine
from app.engine.start.handlers import continue_prefills, tokenize_as_chat
from app.engine.start.speedup import choose_speedup
from app.engine.start.validation import quicken_validation
from app.settings import ReplicaSettings


async def build_vllm_app(engine: Engine, settings: ReplicaSettings, args: Namespace) -> FastAPI:
    llm, markup = engine.llm, engine.generator.markup
    has_our_drafts = choose_speedup(settings, llm.vllm_config).drafts
    await llm.collective_rpc("extend_model_runner", args=(has_our_drafts,))
    await llm.reset_mm_cache()
    tasks = await llm.get_supported_tasks()
    if "generate" not in tasks:
        raise RuntimeError(f"{args.model} does not generate text.")
    app: FastAPI = build_app(args, tasks, llm.model_config)
    await init_app_state(llm, app.state, args, tasks)
    quicken_validation(app)
    state = app.state
    state.server = SimpleNamespace()  # vLLM's error handler tells its uvicorn server to exit.
    for holder, name in (
        (state.online_renderer, "parser"),
        (state.openai_serving_responses, "parser"),
        (state.openai_serving_chat, "parser_cls"),
        (state.anthropic_serving_messages, "parser_cls"),
    ):
        if (parser := getattr(holder, name)) is not None:
            setattr(holder, name, with_our_reader(parser, markup))
    state.prompt_images = PromptImages(state.online_renderer.renderer, settings.limits)
    await show_schemas(state.online_renderer, markup)
    continue_prefills(state.anthropic_serving_messages)
    tokenize_as_chat(state.serving_tokenization)
    # This comes after /tokenize has its renderer, since it counts prompts of any length.
    report_full_contexts(state.online_renderer, settings.limits.prompt_size)
    for route in (state.openai_serving_chat, state.openai_serving_completion):
        route.beam_search = partial(beam_search, engine.generator, route.beam_search)
    return app
