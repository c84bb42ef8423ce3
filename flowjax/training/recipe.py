"""What a training run does. docs/training.md explains each field."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..data.pipeline import DataSource
from ..data.synthetic import SceneOptions
from ..errors import FlowjaxError
from ..ops.correlation import CorrelationForm

# A run may be resumed with other values of these: they leave the weights as they would be.
FREE_FIELDS = {
    "correlation",
    "data_dir",
    "log_every",
    "save_every",
    "validate_every",
    "max_skipped",
    "rematerialise",
}


@dataclass(frozen=True)
class Recipe:
    model: str = "region-raft"
    model_options: dict[str, Any] = field(default_factory=dict)
    init_weights: str | None = None
    iterations: int = 12
    dtype: Literal["float32", "bfloat16"] = "float32"
    freeze_batch_norm: bool = False
    rematerialise: bool = False

    data: tuple[DataSource, ...] = ()  # None at all means synthetic scenes.
    data_dir: str | None = None
    synthetic: SceneOptions = field(default_factory=SceneOptions)
    crop: tuple[int, int] = (368, 496)
    colour_jitter: bool = True
    noise: float = 0.0

    seed: int = 0
    steps: int = 100_000
    batch_size: int = 8  # Over all devices and hosts.
    accumulate: int = 1  # The batch is taken in this many parts.
    gamma: float = 0.8
    max_flow: float = 400.0

    learning_rate: float = 4e-4
    schedule: Literal["one-cycle", "stairs", "drop"] = "one-cycle"
    weight_decay: float = 1e-4
    clip_norm: float = 1.0
    average_decay: float = 0.0
    strip_rate_factor: float = 30.0
    strip_ramp: float = 0.05
    max_skipped: int = 20

    validation: tuple[str, ...] = ()
    validate_every: int = 5000
    save_every: int = 1000
    log_every: int = 100

    correlation: CorrelationForm = "auto"
    level_by_level: bool = False
    colour_style: Literal["raft", "spynet"] = "raft"
    optimizer: Literal["adamw", "muon"] = "adamw"
    matching_weight: float = 0.0

    def __post_init__(self) -> None:
        counts = "iterations", "steps", "batch_size", "accumulate", "max_skipped"
        intervals = "validate_every", "save_every", "log_every"
        for name in (*counts, *intervals, "learning_rate", "clip_norm", "gamma", "max_flow"):
            self._require(getattr(self, name) > 0, name, "above 0")
        for name in ("weight_decay", "noise", "strip_rate_factor", "strip_ramp", "matching_weight"):
            self._require(getattr(self, name) >= 0, name, "0 or more")
        self._require(0 <= self.seed < 2**31, "seed", "from 0 to 2^31 - 1")
        self._require(0 <= self.average_decay < 1, "average_decay", "from 0 to below 1")
        self._require(all(0 < side <= 8192 for side in self.crop), "crop", "from 1 to 8192")

    def _require(self, condition: bool, name: str, expected: str) -> None:
        if not condition:
            raise FlowjaxError(f"{name} must be {expected}, but is {getattr(self, name)}.")
