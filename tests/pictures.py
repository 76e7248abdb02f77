"""Pictures that tests draw, and each dialect's spelling of one."""

import base64
import io

from PIL import Image, ImageDraw, ImageFont


def receipt(shop="Corner Bakery", total="12.50"):
    """Its type is large enough for a small model to read in one tile."""
    image = Image.new("RGB", (512, 512), "white")
    lines = [shop, "", "Bread 4.00", "Cake 8.50", "", f"TOTAL {total}"]
    font = ImageFont.load_default(52)
    ImageDraw.Draw(image).multiline_text((40, 50), "\n".join(lines), "black", font, spacing=14)
    return image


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
