"""Render chat prompts that end where the model's answer begins."""

from collections.abc import Callable
from typing import Any, NamedTuple

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.serve.engine.protocol import ErrorResponse

from app.engine.client.markup import Markup
from app.engine.prompts.images import PromptImages
from app.errors import ContextFull, InvalidRequest, NotFound
from grammar_cache.vocabulary import Vocabulary

# Chat templates have two names for this switch.
_NO_THINKING = {"enable_thinking": False, "thinking": False}


class Model(NamedTuple):
    name: str
    adapter: Any


class ChatPrompts:
    def __init__(self, state: Any, markup: Markup, vocabulary: Vocabulary) -> None:
        """Take the models and the renderer from `state`, the state of vLLM's app."""
        self._models = state.openai_serving_models
        self._renderer = state.online_renderer
        self._markup = markup
        self.images: PromptImages = state.prompt_images
        self.stop_tokens = vocabulary.stop_tokens
        self._gap: str | None = None
        self._tokens = tokens = vocabulary.tokens
        self.marks = {m.decode(): tokens.index(m) for m in (b".", b"\n") if m in tokens}
        """These texts can end a short answer. Each maps to its token."""

    def model(self, name: str | None) -> Model:
        if not name or self._models.is_base_model(name):
            return Model(name or self._models.model_name(), None)
        if name not in self._models.lora_requests:
            raise NotFound(f"The model {name!r:.200} does not exist.")
        return Model(name, self._models.lora_requests[name])

    def encode(self, text: str) -> list[int]:
        return list(self._markup.tokenizer.encode(text, add_special_tokens=False))

    async def reply_encoder(self) -> Callable[[str], list[int]]:
        """Return the way to encode a reply, which begins with a space after "Assistant:"."""
        if self._gap is None:
            last = (await self.render("Hi", None))["prompt_token_ids"][-1]
            # Some tokenizers add that space by themselves.
            ending, first = self._tokens[last], self._tokens[self.encode("Hi")[0]]
            self._gap = " " if ending.endswith(b":") and not first.startswith(b" ") else ""
        return lambda text: self.encode(f"{self._gap}{text}")

    def require_room(self, tokens: int) -> None:
        if tokens >= (most := self._renderer.model_config.max_model_len):
            raise ContextFull(tokens, most)

    async def render(self, content: str | list[Any], cache_salt: str | None) -> dict[str, Any]:
        """Render one user message, and close any thinking that the template opens."""
        request = ChatCompletionRequest(
            messages=[], chat_template_kwargs=_NO_THINKING, cache_salt=cache_salt or None
        )
        request.messages = [{"role": "user", "content": content}]  # A loaded image is not JSON.
        if isinstance(rendered := await self._renderer.render_chat(request), ErrorResponse):
            raise InvalidRequest(rendered.error.message)
        tokens = rendered[1][0]["prompt_token_ids"]
        opening = self._markup.answer_opening(tokens)
        tokens = [*tokens, *(self.encode(opening) if opening else ())]
        return dict(rendered[1][0], prompt_token_ids=tokens)
