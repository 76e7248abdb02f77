"""Send requests, and decide which responses are final answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx

from app.bulk.answers import Answer
from app.bulk.errors import BatchError, Unanswered
from app.bulk.patience import Fault, Unavailable, patiently
from app.bulk.requests import Request

# An output line is one complete response, so streaming and background fields are dropped.
_DELIVERY_FIELDS = ("stream", "stream_options", "background")
_ROUTES_THAT_NEED_A_MODEL = ("/v1/messages",)
# Any other 4xx is about the address, the model or a gateway, and must not be recorded as final.
_STATUSES_OF_A_BAD_LINE = (400, 413, 422)
# A low-priority request may wait a long time in the server's queue.
_TIMEOUT = httpx.Timeout(3600, connect=10)
# An address where nothing has answered yet is more often mistyped than restarting.
_FIRST_CONTACT_S = 10
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class Server:
    url: str
    api_key: str | None
    model: str | None
    patience_s: float

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise BatchError(f"--url {self.url} is not an address: {error}.") from None
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise BatchError(f"--url {self.url} is not an address like http://127.0.0.1:8000.")
        if self.api_key and not all("!" <= each <= "~" for each in self.api_key.strip()):
            raise BatchError("The API key must be ASCII, with no spaces or control characters.")


class Client:
    def __init__(self, server: Server, on_wait: Callable[[str], None]) -> None:
        self._server, self._on_wait = server, on_wait
        self.models: list[str] = []
        self._has_made_contact = False
        self._answer_count = 0

    def connect(self) -> httpx.AsyncClient:
        """Return a client for one slot. A shared pool would scan every connection per request."""
        headers = {"X-Priority": "low", "Content-Type": "application/json"}
        if key := (self._server.api_key or "").strip():
            headers["Authorization"] = f"Bearer {key}"
        base_url = self._server.url.rstrip("/").removesuffix("/v1")
        return httpx.AsyncClient(
            base_url=base_url,
            headers=headers,
            timeout=_TIMEOUT,
            verify=_tls(),
            transport=self.transport(),
        )

    def transport(self) -> httpx.AsyncBaseTransport | None:
        return None

    async def greet(self) -> None:
        """List the models, which finds a wrong address or key before any line is sent."""
        try:
            async with self.connect() as http:
                answer = await self._persist(http, http.build_request("GET", "/v1/models"))
        except Unanswered as error:
            raise BatchError(f"Cannot list the models of {self._server.url}: {error}") from None
        match answer.body:
            case {"data": [{"id": str()}, *_] as models}:
                self.models = [model["id"] for model in models]
            case _:
                raise BatchError(f"{self._server.url} lists no models: {describe(answer)}")

    async def ask(self, http: httpx.AsyncClient, request: Request) -> Answer:
        body = self._body(request)
        post = http.build_request("POST", request.route, content=json.dumps(body))
        answers_before = self._answer_count
        try:
            answer = await self._persist(http, post)
        except Unavailable as error:
            if self._answer_count > answers_before:
                raise
            raise BatchError(
                f"{self._server.url} gives no answer within --patience "
                f"{self._server.patience_s} seconds: {error}"
            ) from None
        self._answer_count += 1
        if answer.status_code >= 400:
            self.require_final(answer, body.get("model"))
        return answer

    def require_final(self, refusal: Answer, model: object) -> None:
        """Raise unless the refusal is about the line itself, and so is the line's answer."""
        # Most routes refuse an unknown model with a 404, but `/generate` does with a 400.
        if model and model not in self.models:
            error_type = BatchError if self._server.model else Unanswered
            raise error_type(
                f"{self._server.url} has no model {model!r:.80}. "
                f"Set --model to one of: {', '.join(self.models):.300}"
            )
        if refusal.status_code not in _STATUSES_OF_A_BAD_LINE:
            raise Unanswered(describe(refusal))

    def _body(self, request: Request) -> dict[str, Any]:
        body = {name: value for name, value in request.body.items() if name not in _DELIVERY_FIELDS}
        if self._server.model:
            body["model"] = self._server.model
        elif request.route in _ROUTES_THAT_NEED_A_MODEL and not body.get("model"):
            body["model"] = self.models[0]
        return body

    def _patience_s(self) -> float:
        patience_s = self._server.patience_s
        return patience_s if self._has_made_contact else min(patience_s, _FIRST_CONTACT_S)

    async def _persist(self, http: httpx.AsyncClient, request: httpx.Request) -> Answer:
        return await patiently(self._patience_s, self._on_wait)(self._try, http, request)

    async def _try(self, http: httpx.AsyncClient, request: httpx.Request) -> Answer:
        try:
            response = await http.send(request)
        except httpx.ReadTimeout:
            raise Fault(f"nothing came in {_TIMEOUT.read:.0f} seconds") from None
        except httpx.RequestError as error:
            raise Unavailable(f"no connection: {str(error) or type(error).__name__}") from None
        self._has_made_contact |= response.status_code != 404
        return _final_answer(response)


def _final_answer(response: httpx.Response) -> Answer:
    try:
        body, is_json = response.json(), True
    except ValueError:
        body, is_json = {"error": {"message": response.text}}, False
    status = response.status_code
    request_id = response.headers.get("x-request-id") or response.headers.get("request-id", "")
    answer = Answer(status, request_id, body)
    if status in (401, 403):
        raise BatchError(
            f"The server refuses the key. Set --api-key or RAILBED_API_KEY. {describe(answer)}"
        )
    # While Ray Serve starts, its proxy answers every route with a 404 in plain text.
    if status in (429, 502, 503) or (status == 404 and not is_json):
        raise Unavailable(describe(answer), response.headers.get("retry-after", ""))
    if (response.is_success and is_json) or (response.is_client_error and status != 408):
        return answer
    raise Fault(describe(answer))


def describe(answer: Answer) -> str:
    match answer.body:
        case {"error": {"message": str(message)}}:
            return f"{answer.status_code} {message:.300}"
    return f"{answer.status_code} {json.dumps(answer.body):.300}"
