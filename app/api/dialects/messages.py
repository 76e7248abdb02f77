"""/v1/messages, Anthropic's protocol."""

import json
from collections.abc import Iterator
from typing import Any

from app.api.dialects.base import Answer, Call, Declaration, Dialect
from app.api.dialects.typed_tools import with_definition, with_examples
from app.api.wire import Json, entries, error_object, error_type
from app.attempt import Attempt
from app.errors import ContextFull
from grammar_cache.errors import RailbedError


class Messages(Dialect):
    format_field = "output_config.format"

    def __init__(self, attempt: Attempt, request: Json) -> None:
        super().__init__(attempt, request)
        self._answer = Answer()

    @staticmethod
    def with_all_tools(body: Json) -> Json:
        tools = [with_examples(with_definition(tool)) for tool in entries(body.get("tools"))]
        return body | {"tools": tools} if tools else body

    @staticmethod
    def tools(body: Json) -> Iterator[Declaration]:
        """Yield the tools that remain once the messages have added and removed theirs."""
        declared = entries(body.get("tools")).copy()
        is_removed: dict[str, bool] = {}
        for block in _blocks(body):
            match block:
                case {"type": "tool_addition" | "tool_removal" as kind, "tool": dict(change)}:
                    declared.append(tool := change.get("definition", change))
                    if isinstance(tool, dict):
                        is_removed[str(tool.get("name"))] = kind == "tool_removal"
        for tool in declared:
            match tool:
                case {"name": str(name), "input_schema": dict(schema)} if not is_removed.get(name):
                    yield Declaration(name, {"type": "object", **schema}, tool.get("strict"))

    def read_whole(self, response: Json) -> list[Answer]:
        for position, block in enumerate(response["content"]):
            if block["type"] == "text":
                self._answer.content += block["text"]
            elif block["type"] == "tool_use":
                arguments = json.dumps(block["input"], ensure_ascii=False)
                self._answer.calls[position] = Call(block["name"], arguments)
        self._answer.holder = response
        return [self._answer]

    def read_event(self, event: Json) -> list[Answer]:
        match event:
            case {"type": "content_block_start", "content_block": {"type": "tool_use"} as block}:
                self._answer.calls[event["index"]] = Call(block["name"])
            case {"delta": {"type": "text_delta", "text": text}}:
                self._answer.content += text
            case {"delta": {"type": "input_json_delta", "partial_json": text}}:
                self._answer.calls[event["index"]].arguments += text
            case {"type": "content_block_stop", "index": index} if index in self._answer.calls:
                return [Answer(calls={index: self._answer.calls[index]})]
            case {"type": "message_delta"}:
                self._answer.holder = event
                return [self._answer]
        return []

    @classmethod
    def error_body(cls, error: RailbedError, request_id: str) -> Json:
        described = error_object(error, request_id)
        if isinstance(error, ContextFull):
            described["message"] = f"prompt is too long: {error.size} > {error.most} maximum"
        return cls.restated_error(described, error.status, request_id)

    @classmethod
    def restated_error(cls, error: Json, status: int, request_id: str) -> Json:
        described = error | {"type": error_type(status), "request_id": request_id}
        return {"type": "error", "error": described, "request_id": request_id}

    def error_event(self, error: RailbedError) -> bytes:
        return b"event: error\ndata: " + self.error_data(error) + b"\n\n"


class CountTokens(Messages):
    """Counting is a dialect so that the count includes the shown schema and the typed tools."""

    generates = has_events = False


def _blocks(body: Json) -> Iterator[Any]:
    for message in entries(body.get("messages")):
        if isinstance(message, dict):
            yield from entries(message.get("content"))
