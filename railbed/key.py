"""`railbed key`"""

import json
import secrets
from typing import Annotated

import typer

from railbed.options import fail


def key(
    name: Annotated[str, typer.Argument(help="The caller, as metrics and logs will name it.")],
    max_concurrent: Annotated[
        int | None,
        typer.Option(min=1, help="Its running sequences in a replica.", show_default="no limit"),
    ] = None,
) -> None:
    """Make a key. Its line for the keys file goes to standard output, and the key to standard
    error, so `railbed key NAME >> keys.yaml` stores no secret."""
    from pydantic import ValidationError

    from app.callers.keys import KeyEntry, digest_of

    secret = f"rb-{secrets.token_hex(24)}"
    try:
        entry = KeyEntry(name=name, sha256=digest_of(secret), max_concurrent=max_concurrent)
    except ValidationError as error:
        fail(f"NAME: {error.errors()[0]['msg']}.")
    fields = entry.model_dump(exclude_none=True).items()
    written = (f"{field}: {json.dumps(value, ensure_ascii=False)}" for field, value in fields)
    typer.echo(f"The key, which cannot be shown again: {secret}", err=True)
    typer.echo(f"- {{{', '.join(written)}}}")
