"""/v1/chat/completions"""

from collections.abc import Callable, Iterator
from typing import Any

from app.api.dialects import custom_tools
from app.api.dialects.base import Answer, Call, Declaration, Dialect
from app.api.wire import Json, entries
from app.attempt import Attempt
from app.errors import InvalidRequest


class Chat(Dialect):
    def __init__(self, attempt: Attempt, request: Json) -> None:
        super().__init__(attempt, request)
        self._answers: dict[int, Answer] = {}
        self._inputs: dict[tuple[int, int], custom_tools.InputReader] = {}

    @staticmethod
    def tools(body: Json) -> Iterator[Declaration]:
        for position, tool in enumerate(entries(body.get("tools"))):
            match tool:
                case {"function": {"name": str(name)} as function}:
                    yield Declaration(name, function.get("parameters"), function.get("strict"))
                case {"type": "custom", "custom": {"name": str()} as custom}:
                    yield custom_tools.declaration(custom)
                case _:
                    raise InvalidRequest(
                        f"`tools[{position}]` needs a `function`: an object with the tool's `name`."
                    )

    @staticmethod
    def with_tools_restated(body: Json) -> Json:
        body = body.copy()
        if tools := entries(body.get("tools")):
            body["tools"] = [_as_function(tool, _definition) for tool in tools]
        if choice := body.get("tool_choice"):
            body["tool_choice"] = _as_function(choice, lambda _: {})
        if messages := entries(body.get("messages")):
            body["messages"] = list(map(_with_function_calls, messages))
        return body

    def read_whole(self, response: Json) -> list[Answer]:
        return [
            self._finish(choice, self._add(choice, "message")) for choice in response["choices"]
        ]

    def read_event(self, event: Json) -> list[Answer]:
        read = [(choice, self._add(choice, "delta")) for choice in event.get("choices", ())]
        return [self._finish(*pair) for pair in read if pair[0].get("finish_reason")]

    def _add(self, choice: Json, part: str) -> Answer:
        answer = self._answers.setdefault(choice["index"], Answer(choice["index"]))
        answer.content += choice[part].get("content") or ""
        for position, piece in enumerate(choice[part].get("tool_calls") or ()):
            number = piece.get("index", position)
            call = answer.calls.setdefault(number, Call())
            function = piece.get("function") or {}
            call.name += function.get("name") or ""
            text = function.get("arguments") or ""
            if (tool := self.attempt.demands.tools.get(call.name)) and tool.is_custom:
                text = self._show_as_custom(piece, (answer.index, number))
            call.arguments = (call.arguments or "") + text
        return answer

    def _show_as_custom(self, piece: Json, call: tuple[int, int]) -> str:
        """Rewrite a piece of a function call as a custom one, and return its text."""
        function = piece.pop("function")
        reader = self._inputs.setdefault(call, custom_tools.InputReader())
        text = reader.add(function.pop("arguments", None) or "")
        piece["custom"] = {**function, "input": text}
        if function.get("name"):
            piece["type"] = "custom"
        self.edited = True
        return text

    def _finish(self, choice: Json, answer: Answer) -> Answer:
        answer.holder = choice
        if self.attempt.ran_out_of_tokens(answer.index):
            # vLLM says `tool_calls` if any call was whole, and shows the markup of a cut one.
            choice["finish_reason"] = "length"
            if self.attempt.demands.must_call and "message" in choice:
                choice["message"]["content"] = ""
            self.edited = True
        if self.request.get("echo"):
            answer.content = answer.content.removeprefix(self._echoed())
        return answer

    def _echoed(self) -> str:
        last = self.request["messages"][-1]
        if last.get("role") != "assistant" and self.request.get("add_generation_prompt", True):
            return ""
        content = last.get("content") or ""
        if isinstance(content, str):
            return content
        return "\n".join(part.get("text", "") for part in content)


class Tokenize(Chat):
    """/tokenize is a dialect so that its tokens are those of the chat prompt."""

    generates = has_events = False


def _as_function(given: Any, fields_of: Callable[[Json], Json]) -> Any:
    """Return a custom tool, choice or call as a function's. Anything else is returned as it is."""
    match given:
        case {"type": "custom", "custom": dict(own), **rest} if own and "function" not in rest:
            function = {"name": own.get("name"), **fields_of(own)}
            return {"type": "function", **rest, "function": function}
    return given


def _definition(tool: Json) -> Json:
    return {"description": custom_tools.description_of(tool), "parameters": custom_tools.PARAMETERS}


def _arguments(call: Json) -> Json:
    return {"arguments": custom_tools.as_arguments(call.get("input"))}


def _with_function_calls(message: Any) -> Any:
    match message:
        case {"tool_calls": list(calls)}:
            return message | {"tool_calls": [_as_function(call, _arguments) for call in calls]}
    return message
