"""`railbed serve`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from deploy.environment import prepare_local_ray
from railbed.options import fail

_PARSER_HELP = "vLLM's name for one, `auto` to choose by the model's chat template, or `none`."
_PARSER_DEFAULT = "the config's, or auto for a MODEL"


def serve(
    model: Annotated[
        str | None,
        typer.Argument(help="A Hugging Face name or a folder, in place of the config's."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(help="A Ray Serve config file.", show_default="a small model on the CPU"),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="In place of the config's.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="For Prometheus.", show_default="any free")
    ] = None,
    tool_call_parser: Annotated[
        str | None, typer.Option(help=_PARSER_HELP, show_default=_PARSER_DEFAULT)
    ] = None,
    reasoning_parser: Annotated[
        str | None, typer.Option(help=_PARSER_HELP, show_default=_PARSER_DEFAULT)
    ] = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(
            "--engine",
            "-e",
            metavar="NAME=VALUE",
            help="An option of vLLM, such as max_model_len=4096. The value is JSON, or else text.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option(help="Show Ray's and vLLM's logs.")] = False,
) -> None:
    """Serve a model on this machine until Ctrl-C or SIGTERM, then drain and stop."""
    options = dict(map(_read_option, engine or ()))
    parsers = {"tool_call_parser": tool_call_parser, "reasoning_parser": reasoning_parser}
    options |= {name: parser for name, parser in parsers.items() if parser is not None}
    prepare_local_ray()  # Ray reads its environment when it is imported.
    from deploy.config_file import ConfigError, load_config
    from deploy.launcher import LaunchError, launch

    try:
        path = config.expanduser() if config else None
        launch(load_config(path, model, port, options), metrics_port, verbose=verbose)
    except (ConfigError, LaunchError) as error:
        if isinstance(error, LaunchError) and error.is_shown:
            raise typer.Exit(1) from None
        fail(str(error))


def _read_option(word: str) -> tuple[str, Any]:
    name, has_value, value = word.partition("=")
    if not (name and has_value):
        raise typer.BadParameter(f"{word!r} is not NAME=VALUE.", param_hint="--engine")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
