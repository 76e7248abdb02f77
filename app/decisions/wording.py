"""How a question is put to the model, and how each option would be answered."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from app.decisions.request import IMAGE_MARK, ChoiceQuestion, PredicateQuestion, Question

# A list comes after the input, so each request pays for it.
_MOST_LISTED = 20


class Wording(NamedTuple):
    question: str
    answers: tuple[str, ...]
    lists_options: bool = True

    def about(self, text: str, images: Sequence[Any] = ()) -> str | list[Any]:
        """Return the prompt. The input is first, so that questions share it in the prefix cache."""
        first, *rest = f"Input:\n{text}\n\n{self.question}".split(IMAGE_MARK, len(images))
        after = (part for pair in zip_longest(images, rest, fillvalue="") for part in pair)
        return [first, *after] if images else first


def wording_of(question: Question) -> Wording:
    values = [option.value for option in question.options]
    # Only quotes tell the text "true" from the boolean.
    is_mixed = len(set(map(type, values))) > 1
    answers = tuple(v if isinstance(v, str) and not is_mixed else json.dumps(v) for v in values)
    if isinstance(question, PredicateQuestion):
        asked = f"Statement or question: {question.instructions}\nIs it true of the input?"
        return Wording(f"{asked} Answer Yes or No.", answers)
    asked = f"Question: {question.instructions}"
    descriptions = [option.description for option in question.options]
    # A score's levels are always listed, since they mean nothing without their scale.
    if (
        isinstance(question, ChoiceQuestion)
        and len(answers) > _MOST_LISTED
        and not any(descriptions)
    ):
        # A model that has not seen the labels would say them as words.
        words = tuple(answer.replace("_", " ") for answer in answers)
        answers = words if len(set(words)) == len(words) else answers
        return Wording(f"{asked}\nAnswer with a short label only.", answers, lists_options=False)
    listed = "\n".join(
        f"- {answer}: {description}" if description else f"- {answer}"
        for answer, description in zip(answers, descriptions, strict=True)
    )
    return Wording(f"{asked}\nOptions:\n{listed}\nAnswer with one of the options only.", answers)
