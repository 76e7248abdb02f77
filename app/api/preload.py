"""Compiling a folder of constraints before traffic comes."""

import asyncio
from pathlib import Path

from app.api.precompile import CallGrammar, precompile
from app.settings import Limits
from grammar_cache.errors import RailbedError
from grammar_cache.files import constraint_files, read_bodies
from grammar_cache.service.client import GrammarClient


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
