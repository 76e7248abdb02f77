"""Putting images in a prompt. Every dialect's messages pass here, as chat's."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from itertools import count, groupby
from typing import Any

from vllm.config import ModelConfig
from vllm.exceptions import VLLMValidationError
from vllm.multimodal.media import MediaWithBytes
from vllm.renderers.base import BaseRenderer

from app.attempt import current_recorder
from app.callers.caller import Caller
from app.engine.client.failures import errors_recorded
from app.images.fetching import Fetcher
from app.images.loader import ImageLoader
from app.images.parts import image_url
from app.settings import Limits, ReplicaSettings


def with_image_limit(settings: ReplicaSettings, model: ModelConfig) -> ReplicaSettings:
    """Lower `limits.images` to what the engine takes, which is none for a model of text."""
    sees = model.supports_multimodal_inputs
    most = model.multimodal_config.get_limit_per_prompt("image") if sees else 0
    limits = settings.limits.model_copy(update={"images": min(settings.limits.images, most)})
    return settings.model_copy(update={"limits": limits})


class PromptImages:
    def __init__(self, renderer: BaseRenderer, limits: Limits) -> None:
        """Load the renderer's images in its place. Its own loader has none of our limits."""
        model = renderer.model_config
        fetcher = Fetcher(model.allowed_media_domains or (), model.allowed_local_media_path)
        self._loader = ImageLoader(limits, fetcher)
        self._render, renderer.render_chat_async = renderer.render_chat_async, self._with_images

    @asynccontextmanager
    async def as_parts(self, urls: Sequence[str], caller: Caller) -> AsyncIterator[list[Any]]:
        if not urls:
            yield []  # A request with no image never waits for those of others.
            return
        async with self._loader.loading(urls, caller) as loaded:
            # vLLM finds an image in its caches by the file, which is quicker to hash.
            yield [{"type": "image_pil", "image_pil": MediaWithBytes(*each)} for each in loaded]

    async def _with_images(self, conversations: Any, *args: Any, **options: Any) -> Any:
        (messages,) = conversations
        for message in messages:
            if isinstance(message.get("content"), Iterator):  # Pydantic's can be read only once.
                message["content"] = list(message["content"])
        if not _urls_in(messages):
            return await self._render(conversations, *args, **options)
        messages, recorder = list(_out_of_tool_results(messages)), current_recorder.get()
        async with AsyncExitStack() as held:
            with errors_recorded(recorder):
                loading = self.as_parts(_urls_in(messages), recorder.attempt.demands.caller)
                images = iter(await held.enter_async_context(loading))
            with _refusing_lost_images():
                loaded = [_with_loaded(message, images) for message in messages]
                return await self._render([loaded], *args, **options)


def _parts_of(message: Any) -> list[Any]:
    return list(content) if isinstance(content := message.get("content"), list) else []


def _urls_in(messages: list[Any]) -> list[str]:
    return [url for message in messages for url in map(image_url, _parts_of(message)) if url]


def _with_loaded(message: Any, images: Iterator[Any]) -> Any:
    parts = [next(images) if image_url(part) else part for part in _parts_of(message)]
    # A template that looks at a turn's first part fails on a tool call with no text.
    return message | {"content": parts or message.get("content") or ""}


@contextmanager
def _refusing_lost_images() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its class differs between releases.
        if "Failed to apply prompt replacement" not in str(error):
            raise
        raise VLLMValidationError(
            "An image has no place in the prompt. Either truncation cut it off, or the model's "
            "chat template shows no image in a message of that role."
        ) from None


def _out_of_tool_results(messages: list[Any]) -> Iterator[Any]:
    """Show these images in a user's turn after the results, as many templates show only text."""
    labels = ({"type": "text", "text": f"[Image {number}]"} for number in count(1))
    for are_results, group in groupby(messages, lambda message: message.get("role") == "tool"):
        moved: list[Any] = []
        for message in group:
            parts = _parts_of(message) if are_results else []
            for position, part in enumerate(parts):
                if image_url(part):
                    parts[position] = next(labels)
                    moved += (parts[position], part)
            yield message | {"content": parts} if parts else message
        if moved:
            yield {"role": "user", "content": moved}
