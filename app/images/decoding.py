"""From an image's file to the pixels that a person would see."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageOps, UnidentifiedImageError

from app.images.fetching import BadImage

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF")
# No model looks at more, and vLLM resizes the images of all requests on one thread.
KEPT_PIXELS = 4096 * 4096


def count_pixels(file: bytes) -> int:
    """Read only the file's header."""
    with _opened(file) as image:
        # A phone's JPEG can have a depth map or a gain map as a second frame.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise BadImage("has several pages or frames: send each as an image of its own")
        return image.width * image.height


def decode(file: bytes) -> Image.Image:
    """Return the image upright, in RGB, and on white where it is transparent."""
    with _opened(file) as image:
        image.draft(None, _kept_size(image))  # A JPEG can be decoded at a half, or less.
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Converting a 16-bit scan would clip it to white.
            image = image.convert("I").point(lambda level: level / 257)
        if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
            image = image.convert(mode)
        image = image.resize(_kept_size(image))
        seen = Image.new("RGB", image.size, "white")
        seen.paste(image, mask=image if mode == "RGBA" else None)
        return seen


def _kept_size(image: Image.Image) -> tuple[int, int]:
    scale = min(math.sqrt(KEPT_PIXELS / (image.width * image.height)), 1)
    return max(int(image.width * scale), 1), max(int(image.height * scale), 1)


@contextmanager
def _opened(file: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(file), formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise BadImage(f"is in none of the formats {', '.join(_FORMATS)}") from None
    except (BadImage, Image.DecompressionBombError):
        raise
    except Exception as error:  # Each of Pillow's readers has its own exceptions for a bad file.
        raise BadImage(f"is damaged ({error!s:.100})") from None
