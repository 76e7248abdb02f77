"""`railbed check`: what `POST /v1/grammars` does, offline."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from grammar_cache.errors import RailbedError
from grammar_cache.files import Kind, constraint_files
from grammar_cache.json_text import place
from railbed.terminal import say, warning_line

REFUSED, UNUSABLE, SAMPLE_FAILED, WARNED = 1, 2, 3, 4


def check(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True,
            help="A file, or a folder of them. JSON or YAML may hold a schema, a format, tools, a "
            "request, a structural tag or a list of choices. A grammar is .ebnf, .gbnf or .lark, "
            "and a regex is .regex.",
        ),
    ],
    sample: Annotated[
        list[str] | None,
        typer.Option(help="A whole answer, or a tool's arguments, to judge. Can be repeated."),
    ] = None,
    kind: Annotated[
        Kind | None, typer.Option(help="What the files hold, if not as guessed.")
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
    more: Annotated[
        list[Path] | None, typer.Argument(exists=True, help="Further files and folders.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON list, with an object for each constraint.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning.")] = False,
) -> None:
    """Compile constraints and judge sample answers, with no server.

    Exits with 1 if one is refused or constrains nothing, else with 3 if a sample fails, else under
    --strict with 4 if there is a warning.
    """
    from railbed.reports import NoTokenizer, Reporter

    paths = [file, *(more or ())]
    lifted = {
        "disable_any_whitespace": any_whitespace,
        "disable_additional_properties": additional_properties,
    }
    overrides = {name: False for name, is_lifted in lifted.items() if is_lifted}
    reporter = Reporter(model, kind, overrides, sample or [])
    reports = []
    try:
        files = dict.fromkeys(each for path in paths for each in _files_at(path))
        for report in (report for each in files for report in reporter.on_file(each)):
            reports.append(report)
            if not as_json:
                _print(report, has_heading=len(paths) > 1 or paths[0].is_dir() or "entry" in report)
    except (RailbedError, NoTokenizer) as error:
        say(str(error), err=True)
        raise typer.Exit(UNUSABLE) from None
    if as_json:
        typer.echo(json.dumps(reports, indent=2))
    if status := _status(reports, strict):
        raise typer.Exit(status)


def _files_at(path: Path) -> list[Path]:
    return constraint_files(path) if path.is_dir() else [path]


def _status(reports: list[dict[str, Any]], is_strict: bool) -> int:
    if any("error" in report for report in reports):
        return REFUSED
    if not all(s["accepted"] and s["valid"] for report in reports for s in report["samples"]):
        return SAMPLE_FAILED
    return WARNED if is_strict and any(report["warnings"] for report in reports) else 0


def _print(report: dict[str, Any], has_heading: bool) -> None:
    name = report["file"] + (f", entry {report['entry']}" if "entry" in report else "")
    if error := report.get("error"):
        say(f"{name}: refused ({error['code']}): {error['message']}", err=True)
        return
    if has_heading:
        say(name)
    indent = "  " * has_heading
    for line in _lines(report):
        say(indent + line)
    say(f"{indent}{report['bytes']:,} bytes in {report['compile_ms']:.0f} ms", err=True)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['kind']}: compiles for {report['engine']}, in {report['form']} form"
    yield f"id {report['id']}"
    yield from map(warning_line, report["warnings"])
    for entry in report["checked_after"]:
        tool = f" of the tool {entry['tool']!r}" if "tool" in entry else ""
        yield f"checked after generation: `{entry['keyword']}` at {place(entry['pointer'])}{tool}"
    for number, sample in enumerate(report["samples"], start=1):
        accepted = "accepted" if sample["accepted"] else "not accepted"
        yield f"sample {number}: {accepted}, {'valid' if sample['valid'] else 'not valid'}"
        rejection, violation = sample["rejection"], sample["violation"]
        if rejection:
            yield f"  grammar: {rejection['message']}"
        if violation and violation != rejection:
            yield f"  final check, at {place(violation['pointer'])}: {violation['message']}"
