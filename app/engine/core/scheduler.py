"""vLLM's schedulers, with our grammars."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from app.engine.core.backend import ArtifactBackend, LoadingLanes
from app.engine.core.branching import Branching, keep_scored_rows
from app.engine.core.sequence import SequenceGrammar
from app.engine.core.turns import Turns
from app.engine.seam.releases import installed_release
from app.handoff import (
    BACKEND_NAME,
    CORE_SETUP_VARIABLE,
    OVERRULINGS_HEADER,
    CoreSetup,
    FirstChoices,
    Overruling,
    Overrulings,
)


class GrammarScheduler(Scheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        stored = Path(os.environ[CORE_SETUP_VARIABLE]).read_bytes()
        self.setup = msgspec.msgpack.decode(stored, type=CoreSetup)
        self.backend = ArtifactBackend(self.setup)
        release = installed_release()
        release.install_backend(self.structured_output_manager, BACKEND_NAME, self.backend)
        self.structured_output_manager.executor = LoadingLanes(self.backend)
        self._branching = Branching(self, self.step_cost_tokens)
        self._turns = Turns(self)
        _exit_with_replica()

    def schedule(self, *args: Any, **kwargs: Any) -> SchedulerOutput:
        with self._turns.next_step():
            return super().schedule(*args, **kwargs)

    def get_grammar_bitmask(self, scheduler_output: SchedulerOutput) -> Any:
        masks = super().get_grammar_bitmask(scheduler_output)
        if masks is not None and installed_release().has_old_runner:  # Only its head skips rows.
            masks.watched_rows = set()
            for request_id in masks.structured_output_request_ids:
                if grammar := grammar_of(self.requests[request_id]):
                    masks.watched_rows |= grammar.watched_rows
                    grammar.watched_rows.clear()
        return masks

    def update_from_output(
        self, scheduler_output: SchedulerOutput, model_runner_output: Any
    ) -> Any:
        keep_scored_rows(model_runner_output.prompt_logprobs_dict, self.requests)
        overrulings = dict(self._overrulings_of(model_runner_output))
        by_client = super().update_from_output(scheduler_output, model_runner_output)
        for output in (output for each in by_client.values() for output in each.outputs):
            if found := overrulings.get(output.request_id):
                ours = {OVERRULINGS_HEADER: msgspec.json.encode(found).decode()}
                output.trace_headers = {**(output.trace_headers or {}), **ours}
        return by_client

    def _overrulings_of(self, step: Any) -> Iterator[tuple[str, Overrulings]]:
        """This must run before vLLM gives the step's tokens to the grammars."""
        choices: FirstChoices | None = getattr(step, "first_choices", None)
        if choices is None:
            return
        for request_id, sampled in zip(step.req_ids, step.sampled_token_ids, strict=False):
            grammar = grammar_of(self.requests[request_id]) if request_id in self.requests else None
            if grammar and grammar.watched and request_id in choices.first_rows:
                rows = choices.rows[choices.first_rows[request_id] :][: len(sampled)].tolist()
                if found := [
                    Overruling(position, int(wanted), margin)
                    for position, (wanted, margin) in enumerate(rows, len(grammar.tokens))
                    if margin > 0 and position in grammar.watched
                ]:
                    yield request_id, Overrulings(grammar.handle.listener, found)

    def step_cost_tokens(self) -> float | None:
        return None

    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        super()._update_after_schedule(scheduler_output)
        for request_id, tokens in scheduler_output.num_scheduled_tokens.items():
            self._branching.note_scheduled(self.requests[request_id], tokens)
            if grammar := grammar_of(self.requests[request_id]):
                grammar.forward_passes += 1

    def _free_request(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        # The stop reason is the one field of the last output that reaches the replica untouched.
        if grammar := grammar_of(request):
            report = grammar.report(request.stop_reason, self.step_cost_tokens())
            request.stop_reason = msgspec.json.encode(report).decode()
        return super()._free_request(request, *args, **kwargs)


class AsyncGrammarScheduler(GrammarScheduler, AsyncScheduler):
    """vLLM's async scheduling is the default on GPUs."""


def grammar_of(request: Request) -> SequenceGrammar | None:
    structured = request.structured_output_request
    grammar = structured.grammar if structured else None
    return grammar if isinstance(grammar, SequenceGrammar) else None


def _exit_with_replica() -> None:
    """A core whose replica was killed would otherwise keep its GPUs for ever."""
    replica = multiprocessing.parent_process()
    if replica is None:
        return

    def wait_and_exit() -> None:
        replica.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait_and_exit, name="replica-watch", daemon=True).start()
