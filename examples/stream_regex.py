"""Stream an answer that matches a regular expression."""

import os

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
stream = client.chat.completions.create(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": "What is the capital of France?"}],
    extra_body={"structured_outputs": {"regex": r"The capital of France is [A-Z][a-z]{2,9}\."}},
    temperature=0,
    stream=True,
)
for chunk in stream:  # raises openai.APIError if the finished answer fails its check
    print(chunk.choices[0].delta.content or "", end="", flush=True)
print()
