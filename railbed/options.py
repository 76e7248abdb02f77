"""What the subcommands share."""

from typing import Annotated, NoReturn

import typer

DEFAULT_URL = "http://127.0.0.1:8000"

# OPENAI_API_KEY is not read, because it would be sent to whatever server the user names.
ApiKey = Annotated[str | None, typer.Option(envvar="RAILBED_API_KEY", help="The server's key.")]


def fail(message: str) -> NoReturn:
    typer.echo(f"railbed: {message}", err=True)
    raise typer.Exit(1)
