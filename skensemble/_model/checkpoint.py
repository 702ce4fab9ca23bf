"""What a warm start needs to know of the last fit, beside its model."""

from dataclasses import dataclass

from skensemble._runtime.jit import Array
from skensemble.losses._base import Loss


@dataclass(frozen=True)
class Checkpoint:
    seed: int
    baseline: Array | None = None  # A booster's, before its total was balanced.
    scored_loss: Loss | None = None  # The loss in which a booster's scores are kept.
    signature: str | None = None  # A hash of the rows and settings that decide bootstrap draws.
