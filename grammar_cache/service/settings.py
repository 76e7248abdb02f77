"""The compiler's settings."""

from pathlib import Path

from pydantic import BaseModel, ByteSize, ConfigDict, Field, PositiveFloat, PositiveInt


class StrictModel(BaseModel):
    """These settings reject a misspelt name."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)


class CompilerSettings(StrictModel):
    # More workers than cores is right: they run at idle priority, and a few stuck compiles should
    # leave room for ordinary ones.
    workers: PositiveInt = 4
    deadline_s: PositiveFloat = 10
    memory_cap: ByteSize = Field(ByteSize(2 << 30), ge=64 << 20)
    max_queued: PositiveInt = 128
    remember_failures_s: PositiveFloat = 300
    memory_cache: ByteSize = ByteSize(512 << 20)
    disk_cache: ByteSize = ByteSize(2 << 30)
    cache_dir: Path | None = None
    num_cpus: float = Field(0, ge=0)
    resources: dict[str, PositiveFloat] = {}
