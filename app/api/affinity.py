"""What a request shares with others, as a session id that finds the replica that has it cached.

Serve's proxies run this before any key is checked, so it builds no object for most of a body.
"""

import hashlib
import re
from uuid import uuid4

import msgspec
from msgspec import Raw, Struct

SESSION_HEADER = "x-session-id"
_KEY = "[0-9a-f]{16}"
_DERIVED = re.compile(f"railbed {_KEY} ({_KEY})")
_RESPONSE_ID = re.compile(f"resp_({_KEY})")
# Texts that agree this far have a prefix that is worth finding.
_PROMPT_CHARACTERS = 1024


class _Message(Struct):
    role: str | None = None
    content: Raw = Raw()


class _Opening(Struct, array_like=True):
    """Later messages are skipped unread."""

    first: _Message | None = None
    second: _Message | None = None
    third: _Message | None = None
    fourth: _Message | None = None


class _Shared(Struct):
    """These fields come before the conversation in a prompt."""

    tools: Raw = Raw()
    system: Raw = Raw()
    instructions: Raw = Raw()
    response_format: Raw = Raw()
    text: Raw = Raw()
    output_config: Raw = Raw()
    output_format: Raw = Raw()
    structured_outputs: Raw = Raw()
    guided_json: Raw = Raw()
    guided_choice: Raw = Raw()
    questions: Raw = Raw()
    prompt_cache_key: Raw = Raw()


class _Body(_Shared):
    messages: _Opening = msgspec.field(default_factory=_Opening)
    input: _Opening | str = ""
    prompt: str = ""
    previous_response_id: str | None = None


def session_of(sent: bytes) -> str | None:
    """Return "railbed SHARED CONVERSATION", which `deploy/routing.py` reads."""
    try:
        body = msgspec.json.decode(sent, type=_Body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    parts = [bytes(getattr(body, name)) for name in _Shared.__struct_fields__]
    if isinstance(body.input, str):
        opening, first = body.messages, (body.input + body.prompt)[:_PROMPT_CHARACTERS].encode()
    else:
        opening, first = body.input, b""
    for message in filter(None, msgspec.structs.astuple(opening)):
        if message.role not in ("system", "developer"):
            first = bytes(message.content)
            break
        parts.append(bytes(message.content))
    earlier = _RESPONSE_ID.match(body.previous_response_id or "")
    conversation = earlier[1] if earlier else _key([*parts, first])
    has_shared = any(part not in (b"", b"null", b"[]", b'""') for part in parts)
    return f"railbed {_key(parts) if has_shared else conversation} {conversation}"


def new_response_id(session: str) -> str:
    """The id names the conversation, of which a follow-up request sends nothing else."""
    derived = _DERIVED.fullmatch(session)
    return f"resp_{derived[1] if derived else ''}{uuid4().hex}"


def _key(parts: list[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
