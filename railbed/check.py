"""`railbed check`: what `POST /v1/grammars` does, offline."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    file: Annotated[Path, typer.Argument(help="A JSON Schema.")],
    sample: Annotated[list[str] | None, typer.Option(help="An answer to judge.")] = None,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
) -> None:
    """Compile a constraint, and judge sample answers against it."""
    from grammar_cache.check import judge_samples
    from grammar_cache.compile import compile_constraint
    from grammar_cache.constraint import read_constraint
    from grammar_cache.engines import Engines
    from grammar_cache.vocabulary import Vocabulary

    constraint = read_constraint({"json": file.read_text(encoding="utf-8")})
    engines = Engines(Vocabulary.from_pretrained(model))
    artifact = compile_constraint(constraint, engines)
    typer.echo(f"{artifact.engine}, {artifact.form}")
    typer.echo(judge_samples(constraint, artifact, engines, sample or []))
