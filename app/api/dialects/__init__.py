"""A dialect is one route's protocol: how it writes tools, answers and errors."""

from app.api.dialects.base import Answer, Declaration, Dialect
from app.api.dialects.chat import Chat, Tokenize
from app.api.dialects.completions import Completions, OutlinesGenerate
from app.api.dialects.messages import CountTokens, Messages
from app.api.dialects.responses import Responses

__all__ = ["DIALECTS", "Answer", "Chat", "Declaration", "Dialect", "Messages", "Responses"]

DIALECTS: dict[str, type[Dialect]] = {
    "/v1/chat/completions": Chat,
    "/v1/completions": Completions,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
    "/v1/messages/count_tokens": CountTokens,
    "/tokenize": Tokenize,
    "/generate": OutlinesGenerate,
}
