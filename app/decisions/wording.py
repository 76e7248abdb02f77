"""How a question is put to the model, and how each option would be answered."""

import json
from typing import NamedTuple

from app.decisions.request import PredicateQuestion, Question

EMPTY_INPUTS = ("N/A", "", "[MASK]")
"""What the model says of these is its bias, and not its reading of an input."""
# A list comes after the input, so each request pays for it.
_MOST_LISTED = 20


class Wording(NamedTuple):
    question: str
    answers: tuple[str, ...]

    def about(self, text: str) -> str:
        """The input is first, so that all the questions share it in the prefix cache."""
        return f"Input:\n{text}\n\n{self.question}"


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
    if len(answers) > _MOST_LISTED and not any(descriptions):
        # A model that has not seen the labels would say them as words.
        words = tuple(answer.replace("_", " ") for answer in answers)
        answers = words if len(set(words)) == len(words) else answers
        return Wording(f"{asked}\nAnswer with a short label only.", answers)
    listed = "\n".join(
        f"- {answer}: {description}" if description else f"- {answer}"
        for answer, description in zip(answers, descriptions, strict=True)
    )
    return Wording(f"{asked}\nOptions:\n{listed}\nAnswer with one of the options only.", answers)
