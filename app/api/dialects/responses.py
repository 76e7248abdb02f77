"""/v1/responses"""

import json
from collections.abc import Iterator

from app.api.dialects.base import Answer, Call, Dialect, Tool, entries
from app.api.wire import Json, error_object, to_bytes
from grammar_cache.errors import RailbedError


class Responses(Dialect):
    format_field = "text.format"
    _next_event = 0

    @staticmethod
    def tools(body: Json) -> Iterator[Tool]:
        for tool in entries(body.get("tools")):
            match tool:
                case {"type": "function", "name": str(name)}:
                    yield Tool(name, tool.get("parameters"), tool.get("strict"))
                case {"type": "custom", "name": str(name)}:
                    yield Tool(name, takes_json=False)
                case {"type": "namespace", "name": str(namespace)}:
                    for inner in Responses.tools(tool):
                        yield inner._replace(name=f"{namespace}__{inner.name}")

    def read_whole(self, response: Json) -> list[Answer]:
        answer = Answer()
        for position, item in enumerate(response["output"]):
            name = "__".join(filter(None, [item.get("namespace"), item.get("name")]))
            if item["type"] == "message":
                answer.content += "".join(part.get("text", "") for part in item["content"])
            elif item["type"].endswith("_call"):
                is_function = item["type"] == "function_call"
                answer.calls[position] = Call(name, item["arguments"] if is_function else None)
                self._mark_if_cut(item)
        return [answer]

    def read_event(self, event: Json) -> list[Answer]:
        if event["type"] in ("response.completed", "response.incomplete"):
            return self.read_whole(event["response"])
        self._next_event = event.get("sequence_number", 0) + 1
        if event["type"] == "response.output_item.done":
            self._mark_if_cut(event["item"])
        return []

    def error_event(self, error: RailbedError) -> bytes:
        # The protocol has the fields at the top. The SDK raises only if they are under `error`.
        described = error_object(error)
        event = {**described, "type": "error", "sequence_number": self._next_event}
        return b"event: error\ndata: " + to_bytes({**event, "error": described}) + b"\n\n"

    def _mark_if_cut(self, item: Json) -> None:
        is_call = item["type"] == "function_call"
        if is_call and self.attempt.ran_out_of_tokens(0) and not _is_json(item["arguments"]):
            item["status"] = "incomplete"
            self.edited = True


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
