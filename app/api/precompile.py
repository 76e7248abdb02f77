"""Compiling a constraint ahead of use, for /v1/grammars, `preload` and `railbed check`."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from app.api.dialects import Chat, Dialect, Messages, Responses
from app.api.request.lenient_tools import loosened
from app.api.request.offered_tools import read_tools
from app.api.wire import Json
from app.demands import Demands, Tool
from app.errors import InvalidRequest
from app.families.blame import OutputGrammar, ToolRefused
from app.settings import Limits
from grammar_cache.artifact import Artifact, SchemaWarning
from grammar_cache.constraint import NARROWING, Constraint
from grammar_cache.errors import InvalidConstraint, RailbedError
from grammar_cache.files import constraint_files, read_bodies
from grammar_cache.service.client import GrammarClient, Resolved

Resolve = Callable[[Constraint], Awaitable[Resolved]]
CallGrammar = Callable[[Demands], OutputGrammar]


@dataclass(frozen=True)
class Precompiled:
    grammar: Resolved
    tools: Mapping[str, Tool]
    owners: Mapping[str, str | None]

    @cached_property
    def artifact(self) -> Artifact:
        return Artifact.decode(self.grammar.artifact)

    @property
    def warnings(self) -> list[SchemaWarning]:
        corrected = (
            SchemaWarning("", fault).of_tool(tool.name)
            for tool in self.tools.values()
            for fault in tool.warnings
        )
        return [*corrected, *self.artifact.warnings]

    @property
    def checked_after(self) -> list[Json]:
        """Return the keywords left to the final check. A tool's entries point into its schema."""
        entries = []
        for entry in self.artifact.checked_after:
            form, _, inside = entry.pointer.partition("/json_schema")
            own = {"pointer": inside, "tool": self.owners[form]} if form in self.owners else {}
            entries.append(msgspec.structs.asdict(entry) | own)
        return entries

    def description(self) -> Json:
        return {
            "id": self.grammar.key,
            "engine": self.artifact.engine,
            "form": self.artifact.form,
            "compile_ms": round(self.artifact.compile_ms, 1),
            "bytes": len(self.grammar.artifact),
            "checked_after": self.checked_after,
            "warnings": msgspec.to_builtins(self.warnings),
        }


async def precompile(
    body: Json, limits: Limits, resolve: Resolve, call_grammar: CallGrammar | None
) -> Precompiled:
    """Compile a body without its `samples`. Tools get the grammar of `tool_choice: "auto"`."""
    fields = {name: value for name, value in body.items() if value is not None}
    if "tools" not in fields:
        return Precompiled(await resolve(limits.read_constraint(fields)), {}, {})
    if call_grammar is None:
        raise InvalidRequest(
            "`tools` can be compiled ahead only under a `tool_call_parser` that Railbed has its "
            "own grammar for, and this server has none."
        )
    demands = _demands_of(fields, limits)
    attempts = itertools.count(1)
    while True:
        grammar = call_grammar(demands)
        assert grammar.constraint is not None
        try:
            with grammar.in_callers_terms():
                return Precompiled(await resolve(grammar.constraint), demands.tools, grammar.owners)
        except ToolRefused as refusal:
            demands = loosened(demands, refusal, next(attempts))


async def preload(
    folder: Path,
    grammars: GrammarClient,
    limits: Limits,
    at_once: int,
    call_grammar: CallGrammar | None = None,
) -> None:
    """Fail the start if a file does not compile, since every request that used it would fail."""
    slots = asyncio.Semaphore(at_once)

    async def load(path: Path) -> None:
        async with slots:
            try:
                for body in read_bodies(path):
                    body.pop("samples", None)
                    await precompile(body, limits, grammars.resolve, call_grammar)
            except RailbedError as error:
                raise RuntimeError(f"preload: {path}: {error}") from None

    await asyncio.gather(*map(load, constraint_files(folder)))


def _demands_of(fields: Json, limits: Limits) -> Demands:
    offered: Any = fields.pop("tools")
    for name in fields:
        if name not in NARROWING:
            raise InvalidConstraint(
                f"{name!r:.80} cannot come with `tools`, which takes the place of a constraint."
            )
    if not isinstance(offered, list) or not 0 < len(offered) <= limits.tools:
        raise InvalidRequest(f"`tools` must be a list of 1 to {limits.tools} tools.")
    tools: dict[str, Tool] = {}
    for position, given in enumerate(offered):
        tool, dialect = _with_dialect(given, position)
        tools |= read_tools({"tools": [tool]}, dialect, limits).tools
    if not tools:
        raise InvalidRequest("`tools` has no tool that could be called.")
    return Demands(limits, tools=tools, narrowing=fields, has_parsers=True)


def _with_dialect(tool: Any, position: int) -> tuple[Json, type[Dialect]]:
    """Return the tool and the dialect that reads it. An MCP tool or bare function becomes
    chat's."""
    match tool:
        case {"function": {"name": str()}} | {"type": "custom", "custom": {"name": str()}}:
            return tool, Chat
        case {"name": str(), "input_schema": dict()}:
            return tool, Messages
        case {"name": str(name), "inputSchema": dict(schema)}:
            return {"function": {"name": name, "parameters": schema}}, Chat
        case {"name": str(), "type": "function" | "custom" | "namespace"}:
            return tool, Responses
        case {"name": str(), "type": str()}:
            return tool, Messages
        case {"name": str()} if not tool.keys() & {"input_schema", "inputSchema", "schema"}:
            return {"function": tool}, Chat
    raise InvalidRequest(
        f"`tools[{position}]` is not a tool: it needs a `name`, and its schema as an object under "
        "`parameters`, `input_schema` or `inputSchema`."
    )
