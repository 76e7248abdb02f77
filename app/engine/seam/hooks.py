"""Checking the installed vLLM against `hooks.toml`.

It reads vLLM's source and imports none of it, so one process can check the hooks of all three.
"""

import ast
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from app.engine.seam.releases import UnsupportedVllm, installed_release

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Hook(NamedTuple):
    module: str
    owner: str
    """This names a class, or is empty for the module itself."""
    signature: str
    reason: str

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]


def check_vllm() -> None:
    version, spec = installed_release().version, find_spec("vllm")
    assert spec is not None and spec.origin is not None
    if faults := list(moved_hooks(version, Path(spec.origin).parent)):
        raise UnsupportedVllm(
            f"The installed vLLM {version} is not as Railbed knows it: {'; '.join(faults)}."
        )


def hooks_of(version: str) -> list[Hook]:
    table = tomllib.loads(Path(__file__).with_name("hooks.toml").read_text(encoding="utf-8"))
    return [
        Hook(module, owner, signature, reason)
        for section in ("all", version)
        for place, rows in table[section].items()
        for module, owner in [place.split(":")]
        for signature, reason in rows.items()
    ]


def moved_hooks(version: str, package: Path) -> Iterator[str]:
    read_members = cache(_members)
    for hook in hooks_of(version):
        found = read_members(package, hook.module, hook.owner).get(hook.name)
        if found != hook.signature:
            place = ".".join(filter(None, ("vllm", hook.module, hook.owner, hook.signature)))
            yield f"{place} is {f'now {found}' if found else 'gone'} ({hook.reason})"


def _members(package: Path, module: str, owner: str) -> dict[str, str]:
    """Return the signature of each function that the class or module defines, and its other
    names."""
    path = package.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    body = ast.parse(file.read_bytes()).body if file.exists() else []
    if owner:
        classes = (node for node in body if isinstance(node, ast.ClassDef) and node.name == owner)
        body = next((node.body for node in classes), [])
    members = {}
    for statement in body:
        for node in ast.walk(statement):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    members[name] = name
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.ClassDef(name=name)
            ):
                members[name] = name
    return members | {node.name: _signature(node) for node in body if isinstance(node, _Function)}


def _signature(function: _Function) -> str:
    parameters = (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)
    names = [parameter.arg for parameter in parameters if parameter.arg not in ("self", "cls")]
    return f"{function.name}({', '.join(names)})"
