"""Finding the images in a request, in the spelling of any dialect."""

from collections.abc import Iterator
from typing import Any

from app.errors import InvalidRequest
from app.settings import Limits

_IMAGE_TYPES = ("image", "image_url", "input_image")
_HOLDS_PARTS = ("content", "output", "source")


def image_url(part: Any) -> str | None:
    """Return the URL of an image, or None for any other part. Anthropic's may be bare base64."""
    match part:
        case dict() if part.get("type") not in (None, *_IMAGE_TYPES):
            return None
        case {"image_url": str(url) | {"url": str(url)}}:
            return url
        case {"type": "image", "source": {"url": str(url)} | {"data": str(url)}}:
            return url
    return None


def image_urls(messages: Any) -> Iterator[str]:
    """Yield the URL of each image, also from tool results and documents."""
    if (url := image_url(messages)) is not None:
        yield url
    elif isinstance(messages, list):
        for each in messages:
            yield from image_urls(each)
    elif isinstance(messages, dict):
        yield from image_urls([messages[name] for name in _HOLDS_PARTS if name in messages])


def check_image_count(count: int, limits: Limits) -> None:
    if count and not limits.images:
        raise InvalidRequest("The request has an image, but this server's model takes only text.")
    if count > limits.images:
        raise InvalidRequest(f"The request has {count} images, above the limit of {limits.images}.")
