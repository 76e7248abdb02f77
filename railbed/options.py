"""What the subcommands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

from app.bulk.errors import BatchError
from railbed.terminal import printable

DEFAULT_URL = "http://127.0.0.1:8000"
INTERRUPTED = 130

# OPENAI_API_KEY is not read, because it would be sent to whatever server the user names.
ApiKey = Annotated[str | None, typer.Option(envvar="RAILBED_API_KEY", help="The server's key.")]
Url = Annotated[str, typer.Option(help="A running Railbed.")]
Concurrency = Annotated[int, typer.Option(min=1, help="Requests at a time.")]
Patience = Annotated[
    int, typer.Option(min=0, help="Seconds to keep trying a server that is busy or down.")
]


def fail(message: str) -> NoReturn:
    typer.echo(f"railbed: {message}", err=True)
    raise typer.Exit(1)


@contextmanager
def ending_clearly() -> Iterator[None]:
    """End a bulk run that cannot go on with a message, and no traceback."""
    try:
        yield
    except (BatchError, OSError) as error:
        fail(printable(str(error)))
    except KeyboardInterrupt:
        typer.echo("railbed: Interrupted.", err=True)
        raise typer.Exit(INTERRUPTED) from None
