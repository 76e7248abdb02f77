"""One run: read the documents, ask what is not answered yet, and write the table."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.bulk.answers import open_answers
from app.bulk.client import Client, Server
from app.bulk.errors import BatchError
from app.bulk.requests import Request
from railbed.extract.documents import Document
from railbed.extract.examples import Example, Examples
from railbed.extract.inputs import read_inputs
from railbed.extract.labelled import read_labelled
from railbed.extract.layout import Layout
from railbed.extract.merging import merge
from railbed.extract.questions import Asker, Question
from railbed.extract.rounds import Rounds
from railbed.extract.schema import Json, read_schema
from railbed.extract.scores import MISS_COLUMNS, Scores
from railbed.extract.spool import Spool, spool_in
from railbed.extract.table_writers import format_of, write_table
from railbed.progress import Progress
from railbed.terminal import say

_ERRORS_SHOWN = 10
_Asked = tuple[Document, list[Question], list[Example]]


@dataclass(frozen=True)
class Options:
    schema: str
    inputs: Sequence[Path]
    output: Path
    column: str | None
    prompt: str
    examples: Path | None
    shots: int
    labels: Path | None
    evidence: bool
    max_tokens: int
    piece_size: int
    concurrency: int

    @property
    def answers(self) -> Path:
        return self.output.with_suffix(".answers.jsonl")

    @property
    def misses(self) -> Path:
        return self.output.with_suffix(f".misses{self.output.suffix}")


class Job:
    def __init__(self, options: Options, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._format, self._schema = format_of(options.output), read_schema(options.schema)
        read = [Path(options.schema), *options.inputs, options.examples, options.labels]
        written = {path.resolve() for path in (options.output, options.answers, options.misses)}
        if both := [path for path in read if path and path.resolve() in written]:
            raise BatchError(f"{both[0]} would be overwritten. Name another output.")
        if not options.output.parent.is_dir():
            raise BatchError(f"{options.output.parent} is not a folder.")
        self._own_files = written | {path.resolve() for path in read if path}
        self._examples = self._scores = None
        if options.examples:
            rows = read_labelled(options.examples, options.column, self._schema, progress.say)
            self._examples = Examples(rows, self._schema, progress.say)
        if options.labels:
            rows = read_labelled(options.labels, options.column, self._schema, progress.say)
            self._scores = Scores(rows)

    def run(self, server: Server) -> bool:
        """Return whether every row is free of errors."""

        def asked() -> Iterator[_Asked]:
            for document, nearest in documents:
                shown = [examples[at] for at in nearest]
                yield document, list(asker.questions(document, shown)), shown

        def unsent() -> Iterator[Request]:
            for _, questions, _ in asked():
                yield from (each.request for each in questions if each.answer is None)

        options, client = self._options, Client(server, self._progress.waiting)
        examples = self._examples.all if self._examples else []
        with spool_in(options.output.parent) as documents:
            layout = self._read(documents)
            asyncio.run(client.greet())
            with open_answers(options.answers, options.inputs[0]) as file:
                rounds = Rounds(file, self._progress)
                asker = Asker(
                    self._schema,
                    model=server.model or client.models[0],
                    instructions=options.prompt,
                    max_tokens=options.max_tokens,
                    list_characters=options.piece_size,
                    wants_confidence=options.evidence,
                    recorded_answer=rounds.answer_to,
                )
                rounds.run(unsent, client, options.concurrency)
                return self._write(asked(), layout)

    def _read(self, documents: Spool[tuple[Document, list[int]]]) -> Layout:
        """Read each document once, and refuse what can be refused before anything is sent."""
        options, examples = self._options, self._examples
        kept: Json = {}
        is_labelled = False
        self._progress.start(None)
        for document in read_inputs(options.inputs, options.column, self._is_ours):
            documents.append(
                (document, examples.nearest(document, options.shots) if examples else [])
            )
            kept |= dict.fromkeys(document.columns)
            is_labelled = is_labelled or not self._scores or self._scores.has_labels_for(document)
            self._progress.advance()
        if not documents:
            raise BatchError("The input has no documents.")
        if len(documents) > self._format.max_rows:
            raise BatchError(f"{options.output} cannot hold {len(documents):,} rows. Write CSV.")
        if not is_labelled:
            raise BatchError(f"{options.labels} has no document of the input.")
        return Layout(kept, self._schema, self._format, options.evidence)

    def _is_ours(self, path: Path) -> bool:
        return path.resolve() in self._own_files

    def _write(self, asked: Iterator[_Asked], layout: Layout) -> bool:
        options, errors, marked = self._options, 0, 0
        with spool_in(options.output.parent) as rows, spool_in(options.output.parent) as misses:
            for document, questions, shown in asked:
                result = merge(document, questions, shown, self._schema, options.evidence)
                rows.append(row := layout.row(document, result))
                marked += bool(result.marks())
                errors += bool(row["error"])
                if row["error"] and errors <= _ERRORS_SHOWN:
                    self._progress.say(f"{document.name}: {row['error']}")
                for miss in self._scores.add(document, result) if self._scores else ():
                    misses.append(miss)
            write_table(options.output, layout.columns, rows)
            if self._scores:
                write_table(options.misses, MISS_COLUMNS, misses)
        self._progress.stop()
        say(f"{options.output} has {len(rows):,} rows, {errors:,} of them with an error.")
        if marked:
            hint = "see the column `review`" if options.evidence else "--evidence says which"
            say(f"{marked:,} of the rows have a value to review: {hint}.")
        if self._scores:
            for line in self._scores.lines(options.evidence):
                say(line)
            say(f"{options.misses} has the {len(misses):,} misses.")
        return not errors
