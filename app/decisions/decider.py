"""Scoring each question's options, and taking the model's bias out."""

import asyncio
import hashlib
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from app.attempt import Tally
from app.callers.caller import Caller
from app.decisions.request import (
    ChoiceQuestion,
    DecisionRequest,
    PredicateQuestion,
    Question,
    ScoreQuestion,
)
from app.decisions.wording import EMPTY_INPUTS, Wording, wording_of
from app.engine.chat_prompts import ChatPrompts, Model
from app.engine.scoring import Job, Scorer
from grammar_cache.service.shared_work import SharedWork

T = TypeVar("T")
Logprobs = NDArray[np.float64]

_KEPT_PRIORS = 4096
_QUESTIONS_AT_ONCE = 8


@dataclass
class _Work:
    """Of one request."""

    model: Model
    cache_salt: str | None
    places: asyncio.Semaphore
    """So that another request waits behind one round of its options, and not behind all."""
    caller: Caller
    tally: Tally

    @property
    def job(self) -> Job:
        return Job(self.caller, self.model.adapter, self.tally)


class Decider:
    def __init__(self, prompts: ChatPrompts, scorer: Scorer) -> None:
        self._prompts = prompts
        self._scorer = scorer
        self._priors: LRUCache[str, Logprobs] = LRUCache(_KEPT_PRIORS)
        self._finding: SharedWork[Logprobs] = SharedWork()

    async def decide(
        self, request: DecisionRequest, caller: Caller, tally: Tally
    ) -> dict[str, Any]:
        salt, places = (
            caller.salted(request.prompt_cache_key or None),
            asyncio.Semaphore(self._scorer.width),
        )
        work = _Work(self._prompts.model(request.model), salt, places, caller, tally)
        turns = asyncio.Semaphore(_QUESTIONS_AT_ONCE)

        async def answer(question: Question) -> dict[str, Any]:
            async with turns:
                wording = wording_of(question)
                logprobs = await self._score(request.input, wording, work)
                if request.railbed.calibrate:
                    logprobs = logprobs - await self._prior(wording, work)
                return _answer(question, np.exp(_normalized(logprobs)).tolist())

        answers = await _all(map(answer, request.questions))
        usage = {
            "input_tokens": tally.prompt_tokens,
            "input_tokens_details": {"cached_tokens": tally.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tally.prompt_tokens,
        }
        return {"model": work.model.name, "answers": answers, "usage": usage}

    async def _prior(self, wording: Wording, work: _Work) -> Logprobs:
        """It is the server's own work, and is in no request's usage."""
        key = hashlib.sha256(repr((work.model.name, work.cache_salt, wording)).encode()).hexdigest()

        async def find(_: object) -> Logprobs:
            own = replace(work, tally=Tally())
            scores = await _all(self._score(text, wording, own) for text in EMPTY_INPUTS)
            prior: Logprobs = np.mean(list(map(_normalized, scores)), axis=0)
            self._priors[key] = prior
            return prior

        known = self._priors.get(key)
        return await self._finding.join(key, find) if known is None else known

    async def _score(self, text: str, wording: Wording, work: _Work) -> Logprobs:
        prompt = await self._prompts.render(wording.about(text), work.cache_salt)
        options = list(map(self._prompts.encode, wording.answers))
        # What all begin with is as likely for each.
        columns = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*options, strict=False))
        shared = len(list(columns))
        prompt["prompt_token_ids"] = [*prompt["prompt_token_ids"], *options[0][:shared]]
        self._prompts.require_room(len(prompt["prompt_token_ids"]) + max(map(len, options)))
        async with work.places:
            trunk = await self._scorer.grow_trunk(work.job, prompt)
        work.tally.prompt_tokens += len(prompt["prompt_token_ids"])
        work.tally.cached_tokens += trunk.cached_tokens

        async def score(tokens: list[int]) -> float:
            async with work.places:
                scored = await self._scorer.score(
                    work.job, prompt, tokens, self._prompts.ends, trunk
                )
            work.tally.prompt_tokens += scored.computed_tokens
            return sum(scored.logprobs)

        return np.array(await _all(score(tokens[shared:]) for tokens in options))


async def _all(steps: Iterable[Awaitable[T]]) -> list[T]:
    """The first failure ends the others."""
    tasks = list(map(asyncio.ensure_future, steps))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _normalized(logprobs: Logprobs) -> Logprobs:
    normalized: Logprobs = logprobs - np.logaddexp.reduce(logprobs)
    return normalized


def _answer(question: Question, probabilities: list[float]) -> dict[str, Any]:
    answer: dict[str, Any] = {"type": question.type, "name": question.name}
    values = [option.value for option in question.options]
    pairs = list(zip(values, probabilities, strict=True))
    match question:
        case PredicateQuestion():
            return answer | {"probability": probabilities[0]}
        case ChoiceQuestion():
            answer["choice"] = max(pairs, key=lambda pair: pair[1])[0]
            listed = [{"value": value, "probability": chance} for value, chance in pairs]
        case ScoreQuestion():
            answer["score"] = sum(level * chance for level, chance in enumerate(probabilities))
            listed = [
                {"value": level, "label": label, "probability": chance}
                for level, (label, chance) in enumerate(pairs)
            ]
    return answer | {"confidence": max(probabilities), "probabilities": listed}
