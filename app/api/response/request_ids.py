"""Putting a request's id in the header that Anthropic's SDK reads, and in vLLM's own errors."""

import json

from starlette.datastructures import MutableHeaders
from starlette.types import Message, Send

from app.api.dialects import Dialect
from app.api.wire import to_bytes


def with_request_id(send: Send, request_id: str, dialect: type[Dialect]) -> Send:
    delayed: list[Message] = []

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(raw=list(message.get("headers", ())))
            headers["request-id"] = request_id
            message = {**message, "headers": headers.raw}
            if message["status"] >= 400 and headers.get("content-type") == "application/json":
                delayed.append(message)
                return
        elif delayed:
            start = delayed.pop()
            document = json.loads(message["body"])
            if isinstance(error := document.get("error"), dict) and "request_id" not in error:
                body = to_bytes(dialect.restated_error(error, start["status"], request_id))
                MutableHeaders(raw=start["headers"])["content-length"] = str(len(body))
                message = {**message, "body": body}
            await send(start)
        await send(message)

    return sending
