"""Read a photo or a scan into a Pydantic model: `python examples/read_receipt.py FILE`.

The server needs a model that sees: `railbed serve HuggingFaceTB/SmolVLM-256M-Instruct`.
"""

import base64
import mimetypes
import os
import sys
from pathlib import Path

from openai import OpenAI
from pydantic import BaseModel


class Receipt(BaseModel):
    name: str
    total: float


path = Path(sys.argv[1])
url = f"data:{mimetypes.guess_type(path)[0]};base64,{base64.b64encode(path.read_bytes()).decode()}"
content = [
    {"type": "image_url", "image_url": {"url": url}},
    {"type": "text", "text": "Give the shop's name and the total of this receipt, as JSON."},
]
client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
completion = client.chat.completions.parse(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": content}],
    response_format=Receipt,
    temperature=0,
)
print(completion.choices[0].message.parsed)
