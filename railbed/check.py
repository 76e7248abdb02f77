"""`railbed check`: what `POST /v1/grammars` does, offline."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from grammar_cache import json_text
from grammar_cache.constraint import Constraint, read_constraint
from grammar_cache.errors import InvalidConstraint, RailbedError
from grammar_cache.files import Kind, read_constraint_file

REFUSED, UNUSABLE, SAMPLE_FAILED = 1, 2, 3


def check(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="A JSON Schema, a body for POST /v1/grammars, a structural tag, a list of "
            "choices, a grammar (.ebnf, .gbnf, .lark) or a regex (.regex).",
        ),
    ],
    sample: Annotated[
        list[str] | None, typer.Option(help="A whole answer to judge. Can be repeated.")
    ] = None,
    kind: Annotated[
        Kind | None, typer.Option(help="What the file holds, if not as guessed.")
    ] = None,
    any_whitespace: Annotated[
        bool, typer.Option("--any-whitespace", help="Allow JSON in any layout.")
    ] = False,
    additional_properties: Annotated[
        bool, typer.Option("--additional-properties", help="Allow properties that are not listed.")
    ] = False,
    model: Annotated[
        str, typer.Option(help="The model whose tokenizer to use.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
) -> None:
    """Compile a constraint and judge sample answers, with no server.

    Exits with 1 if the constraint is refused, and with 3 if a sample fails.
    """
    try:
        body = read_constraint_file(file, kind)
        samples = body.pop("samples", None) or []
        if not isinstance(samples, list) or not all(isinstance(text, str) for text in samples):
            raise InvalidConstraint("`samples` must be a list of strings")
        if any_whitespace:
            body["disable_any_whitespace"] = False
        if additional_properties:
            body["disable_additional_properties"] = False
        all_pass = _report(read_constraint(body), samples + (sample or []), model)
    except RailbedError as error:
        _stop(f"{file}: refused ({error.code}): {error}", REFUSED)
    if not all_pass:
        raise typer.Exit(SAMPLE_FAILED)


def _stop(message: str, status: int) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(status)


def _report(constraint: Constraint, samples: list[str], model: str) -> bool:
    # These import torch, which `railbed --help` should not wait for.
    from grammar_cache.check import build_validator
    from grammar_cache.compile import compile_constraint
    from grammar_cache.constraint import may_be_verbatim
    from grammar_cache.engines import Engines
    from grammar_cache.samples import GrammarValidator
    from grammar_cache.vocabulary import Vocabulary

    try:
        engines = Engines(Vocabulary.from_pretrained(model))
    except (OSError, ValueError) as error:
        _stop(f"cannot load the tokenizer of {model}: {error}", UNUSABLE)
    artifact = compile_constraint(constraint, engines)
    typer.echo(f"{constraint.kind}: compiles for {artifact.engine}, in {artifact.form} form")
    typer.echo(f"id {artifact.key}")
    typer.echo(f"{len(artifact.encode()):,} bytes in {artifact.compile_ms:.0f} ms", err=True)
    for entry in artifact.checked_after:
        typer.echo(
            f"checked after generation: `{entry.keyword}` at {json_text.place(entry.pointer)}"
        )
    if not samples:
        return True
    grammar = GrammarValidator(artifact, engines, may_be_verbatim(constraint.text))
    validator = build_validator(constraint, engines.vocabulary)
    all_pass = True
    for number, text in enumerate(samples, start=1):
        rejection, violation = grammar.violation(text), validator.violation(text)
        all_pass = all_pass and not (rejection or violation)
        accepted = "not accepted" if rejection else "accepted"
        typer.echo(f"sample {number}: {accepted}, {'not valid' if violation else 'valid'}")
        if rejection:
            typer.echo(f"  grammar: {rejection.message}")
        if violation and violation != rejection:
            typer.echo(
                f"  final check, at {json_text.place(violation.pointer)}: {violation.message}"
            )
    return all_pass
