"""The `args` of the Serve application. docs/configuration.md describes each."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

import deploy.import_path  # noqa: F401
from app.callers.keys import require_keys
from app.settings import ReplicaSettings
from grammar_cache.service.settings import StrictModel

# obstore also takes memory:// and http://, which no two replicas could share safely.
_STORE_SCHEMES = ("s3", "gs", "az", "abfs", "abfss")


class Autoscaling(StrictModel):
    min: int = 1
    max: PositiveInt
    target_requests: PositiveFloat | None = None
    """The target per replica. It defaults to half of `limits.running_requests`, because a new
    replica takes minutes to start."""
    upscale_delay_s: NonNegativeFloat = 15
    downscale_delay_s: NonNegativeFloat = 600

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min < 1:
            raise ValueError(
                "min must be 1 or more: a model takes longer to load than a client waits"
            )
        if self.min > self.max:
            raise ValueError("min is above max")
        return self


class Settings(ReplicaSettings):
    device: Literal["cpu", "gpu"] = "gpu"
    replicas: PositiveInt | Autoscaling = 1
    across_nodes: bool = False
    num_cpus: NonNegativeFloat = 1
    resources: dict[str, PositiveFloat] = {}
    env: dict[str, str | int] = {}
    drain_s: NonNegativeFloat = 300
    surge_percent: int = Field(25, ge=0, le=100)
    start_attempts: PositiveInt = 1
    store: str | Literal[False] | None = None

    @property
    def fewest_replicas(self) -> int:
        return self.replicas if isinstance(self.replicas, int) else self.replicas.min

    @property
    def most_replicas(self) -> int:
        return self.replicas if isinstance(self.replicas, int) else self.replicas.max

    def check_environment(self, environment: Mapping[str, str]) -> None:
        """Raise `ValueError` if a replica must not start with these variables."""
        if self.keys_file is None:
            require_keys(environment)

    @property
    def world_size(self) -> int:
        return self._parallel("tensor") * self._parallel("pipeline")

    def _parallel(self, kind: str) -> int:
        size = self.engine.get(f"{kind}_parallel_size", 1)
        if type(size) is not int or size < 1:
            raise ValueError(f"engine.{kind}_parallel_size must be a whole number, 1 or more")
        return size

    @field_validator("store")
    @classmethod
    def _is_a_place(cls, store: str | bool | None) -> str | bool | None:
        scheme, is_url, _ = str(store).partition("://")
        if store == "" or (is_url and scheme not in _STORE_SCHEMES):
            raise ValueError("give a folder's path, a URL with s3://, gs:// or az://, or false")
        return store

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.world_size == 1 and self.across_nodes:
            raise ValueError("across_nodes needs a tensor or pipeline parallel size above 1")
        if self.across_nodes and self.device == "cpu":
            raise ValueError("across_nodes needs `device: gpu`")
        if "distributed_executor_backend" in self.engine:
            raise ValueError("engine.distributed_executor_backend follows from `across_nodes`")
        if not isinstance(self.engine.get("speculative_config") or {}, dict):
            raise ValueError("engine.speculative_config must be a mapping")
        return self
