"""The prefix cache's hit rate for conversations, with and without `x-session-id`.

python -m bench.sessions URL

The server needs several replicas, and `engine.enable_prompt_tokens_details`.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import httpx
import typer

from railbed.options import ApiKey

_TURN = "Here is one more paragraph of the report, which goes on at some length. " * 4


def converse(client: httpx.Client, turns: int, has_session: bool) -> list[tuple[int, int]]:
    """Return the number of cached tokens and of prompt tokens for each turn."""
    name = uuid4().hex
    messages, counts = [{"role": "system", "content": name}], []
    for _ in range(turns):
        messages.append({"role": "user", "content": _TURN})
        response = client.post(
            "/v1/chat/completions",
            json={"messages": messages, "max_tokens": 1},
            headers={"x-session-id": name} if has_session else {},
        )
        usage = response.raise_for_status().json()["usage"]
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        counts.append((cached, usage["prompt_tokens"]))
        messages.append({"role": "assistant", "content": "Noted."})
    return counts


def main(url: str, conversations: int = 32, turns: int = 4, api_key: ApiKey = None) -> None:
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    with httpx.Client(base_url=url, headers=headers, timeout=600) as client:
        for has_session in (False, True):
            with ThreadPoolExecutor(4) as pool:
                talks = pool.map(partial(converse, client, turns), [has_session] * conversations)
                cached, total = map(
                    sum, zip(*(turn for talk in talks for turn in talk), strict=True)
                )
            print(f"x-session-id {has_session}: {cached / total:.1%} of {total:,} prompt tokens")


if __name__ == "__main__":
    typer.run(main)
