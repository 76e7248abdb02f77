"""vLLM's store of responses, where a constrained one is not `completed` before its final check."""

import asyncio
from typing import Any

from app.attempt import current_recorder
from app.errors import NotFound

_UNCHECKED = "in_progress"


class StoredResponses(dict[str, Any]):
    def __init__(self) -> None:
        self.replays_calls = False
        """Whether vLLM itself puts the calls of a previous response in the next prompt."""
        self.background_tasks: dict[str, asyncio.Task[None]] = {}

    def replace_store_of(self, handler: Any) -> None:
        handler.response_store = self
        self.replays_calls = handler.use_harmony
        self.background_tasks = handler.background_tasks

    def __setitem__(self, response_id: str, response: Any) -> None:
        if response.status == "completed" and current_recorder.get().attempt.demands.is_constrained:
            response = response.model_copy(update={"status": _UNCHECKED})
        super().__setitem__(response_id, response)

    def settle(self, response_id: str | None, status: str) -> None:
        """Give a response its status, if it is waiting for its check."""
        if response_id and (response := self.get(response_id)) and response.status == _UNCHECKED:
            response.status = status

    def calls_in(self, response_id: Any) -> list[dict[str, Any]]:
        """Return the tool calls of a stored response, as input items."""
        if response_id is None:
            return []
        if str(response_id) not in self:
            raise NotFound(f"Response with id {str(response_id)!r:.200} not found.")
        return [
            item.model_dump(exclude_none=True, by_alias=True)
            for item in self[str(response_id)].output
            if item.type in ("function_call", "custom_tool_call")
        ]
