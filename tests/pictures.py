"""Pictures that tests draw, and each dialect's spelling of one."""

import base64
import io

from bench.images import receipt as receipt


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def data_url(image):
    """Take an image, or the bytes of its file."""
    file = image if isinstance(image, bytes) else saved(image)
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"


def chat_image(image):
    return {"type": "image_url", "image_url": {"url": data_url(image)}}


def responses_image(image):
    return {"type": "input_image", "image_url": data_url(image)}


def messages_image(image):
    data = data_url(image).partition(",")[2]
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
