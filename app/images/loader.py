"""Loading a request's images within the limits, and away from the event loop."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import NamedTuple

from PIL import Image

from app.callers.caller import Caller
from app.callers.slots import Slots
from app.errors import InvalidRequest
from app.images.decoding import count_pixels, decode
from app.images.fetching import BadImage, Fetcher
from app.images.parts import check_image_count
from app.settings import Limits
from grammar_cache.errors import RequestTooLarge

# A request uses one at a time.
_THREADS = 4


class Loaded(NamedTuple):
    image: Image.Image
    file: bytes


class ImageLoader:
    def __init__(self, limits: Limits, fetcher: Fetcher) -> None:
        self._limits = limits
        self._fetcher = fetcher
        self._threads = ThreadPoolExecutor(_THREADS)
        # A small file can have many pixels, so all requests share a budget of them.
        self._pixels = Slots(2 * limits.image_pixels)
        # Pillow's own limit is below a phone's largest photo.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, limits.image_pixels)

    @asynccontextmanager
    async def loading(self, urls: Sequence[str], caller: Caller) -> AsyncIterator[list[Loaded]]:
        """Decode nothing until all are within the limits. Keep the images only inside the block."""
        files, pixels = await self._fetch(urls)
        async with self._pixels.hold(replace(caller, max_concurrent=None), pixels):
            loaded = []
            for number, file in enumerate(files, 1):
                with _blaming(number):
                    image = await asyncio.wrap_future(self._threads.submit(decode, file))
                loaded.append(Loaded(image, file))
            yield loaded

    async def _fetch(self, urls: Sequence[str]) -> tuple[list[bytes], int]:
        """Return the files, and how many pixels they have in all."""
        limits = self._limits
        check_image_count(len(urls), limits)
        files, size, pixels = [], 0, 0
        for number, url in enumerate(urls, 1):
            with _blaming(number):
                files.append(file := await self._fetcher.fetch(url, limits.image_size - size))
                if (size := size + len(file)) > limits.image_size:
                    raise _too_large(limits.image_size, "bytes")
                try:
                    pixels += await asyncio.to_thread(count_pixels, file)
                except Image.DecompressionBombError:
                    raise _too_large(limits.image_pixels, "pixels") from None
                if pixels > limits.image_pixels:
                    raise _too_large(limits.image_pixels, "pixels")
        return files, pixels


def _too_large(limit: int, unit: str) -> RequestTooLarge:
    return RequestTooLarge(f"The request's images have more than the limit of {limit} {unit}.")


@contextmanager
def _blaming(number: int) -> Iterator[None]:
    try:
        yield
    except BadImage as error:
        raise InvalidRequest(f"Image {number} of the request {error}.") from None
