"""/v1/chat/completions"""

from collections.abc import Iterator

from app.api.dialects.base import Answer, Call, Dialect, Tool, entries
from app.api.wire import Json
from app.attempt import Attempt


class Chat(Dialect):
    def __init__(self, attempt: Attempt, request: Json) -> None:
        super().__init__(attempt, request)
        self._answers: dict[int, Answer] = {}

    @staticmethod
    def tools(body: Json) -> Iterator[Tool]:
        for tool in entries(body.get("tools")):
            match tool:
                case {"function": {"name": str(name)} as function}:
                    yield Tool(name, function.get("parameters"), function.get("strict"))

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
            call = answer.calls.setdefault(piece.get("index", position), Call())
            function = piece.get("function") or {}
            call.name += function.get("name") or ""
            call.arguments = (call.arguments or "") + (function.get("arguments") or "")
        return answer

    def _finish(self, choice: Json, answer: Answer) -> Answer:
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
