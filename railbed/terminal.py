"""Printing what users wrote."""

from collections.abc import Mapping

import typer

from grammar_cache.json_text import place


def printable(text: str) -> str:
    """Escape line breaks and terminal control sequences, which a name or an id may contain."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(line: str, *, err: bool = False) -> None:
    typer.echo(printable(line), err=err)


def warning_line(warning: Mapping[str, str]) -> str:
    return f"warning at {place(warning['pointer'])}: {warning['message']}"
