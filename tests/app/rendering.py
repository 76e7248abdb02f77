"""The way of a request up to the engine, through vLLM's real request models and renderer."""

import copy
from dataclasses import replace
from pathlib import Path

import msgspec
from pydantic import ValidationError
from vllm.config import ModelConfig, VllmConfig
from vllm.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from vllm.entrypoints.anthropic.serving import AnthropicServingMessages
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.entrypoints.serve.engine.protocol import ErrorResponse
from vllm.exceptions import VLLMClientError
from vllm.renderers.online_renderer import OnlineRenderer
from vllm.renderers.registry import renderer_from_config

import app.engine
from app.api.dialects import DIALECTS
from app.api.request.history import without_surrogates
from app.api.request.reading import read_request
from app.api.request.restating import restate_request
from app.engine.prompts.full_context import report_full_contexts
from app.engine.start.handlers import with_prefill
from app.errors import InvalidRequest
from app.settings import ReplicaSettings
from tests.models import COMMITS

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
MODEL, CONTEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", 2048
# The default template, after the things that only other models' templates show.
TEMPLATE = (
    "{{ reasoning_effort }}{% for each in messages %}{{ each.name }}{{ each.reasoning }}"
    "{% endfor %}{% for each in tools or [] %}{{ each.function.defer_loading or '' }}{% endfor %}"
) + next(Path(app.engine.__file__).parent.glob("start/chat_templates/*.jinja")).read_text()


class Renderer:
    def __init__(self):
        model = ModelConfig(MODEL, revision=COMMITS[MODEL], max_model_len=CONTEXT)
        renderer = renderer_from_config(VllmConfig(model_config=model))
        self.tokenizer, self.settings = renderer.get_tokenizer(), ReplicaSettings(model=MODEL)
        self.online = OnlineRenderer(
            model,
            renderer,
            request_logger=None,
            chat_template=TEMPLATE,
            chat_template_content_format="auto",
            enable_auto_tools=True,
            tool_parser="hermes",
        )
        report_full_contexts(self.online, self.settings.limits.prompt_size)

    def read(self, route, body):
        """Return the demands, and the body as vLLM gets it."""
        before, dialect = copy.deepcopy(body), DIALECTS[route]
        sent = without_surrogates(body)
        demands = read_request(sent, dialect, self.settings.limits, "id")
        restated = restate_request(sent, dialect, demands)
        assert body == before
        return demands, copy.deepcopy(restated)

    async def prompt(self, route, body):
        return (await self.render(route, body))[0]

    async def render(self, route, body):
        """Return all that the engine gets: the prompt, the sampling parameters and the demands."""
        demands, body = self.read(route, body)
        try:
            request, prompt = await self._render(route, body)
            params = request.to_sampling_params(99, {})
        except ValidationError as error:
            said = [f"{each['loc']}: {each['msg']}" for each in error.errors()]
            raise InvalidRequest("; ".join(said)) from None
        except (VLLMClientError, ValueError) as error:
            raise InvalidRequest(str(error)) from None
        params.structured_outputs = None  # The demands take its place.
        sampling = (
            msgspec.structs.asdict(params),
            request.build_tok_params(self.online.model_config),
        )
        text = self.tokenizer.decode(prompt["prompt_token_ids"])
        return text, sampling, replace(demands, limits=None)

    async def _render(self, route, body):
        if route == RESPONSES:
            request = ResponsesRequest(**body)
            return request, _raised(await self.online.render_responses(request)).engine_input
        if route == COMPLETIONS:
            request = CompletionRequest(**body)
            return request, _raised(await self.online.render_completion(request))[0]
        if route == MESSAGES:
            asked = AnthropicMessagesRequest(**{"model": "m", "max_tokens": CONTEXT} | body)
            request = with_prefill(AnthropicServingMessages.to_chat_completion_request, asked)
        else:
            request = ChatCompletionRequest(**body)
        return request, _raised(await self.online.render_chat(request))[1][0]


def _raised(result):
    if isinstance(result, ErrorResponse):
        raise InvalidRequest(result.error.message)
    return result
