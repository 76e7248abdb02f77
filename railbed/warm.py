"""`railbed warm`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from railbed.options import DEFAULT_URL, ApiKey, fail
from railbed.terminal import say, warning_line


def warm(
    folder: Annotated[
        Path, typer.Argument(help="Holds .json, .yaml, .regex, .ebnf, .gbnf or .lark files.")
    ],
    url: Annotated[str, typer.Option(help="A running Railbed.")] = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Compile a folder of schemas, tools and grammars into a running server's caches."""
    import httpx
    from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_exponential

    from grammar_cache.errors import RailbedError
    from grammar_cache.files import constraint_files, read_bodies

    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    route = f"{url.rstrip('/').removesuffix('/v1')}/v1/grammars"
    patiently = Retrying(
        retry=retry_if_result(lambda response: "retry-after" in response.headers),
        wait=wait_exponential(max=8),
        stop=stop_after_attempt(5),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )

    def load(body: dict[str, Any]) -> dict[str, Any]:
        content = json.dumps(body)
        response = patiently(httpx.post, route, content=content, headers=headers, timeout=120)
        if response.status_code in (400, 413):
            raise RailbedError(response.json()["error"]["message"])
        return dict(response.raise_for_status().json())

    refused = 0
    try:
        paths = constraint_files(folder)
        for number, path in enumerate(paths, 1):
            name = f"[{number}/{len(paths)}] {path}"
            try:
                for got in map(load, read_bodies(path)):
                    say(f"{name}: {got['engine']}, cache {got['cache']}, {got['compile_ms']} ms")
                    for warning in got["warnings"]:
                        say(f"  {warning_line(warning)}")
            except RailbedError as error:
                refused += 1
                say(f"{name}: refused: {error}")
    except (RailbedError, httpx.HTTPError, httpx.InvalidURL) as error:
        fail(str(error) if isinstance(error, RailbedError) else f"{route}: {error}")
    if refused:
        fail(f"{refused} of {len(paths)} files were refused.")
