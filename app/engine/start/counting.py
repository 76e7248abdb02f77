"""Counting the prompt of a Responses request, which vLLM has no route for."""

from typing import Any

from pydantic import TypeAdapter, ValidationError
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.entrypoints.serve.engine.protocol import ErrorResponse

from app.attempt import attempting
from app.demands import Demands
from app.engine.client.failures import errors_translated
from app.engine.prompts.chat import ChatPrompts
from app.engine.start.validation import quicken
from app.errors import ContextFull, InvalidRequest, first_fault


class TokenCounter:
    def __init__(self, renderer: Any, prompts: ChatPrompts) -> None:
        self._renderer, self._prompts = renderer, prompts
        self._requests = TypeAdapter(ResponsesRequest)
        quicken(self._requests)

    async def count(self, demands: Demands, body: dict[str, Any]) -> int:
        """Count the prompt that generation would use, even if it overfills the context."""
        try:
            with errors_translated(demands.request_id):
                async with attempting(demands):  # The renderer finds the schema to show there.
                    rendered = await self._renderer.render_responses(
                        self._read(body), skip_mm_cache=True
                    )
        except ContextFull as full:
            if full.exact_tokens is None:
                raise
            return full.exact_tokens
        if isinstance(rendered, ErrorResponse):
            raise InvalidRequest(rendered.error.message)
        return len(rendered.engine_input["prompt_token_ids"])

    def _read(self, body: dict[str, Any]) -> Any:
        try:
            request = self._requests.validate_python(body)
        except ValidationError as error:
            raise first_fault(error) from None
        self._prompts.model(request.model)  # This refuses a model that is not here.
        return request
