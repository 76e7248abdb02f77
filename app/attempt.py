"""The result of one run through the engine, and the recorder that writes it."""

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
    """A mark flags one value in the response's `railbed` object."""

    call: int | None
    pointer: str
    name: Literal["overruled", "ambiguous"]


@dataclass(frozen=True)
class Steering:
    """This sums up how one sequence was repaired, mended, closed and scored."""

    closed_early: bool = False
    repairs: int = 0
    discarded_tokens: int = 0
    marks: tuple[Mark, ...] = ()
    inserted: tuple[int, ...] = ()
    """The tokens at these positions were not sampled."""
    confidences: Mapping[int | None, Mapping[str, float]] = field(default_factory=dict)
    """These are keyed by call number (None for the answer's text), then by pointer."""


@dataclass(frozen=True)
class Ending:
    """An ending is a finished sequence, before any parser has seen it."""

    index: int
    text: str
    ran_out_of_tokens: bool
    by_stop_string: bool
    by_repetition: bool = False
    steering: Steering = Steering()
    prompt: int = 0
    """This numbers the sequence's prompt within a batch."""


@dataclass
class Attempt:
    """An attempt is filled in while the engine runs, and only by its `Recorder`."""

    demands: Demands
    output_markup: OutputMarkup | None = None
    """This is set where Railbed's own grammar enforces the model's markup."""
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
        self._steerings: dict[tuple[str, int], Steering] = defaultdict(Steering)

    def record_markup(self, markup: OutputMarkup | None) -> None:
        self.attempt.output_markup = markup

    def record_grammar(self, grammar: Resolved, asked_at: float) -> None:
        self.attempt.grammar = grammar
        self.stats.record_grammar(grammar, asked_at)

    def record_schema_shown(self) -> None:
        self.attempt.schema_shown = True

    def record_steering(self, request_id: str, index: int, steering: Steering) -> None:
        """Call this before the sequence's last output."""
        self._steerings[request_id, index] = steering
        self.stats.record_completion(steering.discarded_tokens)

    def record_error(self, error: RailbedError) -> None:
        self.attempt.error = self.attempt.error or error

    async def record_outputs(
        self, outputs: AsyncGenerator[Any, None], stop: list[str], *, are_deltas: bool
    ) -> AsyncGenerator[Any, None]:
        """Record and yield vLLM's outputs for one prompt, until any part of the attempt fails."""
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
                        steering = self._steerings[output.request_id, choice.index]
                        ending = Ending(
                            choice.index,
                            text,
                            ran_out_of_tokens=ran_out,
                            by_stop_string=choice.stop_reason in stop,
                            by_repetition=reason == "repetition",
                            steering=steering,
                            prompt=prompt,
                        )
                        self.attempt.endings.append(ending)
                yield output
        finally:
            await outputs.aclose()

    async def give_up(self) -> None:
        """Abort what still runs. vLLM's handlers leave that to the garbage collector when one
        choice fails, or when a stream is cancelled between two chunks."""
        for generation in [each for each in self._generations if getattr(each, "ag_frame", None)]:
            self.record_error(RailbedError("The attempt was given up."))
            with suppress(RuntimeError):  # A running generator will see the error by itself.
                await generation.aclose()


current_recorder: ContextVar[Recorder] = ContextVar("recorder")
"""This carries the recorder across vLLM's app, from the HTTP layer to the engine client."""


@asynccontextmanager
async def attempting(demands: Demands, stats: RequestStats | None = None) -> AsyncIterator[Attempt]:
    """Record what vLLM generates. Stop at a failure, and raise it as recorded, not as vLLM's."""
    recorder = Recorder(demands, stats)
    token = current_recorder.set(recorder)
    try:
        yield recorder.attempt
        recorder.attempt.raise_if_failed()
    except Exception:
        if recorder.attempt.error is None:
            raise
        raise recorder.attempt.error from None
    finally:
        current_recorder.reset(token)
        await recorder.give_up()
