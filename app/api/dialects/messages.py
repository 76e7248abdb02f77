"""/v1/messages, Anthropic's protocol."""

import json

from app.api.dialects.base import Answer, Call, Dialect
from app.api.wire import Json, error_object, to_bytes
from app.exchange import Exchange
from grammar_cache.errors import RailbedError


class Messages(Dialect):
    format_field = "output_config.format"

    def __init__(self, exchange: Exchange, request: Json) -> None:
        super().__init__(exchange, request)
        self._answer = Answer()

    def read_whole(self, response: Json) -> list[Answer]:
        for position, block in enumerate(response["content"]):
            if block["type"] == "text":
                self._answer.content += block["text"]
            elif block["type"] == "tool_use":
                arguments = json.dumps(block["input"], ensure_ascii=False)
                self._answer.calls[position] = Call(block["name"], arguments)
        return [self._answer]

    def read_event(self, event: Json) -> list[Answer]:
        match event:
            case {"type": "content_block_start", "content_block": {"type": "tool_use"} as block}:
                self._answer.calls[event["index"]] = Call(block["name"])
            case {"delta": {"type": "text_delta", "text": text}}:
                self._answer.content += text
            case {"delta": {"type": "input_json_delta", "partial_json": text}}:
                self._answer.calls[event["index"]].arguments += text
            case {"type": "message_delta"}:
                return [self._answer]
        return []

    @classmethod
    def error_body(cls, error: RailbedError) -> Json:
        return {"type": "error", "error": error_object(error)}

    def error_event(self, error: RailbedError) -> bytes:
        return b"event: error\ndata: " + to_bytes(self.error_body(error)) + b"\n\n"
