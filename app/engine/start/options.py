"""From our settings to vLLM's parsed command line."""

import difflib
import json
from argparse import Action, BooleanOptionalAction, Namespace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from vllm.utils.argparse_utils import FlexibleArgumentParser

from app.engine.seam.releases import installed_release
from app.settings import ReplicaSettings

_CHAT_TEMPLATES = Path(__file__).parent / "chat_templates"
_SERVE_LISTENS = "Ray Serve listens; set it under `http_options`"
_RESERVED = {
    "model": "set `model` beside `engine`",
    "config": "write the options themselves under `engine`",
    "api_key": "Ray logs these settings; put keys in RAILBED_API_KEYS",
    "hf_token": "Ray logs these settings; put the token in HF_TOKEN",
    "scheduler_cls": "Railbed's scheduler loads the grammars",
    "worker_extension_cls": "Railbed's extension prepares the workers",
    "skip_tokenizer_init": "grammars need the tokenizer",
    "data_parallel_size": "set `replicas`",
    "root_path": "set the application's `route_prefix`",
    **dict.fromkeys(["host", "port", "uds", "ssl_keyfile", "ssl_certfile"], _SERVE_LISTENS),
}
_cli = import_module(installed_release().cli_module)


class InvalidOption(ValueError):
    pass


class _Parser(FlexibleArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidOption(f"engine: {message}")


def parse_options(settings: ReplicaSettings) -> Namespace:
    args: Namespace = _parser().parse_args(as_command_line(settings))
    _cli.validate_parsed_serve_args(args)
    return args


def as_command_line(settings: ReplicaSettings) -> list[str]:
    actions = {action.dest: action for action in _parser()._actions if action.option_strings}
    _check_names(settings, set(actions) - {"help"})
    words = [f"--model={settings.model}"]
    for name, value in _with_defaults(settings).items():
        words += _as_words(actions[name], value)
    return words


@cache
def _parser() -> FlexibleArgumentParser:
    return _cli.make_arg_parser(_Parser())


def _check_names(settings: ReplicaSettings, known: set[str]) -> None:
    for name in settings.engine:
        if name in _RESERVED:
            raise InvalidOption(f"engine.{name} cannot be set: {_RESERVED[name]}.")
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InvalidOption(f"engine.{name} is not an option of vLLM.{hint}")
    for name in settings.engine.get("structured_outputs_config") or ():
        if name in ("backend", "disable_any_whitespace", "disable_additional_properties"):
            raise InvalidOption(
                f"engine.structured_outputs_config.{name} cannot be set: Railbed picks the engine "
                "for each grammar, and a request sets the other two."
            )


def _with_defaults(settings: ReplicaSettings) -> dict[str, Any]:
    options = {
        "max_num_seqs": settings.limits.running_requests,
        "enable_prompt_tokens_details": True,
        **settings.engine,
    }
    # vLLM reads an empty list as "any domain". This name can never resolve.
    if not options.get("allowed_media_domains"):
        options["allowed_media_domains"] = ["none.invalid"]
    packaged = {path.stem: str(path) for path in _CHAT_TEMPLATES.glob("*.jinja")}
    if options.get("chat_template") in packaged:
        options["chat_template"] = packaged[options["chat_template"]]
    return options


def _as_words(action: Action, value: Any) -> list[str]:
    flag = next(name for name in action.option_strings if name.startswith("--"))
    if value is None:
        return []
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise InvalidOption(f"engine.{action.dest} must be true or false.")
        if value:
            return [flag]
        return [f"--no-{flag[2:]}"] if isinstance(action, BooleanOptionalAction) else []
    if isinstance(value, list) and action.nargs in ("+", "*"):
        return [flag, *map(_as_word, value)]
    return [flag, _as_word(value)]


def _as_word(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
