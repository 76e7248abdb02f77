"""What one run through the engine gave, and its one writer."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from app.demands import Demands
from app.families.markup import OutputMarkup
from app.stats import RequestStats
from grammar_cache.errors import RailbedError
from grammar_cache.service.client import Resolved


class Mark(NamedTuple):
    """The client is told this about one value."""

    call: int | None
    pointer: str
    name: Literal["overruled", "ambiguous"]


@dataclass(frozen=True)
class Steering:
    """This was done to one sequence, beyond running it through the engine."""

    closed_early: bool = False
    repairs: int = 0
    discarded_tokens: int = 0
    marks: tuple[Mark, ...] = ()
    inserted: tuple[int, ...] = ()
    """The tokens at these positions were not sampled."""
    confidences: Mapping[int | None, Mapping[str, float]] = field(default_factory=dict)
    """By the number of the call, or None for the formatted answer, and then by pointer."""


@dataclass(frozen=True)
class Ending:
    """One finished sequence, before any parser has seen it."""

    index: int
    text: str
    ran_out_of_tokens: bool
    by_stop_string: bool
    by_repetition: bool = False
    steering: Steering = Steering()
    prompt: int = 0
    """Its place in a batch."""


@dataclass
class Attempt:
    """It grows while the engine runs. Only its `Recorder` writes to it."""

    demands: Demands
    output_markup: OutputMarkup | None = None
    """The markup that the grammar holds the text to, where that is of our making."""
    grammar: Resolved | None = None
    schema_shown: bool = False
    started: bool = False
    endings: list[Ending] = field(default_factory=list)
    stats: RequestStats = field(default_factory=RequestStats)
    """All attempts of a request share these."""
    error: RailbedError | None = None

    def ending(self, index: int) -> Ending | None:
        return next((end for end in reversed(self.endings) if end.index == index), None)

    def ran_out_of_tokens(self, index: int) -> bool:
        return (ending := self.ending(index)) is not None and ending.ran_out_of_tokens

    def raise_if_failed(self) -> None:
        if self.error is not None:
            raise self.error


class Recorder:
    def __init__(self, demands: Demands, stats: RequestStats | None = None) -> None:
        self.stats = stats or RequestStats()
        self.attempt = Attempt(demands, stats=self.stats)
        self._generations: list[AsyncGenerator[Any, None]] = []
        self._steerings: dict[tuple[str, int], Steering] = {}

    def record_markup(self, markup: OutputMarkup | None) -> None:
        self.attempt.output_markup = markup

    def record_grammar(self, grammar: Resolved, asked_at: float) -> None:
        self.attempt.grammar = grammar
        self.stats.record_grammar(grammar, asked_at)

    def record_schema_shown(self) -> None:
        self.attempt.schema_shown = True

    def record_steering(self, request_id: str, index: int, steering: Steering) -> None:
        """Before the sequence's last output."""
        self._steerings[request_id, index] = steering
        self.stats.record_completion(steering.discarded_tokens)

    def record_error(self, error: RailbedError) -> None:
        self.attempt.error = self.attempt.error or error

    async def record_outputs(
        self, outputs: AsyncGenerator[Any, None], stop: list[str], *, are_deltas: bool
    ) -> AsyncGenerator[Any, None]:
        """Passes on vLLM's outputs for one prompt, until any part of the attempt fails."""
        prompt = len(self._generations)
        self._generations.append(outputs)
        texts: dict[int, str] = defaultdict(str)
        counts: dict[int, int] = {}
        try:
            async for output in outputs:
                self.attempt.raise_if_failed()
                self.attempt.started = True
                if not texts:
                    prompt_tokens = len(output.prompt_token_ids or ())
                    self.stats.record_prompt(prompt_tokens, output.num_cached_tokens or 0)
                for choice in output.outputs:
                    counted = 0 if are_deltas else counts.get(choice.index, 0)
                    counts[choice.index] = len(choice.token_ids)
                    ran_out = choice.finish_reason == "length"
                    self.stats.record_completion(counts[choice.index] - counted, ran_out=ran_out)
                    text = texts[choice.index] = texts[choice.index] * are_deltas + choice.text
                    if reason := choice.finish_reason:
                        ending = Ending(
                            choice.index,
                            text,
                            ran_out_of_tokens=ran_out,
                            by_stop_string=choice.stop_reason in stop,
                            by_repetition=reason == "repetition",
                            steering=self._steerings.get(
                                (output.request_id, choice.index), Steering()
                            ),
                            prompt=prompt,
                        )
                        self.attempt.endings.append(ending)
                yield output
        finally:
            await outputs.aclose()

    async def give_up(self) -> None:
        """When one choice fails in a stream, vLLM's handler drops the others without an abort."""
        self.record_error(RailbedError("The attempt was given up."))
        for generation in self._generations:
            with suppress(RuntimeError):  # it is running, and will see the error by itself
                await generation.aclose()


current_recorder: ContextVar[Recorder] = ContextVar("recorder")
"""vLLM's app stands between our HTTP layer and our engine client, so this has to cross it. It is
read only where vLLM calls us: for a prompt, for a parser, in `generate` and in `beam_search`."""


@asynccontextmanager
async def attempting(demands: Demands, stats: RequestStats | None = None) -> AsyncIterator[Attempt]:
    """What vLLM generates in here is recorded. A failure stops it, and is raised as recorded,
    whatever vLLM has made of it on the way."""
    recorder = Recorder(demands, stats)
    token = current_recorder.set(recorder)
    try:
        yield recorder.attempt
        recorder.attempt.raise_if_failed()
    except Exception:
        recorded = recorder.attempt.error
        await recorder.give_up()
        if recorded is None:
            raise
        raise recorded from None
    finally:
        current_recorder.reset(token)
