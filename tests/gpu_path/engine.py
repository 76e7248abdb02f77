"""A real engine in the test's own process, which keeps the model's output at each position."""

import os
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple
from uuid import uuid4

import msgspec
import torch
from vllm.distributed import get_pp_group
from vllm.model_executor.models import qwen3_vl
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.v1.engine.llm_engine import LLMEngine

from app.engine.client.sampling import for_engine, params_class
from app.engine.start.config import configure, load_vocabulary
from app.engine.start.speedup import choose_speedup
from app.handoff import CALLER_ARGUMENT, CORE_SETUP_VARIABLE, CoreSetup, Handle, Report, shared
from grammar_cache.compiler.compile import compile_constraint
from grammar_cache.constraint import read_constraint


class Ask(NamedTuple):
    text: str
    regex: str | None = None
    image: object = None
    salt: str | None = None
    max_tokens: int = 200
    caller: str = ""


class Answer(NamedTuple):
    ask: Ask
    text: str
    """This is the part that the model has computed."""
    report: Report | None
    cached_tokens: int
    hidden: dict
    """The last layer's output by position, of which the logits are a projection."""


class Engine:
    def __init__(self, settings):
        _, self.config = configure(settings)
        self.speedup = choose_speedup(settings, self.config)
        setup = CoreSetup(load_vocabulary(self.config), 1 << 24, 1e6, 100, self.speedup.jumps)
        with shared(msgspec.msgpack.encode(setup)) as path:
            os.environ[CORE_SETUP_VARIABLE] = path
            self._llm = LLMEngine.from_vllm_config(self.config)
        self._llm.collective_rpc("extend_model_runner", args=(self.speedup.drafts,))
        self.scheduler = self._llm.engine_core.engine_core.scheduler
        self._llm.collective_rpc(_record_outputs)

    def run(self, asks, between_steps=lambda: None, late=0):
        """The last `late` requests arrive once the first has a token."""
        with ExitStack() as files:
            names = [self._add(ask, files) for ask in asks[: len(asks) - late]]
            outputs = {}
            while self._llm.has_unfinished_requests():
                outputs |= {output.request_id: output for output in self._llm.step()}
                between_steps()
                if any(request.num_output_tokens for request in self.scheduler.running):
                    names += [self._add(ask, files) for ask in asks[len(names) :]]
        return [self._answer(ask, outputs[name]) for ask, name in zip(asks, names, strict=True)]

    def error_of(self, answers, edit=lambda text: text):
        """Return each answer's largest relative distance from a fresh prefill of its text."""
        asks = [Ask(edit(a.ask.text + a.text), image=a.ask.image, max_tokens=1) for a in answers]
        fresh = self.run(asks)
        return [_distance(*pair) for pair in zip(answers, fresh, strict=True)]

    def stop(self):
        self._llm.engine_core.shutdown()

    def _add(self, ask, files):
        handle = None
        if ask.regex:
            engines = self.scheduler.backend.engines
            artifact = compile_constraint(read_constraint({"regex": ask.regex}), engines)
            handle = Handle(artifact.key, files.enter_context(shared(artifact.encode())), False)
        params = SamplingParams(
            temperature=0,
            max_tokens=ask.max_tokens,
            output_kind=RequestOutputKind.FINAL_ONLY,
            extra_args={CALLER_ARGUMENT: (ask.caller, False)},
        )
        kind = params_class(self.config, has_our_drafts=self.speedup.drafts)
        prompt = {"prompt": ask.text, "cache_salt": ask.salt or uuid4().hex}
        prompt |= {"multi_modal_data": {"image": ask.image}} if ask.image else {}
        (rendered,) = self._llm.renderer.render_cmpl([prompt])
        self._llm.add_request(name := uuid4().hex, rendered, for_engine(params, handle, kind, None))
        return name

    def _answer(self, ask, output):
        (choice,) = output.outputs
        report = msgspec.json.decode(choice.stop_reason, type=Report) if ask.regex else None
        # A rejected draft may stand in the place of the last token.
        end = len(output.prompt_token_ids) + len(choice.text) - 1
        rows = self._llm.collective_rpc(_take_outputs, args=(output.request_id,))[-1]
        hidden = {at: row for at, row in rows.items() if at < end}
        return Answer(ask, choice.text[:-1], report, output.num_cached_tokens, hidden)


def _record_outputs(worker):
    runner, execute = worker.model_runner, worker.model_runner.execute_model
    worker.hidden = defaultdict(dict)
    qwen3_vl.HAS_TRITON = False  # The interpreter has no bfloat16, which its one kernel would need.

    def execute_and_record(step, *args, **kwargs):
        result = execute(step, *args, **kwargs)
        if step.num_scheduled_tokens and get_pp_group().is_last_rank:
            state = runner.execute_model_state
            batch = getattr(state, "input_batch", None)  # The old runner has its own.
            ends = (batch or runner).seq_lens.tolist()
            rows = iter(state.hidden_states.float().tolist())
            for name, end in zip((batch or runner.input_batch).req_ids, ends, strict=False):
                for position in range(end - step.num_scheduled_tokens[name], end):
                    worker.hidden[name.partition("-")[0]][position] = next(rows)
        return result

    runner.execute_model = execute_and_record


def _take_outputs(worker, name):
    return worker.hidden.pop(name, None)


def _distance(answer, fresh):
    """The texts are aligned at their ends, so that an edit shows only through what it leaves."""
    shift = len(fresh.ask.text) - len(answer.ask.text + answer.text)
    positions = list(answer.hidden) if not shift else sorted(answer.hidden)[-4:]
    ours = torch.tensor([answer.hidden[at] for at in positions])
    theirs = torch.tensor([fresh.hidden[at + shift] for at in positions])
    return float(((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max())
