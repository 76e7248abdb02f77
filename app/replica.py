"""Assembling a replica from its engine, its routes and its middleware."""

import asyncio
from functools import partial

from fastapi import FastAPI
from starlette.middleware import Middleware

from app.api.generation import Generation
from app.api.guard import Guard
from app.api.playground import playground_router
from app.api.precompile import preload
from app.api.response.final_check import FinalCheck
from app.api.routes.batches import batches_router
from app.api.routes.decisions import decisions_router
from app.api.routes.files import files_router
from app.api.routes.grammars import grammars_router
from app.api.routes.models import models_router
from app.api.routes.outlines import outlines_router
from app.api.routes.responses import responses_router
from app.api.stored.background import Backgrounds
from app.api.stored.storing import Storing
from app.batches.worker import BatchWorker
from app.callers.admission import Admission
from app.callers.keys import Keys, take_api_keys
from app.decisions.decider import Decider
from app.engine.client.completions import COMPLETION_FIELDS, complete
from app.engine.client.markup import Markup
from app.engine.client.watchdog import Watchdog
from app.engine.prompts.chat import ChatPrompts
from app.engine.prompts.images import with_image_limit
from app.engine.start.assembly import start_engine
from app.engine.start.config import configure, load_vocabulary
from app.engine.start.counting import TokenCounter
from app.engine.start.vllm_app import build_vllm_app
from app.engine.start.warmup import warm_up
from app.metrics import ReplicaMetrics
from app.settings import ReplicaSettings
from app.store.objects import Store
from app.store.sweeping import keep_sweeping
from grammar_cache.service.checker import Checker
from grammar_cache.service.client import GrammarClient, Transport
from grammar_cache.service.memory import MemoryCache
from grammar_cache.service.workers.process import Template


class Replica:
    def __init__(
        self, settings: ReplicaSettings, compiler: Transport, template: Template, store: Store
    ) -> None:
        self._store = store
        self._keys = Keys(take_api_keys(), settings.keys_file)
        self._args, self._config = configure(settings)
        self._settings = settings = with_image_limit(settings, self._config.model_config)
        self._metrics = ReplicaMetrics()
        limits = settings.limits
        cache = MemoryCache(settings.replica_cache, settings.compiler.remember_failures_s)
        vocabulary = load_vocabulary(self._config)
        self._grammars = GrammarClient(compiler, vocabulary, cache, limits.waiting_for_compiler)
        self._markup = Markup.of_server(self._args, self._config)
        self._checker = Checker(vocabulary, template, limits.check_deadline_s)
        self._admission = Admission(limits, settings.compiler.workers)
        self._batches = BatchWorker(store, settings, self._keys)
        self._chores: list[asyncio.Task[None]] = []

    async def start(self) -> FastAPI:
        settings = self._settings
        # Both pools of workers start, and the folder compiles, while the model loads.
        grammars_ready = asyncio.gather(self._prepare_grammars(), self._checker.ready())
        self._engine = await asyncio.to_thread(
            start_engine,
            settings,
            self._args,
            self._config,
            self._markup,
            self._grammars,
            self._checker,
            self._admission,
            self._metrics,
        )
        self._watchdog = Watchdog(self._engine.llm, settings.engine_timeout_s)
        app = await build_vllm_app(self._engine, settings, self._args)
        await grammars_ready
        await warm_up(self._engine.llm)
        self._watchdog.unlink_shared_memory()
        self._watching = asyncio.create_task(self._watchdog.watch())
        app = self._with_our_routes(app)
        if self._store.exists:
            chores = self._batches.watch(app), keep_sweeping(self._store, settings.limits)
            self._chores += map(asyncio.create_task, chores)
        return app

    @property
    def slots(self) -> int:
        return self._engine.slots

    def check_health(self) -> None:
        self._keys.refresh()  # This logs a broken keys file even while nobody calls.
        # Ray drops a gauge that is not set again, and this runs every few seconds.
        self._metrics.requests.set(self._admission.in_flight)
        self._metrics.cache_bytes.set(self._grammars.cache.size_bytes, {"tier": "replica"})
        if self._metrics.step_cost_tokens is not None:
            self._metrics.step_cost.set(self._metrics.step_cost_tokens)
        if self._engine.llm.errored:
            # Serve's controller would import torch to read vLLM's own exception.
            raise RuntimeError("The vLLM engine has stopped.")

    def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()
        self._checker.close()
        if hasattr(self, "_watchdog"):
            self._watchdog.stop_engine()

    async def _prepare_grammars(self) -> None:
        await self._grammars.register()
        if (folder := self._settings.preload) is not None:
            limits, workers = self._settings.limits, self._settings.compiler.workers
            await preload(folder, self._grammars, limits, workers, self._markup.call_grammar)

    def _with_our_routes(self, app: FastAPI) -> FastAPI:
        limits, metrics = self._settings.limits, self._metrics
        # The relay keeps streams alive on every route, and vLLM would on only two.
        keep_alive_s, self._args.sse_keep_alive_interval = self._args.sse_keep_alive_interval, 0
        vllms_routes, app.router.routes = app.router.routes, []
        completions = partial(complete, app.state.openai_serving_completion)
        require_engine, call_grammar = self._engine.require_running, self._markup.call_grammar
        prompts = ChatPrompts(app.state, self._markup, self._grammars.vocabulary)
        backgrounds = Backgrounds(keep_alive_s)
        counter = TokenCounter(app.state.online_renderer, prompts)
        for router in (
            grammars_router(self._grammars, limits, metrics, self._admission, call_grammar),
            outlines_router(completions, COMPLETION_FIELDS),
            decisions_router(Decider(prompts, self._engine.scorer), limits, require_engine),
            files_router(self._store, limits),
            batches_router(self._store, self._settings, self._batches.wake),
            responses_router(self._store, self._settings, backgrounds, counter.count),
            models_router(app.state.openai_serving_models),
            playground_router(),
        ):
            app.include_router(router)
        # The first match wins, and vLLM 0.36 has a /v1/decisions of its own.
        app.router.routes += vllms_routes
        check = FinalCheck(self._checker, metrics)
        # Ours are innermost, so that our errors pass vLLM's CORS and request id middleware.
        app.user_middleware += [
            Middleware(Guard, self._keys, limits, self._admission, metrics),
            Middleware(Storing, self._store, limits, backgrounds),
            Middleware(Generation, self._settings, require_engine, check, keep_alive_s),
        ]
        app.middleware_stack = None
        return app
