"""Chat completion requests to measure with: built in, or from a user's JSONL file."""

import gzip
import json
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any
from uuid import uuid4

from railbed.bench.records import CITIES, CLASSIFICATION, EXTRACTION, JOBS, STRING, Schema, closed

Body = dict[str, Any]


class WorkloadError(Exception):
    pass


def chat(prompt: str, schema: Schema | None = None, max_tokens: int = 96) -> Body:
    body: Body = {
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0,
        "max_tokens": max_tokens,
    }
    if schema is not None:
        definition = {"name": "answer", "schema": schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": definition}
    return body


def _extraction(random: Random, number: int) -> Body:
    record = EXTRACTION[number % len(EXTRACTION)](random)
    return chat(f"Extract as JSON: {record.text}", record.schema)


def _classification(random: Random, number: int) -> Body:
    record = CLASSIFICATION[number % len(CLASSIFICATION)](random)
    return chat(f"Classify as JSON: {record.text}", record.schema)


def _tools(random: Random, number: int) -> Body:
    record = EXTRACTION[number % len(EXTRACTION)](random)
    function = {"name": "save", "parameters": record.schema, "strict": True}
    return {
        **chat(f"Save this: {record.text}"),
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": "save"}},
    }


def _free_text(random: Random, number: int) -> Body:
    prompt = f"Describe a day as a {random.choice(JOBS)} in {random.choice(CITIES)}."
    # The lower bound keeps a small model from closing the string after a word.
    return chat(prompt, closed(story={**STRING, "minLength": 100}), max_tokens=40)


def _plain(random: Random, number: int) -> Body:
    prompt = f"Describe a day as a {random.choice(JOBS)} in {random.choice(CITIES)}."
    return chat(prompt, max_tokens=32)


def _new_schemas(random: Random, number: int) -> Body:
    record = EXTRACTION[number % len(EXTRACTION)](random)
    # No value reaches this bound, and no cache has seen it, whatever the seed.
    counted = {"type": "integer", "minimum": 0, "maximum": 100 + uuid4().int % 10**6}
    fields = record.schema["properties"]
    schema = closed(**{k: counted if v.get("type") == "integer" else v for k, v in fields.items()})
    return chat(f"Extract as JSON: {record.text}", schema)


BUILT_IN: dict[str, Callable[[Random, int], Body]] = {
    "extraction": _extraction,
    "classification": _classification,
    "tools": _tools,
    "free-text": _free_text,
    "plain": _plain,
    "new-schemas": _new_schemas,
}


def requests_for(workload: str, count: int | None, *, at_once: int = 1, seed: int) -> list[Body]:
    """A file's requests are repeated or cut to `count`."""
    if workload in BUILT_IN:
        random = Random(seed)
        return [BUILT_IN[workload](random, n) for n in range(count or max(8, 2 * at_once))]
    bodies = read_jsonl(Path(workload))
    return list(islice(cycle(bodies), count or len(bodies)))


def read_jsonl(path: Path) -> list[Body]:
    """Each line is a chat completions body, or a line of OpenAI's batch format that holds one."""
    bodies = []
    for place, entry in read_lines(path):
        match entry:
            case {"body": {"messages": list()} as body} | ({"messages": list()} as body):
                bodies.append(dict(body))
            case _:
                raise WorkloadError(f"{place}: a request needs a list of `messages`.")
    if not bodies:
        raise WorkloadError(f"{path} holds no request.")
    return bodies


def read_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the place and the JSON value of each non-blank line. The file may be gzipped."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = data.decode("utf-8-sig").split("\n")
    except FileNotFoundError:
        raise WorkloadError(f"{path} is not a file, nor one of {', '.join(BUILT_IN)}.") from None
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise WorkloadError(f"{path} cannot be read as UTF-8 text: {error}") from None
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield f"{path}, line {number}", json.loads(line)
            except ValueError as error:
                raise WorkloadError(f"{path}, line {number}: not JSON: {error}") from None
