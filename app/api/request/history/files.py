"""Files and documents in a message, as text for the prompt."""

import base64
import io
from typing import Any

from app.api.wire import Json
from app.errors import InvalidRequest


def file_as_text(file: Json, kind: str) -> str:
    """Return the text of an OpenAI file part, under its name."""
    for name in ("file_id", "file_url"):
        if file.get(name):
            raise InvalidRequest(
                f"`{name}` is not supported: this server stores and fetches no files. "
                f"Send the text in the `file_data` of the `{kind}` part."
            )
    return with_heading(decoded(file.get("file_data"), "file_data"), filename=file.get("filename"))


def decoded(data: Any, field: str) -> str:
    """Return the UTF-8 text in base64 `data`, which may be a data URL."""
    try:
        content = base64.b64decode("".join(data.rpartition(",")[2].split()), validate=True)
    except (AttributeError, ValueError):
        raise InvalidRequest(f"`{field}` must be base64, or a data URL with base64.") from None
    not_text = InvalidRequest(
        f"`{field}` is not UTF-8 text. This server reads no PDF or other binary file."
    )
    if content.startswith(b"%PDF-") or b"\0" in content:
        raise not_text
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise not_text from None


def with_heading(text: str, **labels: Any) -> str:
    return "\n".join([*(f"{name}: {value}" for name, value in labels.items() if value), text])
