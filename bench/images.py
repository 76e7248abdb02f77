"""Read drawn receipts with and without drafts, and count the model's passes.

python -m bench.images http://127.0.0.1:8000
"""

import base64
import io
import json
import os
from collections import Counter
from typing import Any

import httpx
import typer
from PIL import Image, ImageDraw, ImageFont

RECEIPTS = {"Corner Bakery": 12.5, "City Garage": 99.95, "Green Market": 8.2, "Hotel Luna": 240.0}
PROMPT = "Give the shop's name and the total of this receipt, as JSON."
FIELDS = {"shop": {"type": "string"}, "total": {"type": "number"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
# A request with a bias gets no drafts and no jumps, and a bias of zero changes nothing else.
WAYS: dict[str, dict[str, Any]] = {"with": {}, "without": {"logit_bias": {"100": 0}}}


def receipt(shop: str = "Corner Bakery", total: str = "12.50") -> Image.Image:
    """Its type is large enough for a small model to read in one tile."""
    image = Image.new("RGB", (512, 512), "white")
    lines = [shop, "", "Bread 4.00", "Cake 8.50", "", f"TOTAL {total}"]
    font = ImageFont.load_default(52)
    ImageDraw.Draw(image).multiline_text((40, 50), "\n".join(lines), "black", font, spacing=14)
    return image


def main(url: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'unused')}"}
    counts = {way: Counter[str]() for way in WAYS}
    same = 0
    for shop, total in RECEIPTS.items():
        receipt(shop, f"{total:.2f}").save(file := io.BytesIO(), "PNG")
        image = {"url": f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"}
        content = [{"type": "image_url", "image_url": image}, {"type": "text", "text": PROMPT}]
        body = {"messages": [{"role": "user", "content": content}], "temperature": 0}
        body |= {"structured_outputs": {"json": SCHEMA}, "max_tokens": 64}
        texts = set()
        for way, fields in WAYS.items():
            response = httpx.post(
                f"{url}/v1/chat/completions", json=body | fields, headers=headers, timeout=600
            ).raise_for_status()
            texts.add(text := response.json()["choices"][0]["message"]["content"])
            counts[way].update(
                right=int(json.loads(text) == {"shop": shop, "total": total}),
                tokens=response.json()["usage"]["completion_tokens"],
                passes=int(response.headers["x-forward-passes"]),
            )
        same += len(texts) == 1
    for way, count in counts.items():
        print(way, dict(count))
    print(f"The same text for {same} of {len(RECEIPTS)} receipts.")


if __name__ == "__main__":
    typer.run(main)
