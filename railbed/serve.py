"""`railbed serve`"""

from pathlib import Path
from typing import Annotated

import typer

from deploy.environment import prepare_local_ray
from railbed.options import fail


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
    verbose: Annotated[bool, typer.Option(help="Show Ray's and vLLM's logs.")] = False,
) -> None:
    """Serve a model on this machine until Ctrl-C or SIGTERM, then drain and stop."""
    prepare_local_ray()  # Ray reads its environment when imported
    from deploy.config_file import ConfigError, load_config
    from deploy.launcher import LaunchError, launch

    try:
        path = config.expanduser() if config else None
        launch(load_config(path, model, port), metrics_port, verbose=verbose)
    except (ConfigError, LaunchError) as error:
        fail(str(error))
