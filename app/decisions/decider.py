"""Answer a decision request by scoring each option of each question."""

import asyncio
import hashlib
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from app.callers.caller import Caller
from app.decisions.calibration import (
    EMPTY_INPUTS,
    Logprobs,
    calibrate_listed,
    calibrate_unlisted,
    families,
    normalized,
)
from app.decisions.request import (
    ChoiceQuestion,
    DecisionRequest,
    PredicateQuestion,
    Question,
    ScoreQuestion,
)
from app.decisions.spellings import Spellings, spellings_of
from app.decisions.wording import Wording, wording_of
from app.engine.client.scoring import Job, Scorer
from app.engine.prompts.chat import ChatPrompts, Model
from app.prefixes import Branch, as_tree
from app.stats import RequestStats
from grammar_cache.service.shared_work import SharedWork

T = TypeVar("T")

_KEPT_PRIORS = 4096
_QUESTIONS_AT_ONCE = 8


@dataclass
class _Work:
    """All scoring for one request shares these values."""

    model: Model
    cache_salt: str | None
    slots: asyncio.Semaphore
    """This limit lets other requests wait behind one round of options, and not behind all."""
    caller: Caller
    stats: RequestStats

    @property
    def job(self) -> Job:
        return Job(self.caller, self.model.adapter, self.stats)


class Decider:
    def __init__(self, prompts: ChatPrompts, scorer: Scorer) -> None:
        self._prompts = prompts
        self._scorer = scorer
        self._priors: LRUCache[str, Logprobs] = LRUCache(_KEPT_PRIORS)
        self._finding: SharedWork[Logprobs] = SharedWork()

    async def decide(
        self, request: DecisionRequest, caller: Caller, stats: RequestStats
    ) -> dict[str, Any]:
        salt = caller.salted(request.prompt_cache_key or None)
        slots = asyncio.Semaphore(self._scorer.width)
        work = _Work(self._prompts.model(request.model), salt, slots, caller, stats)
        at_once = asyncio.Semaphore(_QUESTIONS_AT_ONCE)

        async def answer(question: Question, images: list[Any]) -> dict[str, Any]:
            async with at_once:
                return _answer(question, await self._probabilities(request, images, question, work))

        async with self._prompts.images.as_parts(request.images, caller) as images:
            answers = await _all(answer(question, images) for question in request.questions)
        read, cached = stats.tokens["prompt"], stats.tokens["cached"]
        usage = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read,
        }
        return {"model": work.model.name, "answers": answers, "usage": usage}

    async def _probabilities(
        self, request: DecisionRequest, images: list[Any], question: Question, work: _Work
    ) -> list[float]:
        wording, prompts = wording_of(question), self._prompts
        spellings = spellings_of(
            wording.answers, await prompts.reply_encoder(), prompts.stop_tokens, prompts.marks
        )
        logprobs = await self._score(wording.about(request.input, images), spellings, work)
        calibrate, answers = request.railbed.calibrate, wording.answers
        # A model that sees the options copies one, so it is biased only if one begins another.
        if calibrate or (calibrate is None and (not wording.lists_options or families(answers))):
            prior = await self._prior(wording, spellings, work)
            if calibrate:
                logprobs = logprobs - prior
            elif wording.lists_options:
                logprobs = calibrate_listed(logprobs, prior, answers, request.input)
            else:
                logprobs = calibrate_unlisted(logprobs, prior)
        return list(map(float, np.exp(normalized(logprobs))))

    async def _prior(self, wording: Wording, spellings: Spellings, work: _Work) -> Logprobs:
        """Score the options on empty inputs, once for each question and in no request's usage."""
        key = hashlib.sha256(repr((work.model.name, work.cache_salt, wording)).encode()).hexdigest()

        async def find(_: object) -> Logprobs:
            own = replace(work, stats=RequestStats())
            scores = await _all(self._score(wording.about(t), spellings, own) for t in EMPTY_INPUTS)
            prior: Logprobs = np.mean(scores, axis=0)
            self._priors[key] = prior
            return prior

        known = self._priors.get(key)
        return await self._finding.join(key, find) if known is None else known

    async def _score(self, message: str | list[Any], spellings: Spellings, work: _Work) -> Logprobs:
        """Return each option's log-probability as the reply, after the tokens that all share."""
        prompt = await self._prompts.render(message, work.cache_salt)
        sequences = [tokens for option in spellings.options for tokens in option]
        columns = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False))
        shared = len(list(columns))
        self._prompts.require_room(len(prompt["prompt_token_ids"]) + max(map(len, sequences)))
        asked, tree = prompt["prompt_token_ids"], as_tree(sequences)

        def going_on(tokens: Sequence[int]) -> dict[str, Any]:
            return prompt | {"prompt_token_ids": [*asked, *tokens]}

        async with work.slots:
            cached = await self._scorer.compute_prefix(work.job, going_on(sequences[0][:shared]))
        work.stats.record_prompt(len(asked) + shared, cached)

        async def score(branch: Branch) -> list[float]:
            """A branch waits for its parent, which leaves their beginning in the cache."""
            fork, known = max(branch.fork, shared), []
            if fork > shared and branch.parent is not None:
                known = (await scorings[branch.parent])[: fork - shared]
            begun, rest = going_on(branch.tokens[:fork]), branch.tokens[fork:]
            async with work.slots:
                scored = await self._scorer.score(work.job, begun, rest, spellings.ends)
            work.stats.record_prompt(scored.computed_tokens)
            return [*known, *scored.logprobs]

        scorings: list[asyncio.Task[list[float]]] = [asyncio.create_task(score(b)) for b in tree]
        logprobs = dict(zip((branch.tokens for branch in tree), await _all(scorings), strict=True))
        scores = ([sum(logprobs[tuple(each)]) for each in option] for option in spellings.options)
        return np.array([np.logaddexp.reduce(option) for option in scores])


async def _all(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Run the steps at once, and cancel the others when one fails."""
    tasks = list(map(asyncio.ensure_future, steps))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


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
