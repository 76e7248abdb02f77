"""Extract values that can only be pieces of the input, each with its place and its confidence."""

import os

from openai import OpenAI
from pydantic import BaseModel, Field

TEXT = "Book a table for Zoë Müller in Zürich on Friday."


class Booking(BaseModel):
    guest: str = Field(json_schema_extra={"x-verbatim": True})
    city: str = Field(json_schema_extra={"x-verbatim": True})


client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
completion = client.chat.completions.parse(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": TEXT}],
    response_format=Booking,
    temperature=0,
    extra_body={"railbed": {"confidence": True}},
)
for pointer, field in completion.choices[0].railbed["fields"].items():
    start, end = field["span"]["start"], field["span"]["end"]
    print(f"{pointer} {TEXT[start:end]!r} at {start}:{end}, confidence {field['confidence']:.2f}")
