"""Region-weighted RAFT, after An, Jia, Zhang and Cai. docs/models.md says what is reconstructed."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import layers
from ..errors import FlowjaxError
from ..ops.types import FeatureMap
from .raft import RAFT

_CHOICES: dict[str, tuple[object, ...]] = {
    "strips": (0, 4, 6, 8),
    "form": ("compatible", "paper"),
    "zero_state": (None, False, True),
    "correlation_filter": (False, True),
    "fine_flow": (False, True),
}


class RegionRAFT(RAFT):
    """RAFT with strip-weighted correlation, a residual correlation filter and fine-grained flow.

    Attributes:
        strips: 4, 6 or 8 horizontal strips; 0 switches the weighting off.
        correlation_filter: add a projected skip around the convolutions of the scores.
        fine_flow: run three parallel 3x3 convolutions on the flow.
        fine_dilations: their dilations.
        form: "compatible" adds the new layers to RAFT's, at zero, so that RAFT's weights compute
            what they did. "paper" replaces RAFT's flow path, and starts the new layers at random.
        zero_state: start the GRU at zero instead of from the context. None follows the form.
    """

    strips: int = 8
    correlation_filter: bool = True
    fine_flow: bool = True
    fine_dilations: tuple[int, ...] = (1, 1, 1)
    form: Literal["compatible", "paper"] = "compatible"
    zero_state: bool | None = None

    def __post_init__(self) -> None:
        self.check_choices(**_CHOICES)
        dilations = self.fine_dilations
        if (
            not isinstance(dilations, tuple)
            or [type(d) is int and d > 0 for d in dilations] != [1] * 3
        ):
            raise FlowjaxError(
                f"fine_dilations must be three positive integers, not {dilations!r}."
            )
        super().__post_init__()

    @property
    def starts_at_zero(self) -> bool:
        return self.form == "paper" if self.zero_state is None else self.zero_state

    def setup(self) -> None:
        super().setup()
        logits = (3.0 - d if self.form == "paper" else 2.0 for d in range(1, self.strips))
        self.strip_weights = layers.StripWeights(tuple(logits))

    @nn.nowrap
    def make_motion_encoder(self) -> layers.MotionEncoder:
        sizes, paper = self.architecture, self.form == "paper"
        init = None if paper else nn.initializers.zeros
        skip = layers.Conv(sizes.score_widths[-1], 1, use_bias=False, kernel_init=init)
        fine_widths = (16, 10, 6) if self.small else (32, 20, 12)  # Together, RAFT's flow path.
        fine = layers.FineGrainedFlow(fine_widths, self.fine_dilations, init)
        return layers.MotionEncoder(
            sizes.score_widths,
            () if paper and self.fine_flow else sizes.flow_widths,
            sizes.motion,
            score_branch=skip if self.correlation_filter else None,
            flow_branch=fine if self.fine_flow else None,
        )

    def correlation_weights(self) -> Float[Array, "strips strips"] | None:
        return self.strip_weights() if self.strips else None

    def initial_state(self, encoded: FeatureMap) -> FeatureMap:
        return jnp.zeros_like(encoded) if self.starts_at_zero else super().initial_state(encoded)
