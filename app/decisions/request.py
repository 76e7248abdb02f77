"""The body of POST /v1/decisions, as the openai SDK sends it."""

import json
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StrictStr,
    ValidationError,
)
from pydantic.dataclasses import dataclass

from app.errors import InvalidRequest, check_length
from app.images.parts import image_urls
from app.settings import Limits
from grammar_cache.service.settings import StrictModel

MAX_OPTION_CHARACTERS = 1000
IMAGE_MARK = "\ufdd0"
"""This stands for an image in the input's text. Unicode keeps it for a program's own use."""


def _as_text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(map(_part, _listed(content)))


def _without_images(content: Any) -> str:
    if any(image_urls(content)):
        raise ValueError("images belong in `input`")
    return _as_text(content)


def _listed(content: Any) -> list[Any]:
    if not isinstance(content, list):
        raise ValueError("it must be text or a list")
    return content


def _part(part: Any) -> str:
    match part:
        case {"type": "input_image", "image_url": str()}:
            return IMAGE_MARK
        case {"text": str(text)} | {"refusal": str(text)}:
            return text
        case {"type": "input_json", "data": data}:
            return json.dumps(data, ensure_ascii=False)
    raise ValueError("a part must be text, JSON, or an `input_image` with an `image_url`")


def _as_transcript(given: Any) -> str:
    """Join the items into one text, which suits any chat template."""
    if isinstance(given, str):
        return given
    turns = list(map(_turn, _listed(given)))
    if len(turns) == 1 and turns[0][0] == "user":
        return turns[0][1]
    return "\n".join(f"{speaker}: {text}" for speaker, text in turns)


def _turn(item: Any) -> tuple[str, str]:
    match item:
        case {"role": "user" | "assistant" | "system" | "developer" as role, "content": content}:
            return role, _as_text(content)
        case {"type": "function_call", "name": str(name), "arguments": str(text)} | {
            "type": "custom_tool_call",
            "name": str(name),
            "input": str(text),
        }:
            return _with_call_id("tool call", item), f"{name}({text})"
        case {"type": "function_call_output" | "custom_tool_call_output", "output": output}:
            return _with_call_id("tool result", item), _as_text(output)
    raise ValueError("an item must be a message, a tool call or its output")


def _with_call_id(speaker: str, item: dict[str, Any]) -> str:
    """Show the id, since results need not come in the order of their calls."""
    return f"{speaker} {item.get('call_id') or ''}".rstrip()


def _require_unique(options: list[Any]) -> list[Any]:
    seen = set()
    for option in options:
        if option.value in seen:
            raise ValueError(f"{option.value!r:.60} is given twice")
        seen.add(option.value)
    return options


_Text = Annotated[str, Field(min_length=1), BeforeValidator(_without_images)]
_Option = Annotated[StrictStr, Field(min_length=1, max_length=MAX_OPTION_CHARACTERS)]
_Options = Field(min_length=2, fail_fast=True), AfterValidator(_require_unique)


# A request can have 100,000 options, and a model takes several times the memory of a dataclass.
@dataclass(slots=True, config=StrictModel.model_config)
class Choice:
    value: _Option | StrictBool
    description: str | None = None


@dataclass(slots=True, config=StrictModel.model_config)
class Level:
    value: _Option = Field(alias="label")
    description: str | None = None


class _Question(StrictModel):
    instructions: _Text
    name: str | None = None


class PredicateQuestion(_Question):
    type: Literal["predicate"]

    @property
    def options(self) -> list[Choice]:
        return [Choice(value="Yes"), Choice(value="No")]


class ChoiceQuestion(_Question):
    type: Literal["choice"]
    options: Annotated[list[Choice], *_Options] = Field(alias="choices")


class ScoreQuestion(_Question):
    type: Literal["score"]
    options: Annotated[list[Level], *_Options] = Field(alias="levels")


Question = PredicateQuestion | ChoiceQuestion | ScoreQuestion


class DecisionOptions(StrictModel):
    calibrate: StrictBool | None = None
    """True divides by the prior in full, false never does, and None does where that is safe."""


class DecisionRequest(BaseModel):
    input: Annotated[str, BeforeValidator(_as_transcript)]
    questions: list[Annotated[Question, Field(discriminator="type")]] = Field(
        min_length=1, fail_fast=True
    )
    model: str | None = None
    prompt_cache_key: str | None = None
    railbed: DecisionOptions = DecisionOptions()
    images: list[str] = Field([], exclude=True)
    """These are the URLs of the input's images, in the order of their marks."""


def read_decision_request(body: dict[str, Any], limits: Limits) -> DecisionRequest:
    check_length("questions", body.get("questions"), limits.questions)
    try:
        images = list(image_urls(body.get("input")))
        request = DecisionRequest.model_validate(body | {"images": images})
        request.model_dump_json()  # This fails on a lone surrogate.
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise InvalidRequest(f"`{'.'.join(map(str, first['loc'])):.200}`: {message}.") from None
    except ValueError:
        raise InvalidRequest("The request holds a lone surrogate.") from None
    for number, question in enumerate(request.questions):
        if len(question.options) > limits.options:
            raise InvalidRequest(
                f"`questions.{number}` has more options than the limit of {limits.options}."
            )
    return request
