"""Printing what users wrote."""

from collections.abc import Mapping

import typer

from grammar_cache.json_text import place


def say(line: str, *, err: bool = False) -> None:
    """A name in a schema can hold a line break or an escape sequence, which is shown as text."""
    typer.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), err=err)


def warning_line(warning: Mapping[str, str]) -> str:
    return f"warning at {place(warning['pointer'])}: {warning['message']}"
