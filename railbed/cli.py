"""The `railbed` command. Each subcommand imports its heavy parts itself, so `--help` is quick."""

import typer

import deploy.import_path  # noqa: F401
from railbed.batch.command import batch
from railbed.bench.command import bench
from railbed.check import check
from railbed.extract.command import extract
from railbed.key import key
from railbed.serve import serve
from railbed.warm import warm

cli = typer.Typer(
    help="An OpenAI-compatible server for structured output.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serve, check, warm, extract, batch, key, bench):
    cli.command()(command)


def main() -> None:
    cli()
