"""The numbers behind a pool's defaults."""

from dataclasses import dataclass

from ogive.storage import schema

# The name of the member that the table model learns from the others.
CORRECTED = "ogive-corrected"


@schema(
    "pooling.Constants",
    levels="tuple[float, float, float, float, float]",
    outlier_widths="float",
    size_floor="float",
    half_life="float",
    rounds_to_trust="float",
    first_shrinkage="float",
)
@dataclass(frozen=True)
class Constants:
    """A pool solves for weights whenever it predicts, so it keeps these from its fit."""

    # Members are compared at an outer interval's ends, an inner one's, and the median.
    levels: tuple[float, ...] = (0.025, 0.25, 0.5, 0.75, 0.975)
    # A forecast is an outlier this many outer intervals away from the members' median.
    outlier_widths: float = 5.0
    # Added to each row's size, as a share of its round's mean, so that no tiny row takes over.
    size_floor: float = 0.2
    # In rounds, or in weeks if rounds come more often.
    half_life: float = 10.0
    # After this many rounds, the pool's own score counts as much as its members' scores.
    rounds_to_trust: float = 20.0
    # The pull towards equal weights after one round.
    first_shrinkage: float = 0.8
