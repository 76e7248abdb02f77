"""A replica's settings. docs/configuration.md describes each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, field_validator

from grammar_cache.constraint import MAX_BYTES, MAX_DEPTH, Constraint, read_constraint
from grammar_cache.service.settings import CompilerSettings, StrictModel


class Limits(StrictModel):
    """Each cost that a client controls has a limit here."""

    body_size: ByteSize = ByteSize(16 << 20)
    body_separators: PositiveInt = 1_100_000
    body_values: PositiveInt = 100_000
    messages: PositiveInt = 4096
    content_parts: PositiveInt = 10_000
    images: int = Field(100, ge=0)
    image_size: ByteSize = ByteSize(48 << 20)
    image_pixels: PositiveInt = 250_000_000
    tools: PositiveInt = 1024
    prompt_size: ByteSize = ByteSize(5 << 20)
    token_strings_size: ByteSize = ByteSize(256 << 10)
    stops: PositiveInt = 1024
    words_size: ByteSize = ByteSize(64 << 10)
    constraint_size: ByteSize = ByteSize(MAX_BYTES)
    constraint_depth: int = Field(MAX_DEPTH, ge=1, le=200)  # More would exhaust Python's stack.
    verbatim_characters: PositiveInt = 500_000
    questions: PositiveInt = 400
    options: PositiveInt = 255
    samples: PositiveInt = 256
    n: PositiveInt = 64
    beams: PositiveInt = 10  # Each needs two logprobs, and vLLM gives 20 by default.
    running_requests: PositiveInt = 64
    queued_requests: int = Field(128, ge=0)
    requests_memory: ByteSize = Field(ByteSize(512 << 20), gt=0)
    waiting_for_compiler: PositiveInt = 256
    mask_ms_per_token: PositiveFloat = 20
    check_deadline_s: PositiveFloat = 2
    file_size: ByteSize = ByteSize(200 << 20)
    files: PositiveInt = 10_000
    batch_lines: PositiveInt = 50_000
    batches: PositiveInt = 100
    stored_files_size: ByteSize = ByteSize(10 << 30)
    stored_responses_size: ByteSize = ByteSize(1 << 30)
    stored_days: PositiveFloat = Field(30, le=36_500)

    @property
    def stored_seconds(self) -> int:
        return round(self.stored_days * 24 * 3600)

    @property
    def admitted_requests(self) -> int:
        return self.running_requests + self.queued_requests

    @property
    def body_size_with_images(self) -> int:
        """Images come on top of `body_size`, in base64."""
        return self.body_size + (self.image_size * 4 // 3 if self.images else 0)

    def read_constraint(self, structured_outputs: Mapping[str, Any]) -> Constraint:
        return read_constraint(
            structured_outputs, max_bytes=self.constraint_size, max_depth=self.constraint_depth
        )


class Answers(StrictModel):
    """These are the defaults of a request's `railbed` object."""

    show_schema: bool | None = None
    on_limit: Literal["cut", "close"] = "cut"
    repairs: int = Field(2, ge=0, le=16)
    confidence: bool = False

    @property
    def needing_steering(self) -> str:
        """Name the options in use that need several engine runs, for an error message."""
        asked = {'on_limit: "close"': self.on_limit == "close", "confidence": self.confidence}
        return " and ".join(f"`railbed.{name}`" for name, is_on in asked.items() if is_on)


class Options(Answers):
    """These are the fields of a request's `railbed` object."""

    sources: list[int] | None = None


class ReplicaSettings(StrictModel):
    model: str = Field(min_length=1)
    engine: dict[str, Any] = {}
    drafts: bool | None = None
    max_draft_tokens: int | None = Field(None, ge=1, le=128)  # vLLM's sampler takes no more.
    jump_forward: bool | None = None
    step_cost_tokens: PositiveFloat | None = None
    replica_cache: ByteSize = ByteSize(256 << 20)
    engine_timeout_s: PositiveFloat = 60
    preload: Path | None = None
    keys_file: Path | None = None
    answers: Answers = Answers()
    limits: Limits = Limits()
    compiler: CompilerSettings = CompilerSettings()

    @field_validator("engine")
    @classmethod
    def _spell_as_python(cls, options: dict[str, Any]) -> dict[str, Any]:
        spelled = {name.lstrip("-").replace("-", "_"): value for name, value in options.items()}
        if len(spelled) < len(options):
            raise ValueError("an option is given twice, with dashes and with underscores")
        return spelled
