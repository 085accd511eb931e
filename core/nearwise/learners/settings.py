"""A learner's parameters, and the sizes that follow from them."""

from dataclasses import dataclass
from typing import Literal

from nearwise._kernels import simd
from nearwise.data.encoding import Categorical
from nearwise.memory import Capacity
from nearwise.memory.catalog import BYTES_A_SLOT

FULL_RANK_UP_TO = 128
AUTO_RANK = 64
AUTO_CAPACITY = Capacity(labelled=100_000, waiting=1_000_000)
AUTO_BYTES = 256 * 10**6  # For each of the two,
FEWEST_AUTO_ROWS = 8192  # unless that would leave it fewer rows than this.


@dataclass(frozen=True)
class LearnerSettings:
    """A learner's parameters, once checked. `Learner` describes them."""

    rank: int | Literal["auto"]
    memory: int | Literal["auto"]
    selection: str
    weight_rate: float
    triplets: int
    step: float
    margin: float
    absolute_margin: float
    scale: bool
    residual_weight: float
    frozen: bool
    seed: int
    target: str
    categorical: Categorical
    vote: str
    drift: bool
    robust: bool
    basis: str
    anchors: str
    weight_loss: str
    waiting: int | Literal["auto"]
    eviction: str
    pairs: str

    @property
    def thins(self) -> bool:
        """Whether a full memory thins a common label's past."""
        return self.eviction == "thin"

    @property
    def follows_labels(self) -> bool:
        """Whether the basis does."""
        return self.basis == "labels" or self.basis == self.rank == "auto"

    def rank_for(self, width: int) -> int:
        """Return the size of the learned matrix for this many features."""
        if self.rank == "auto":
            return width if width <= FULL_RANK_UP_TO else AUTO_RANK
        return min(self.rank, width)

    def row_bytes(self, width: int) -> int:
        """Return about how many bytes a stored row takes, with its embedding and without meta."""
        rank = self.rank_for(width)
        plain = 2 * width if rank < width else 0
        return 8 * width + BYTES_A_SLOT + 8 * simd.padded(rank, simd.GRID_WIDTH) + plain

    def capacity_for(self, width: int) -> Capacity:
        """Return how many rows of this width the memory holds."""
        if self.memory == "auto":
            fitting = max(FEWEST_AUTO_ROWS, AUTO_BYTES // self.row_bytes(width))
            labelled, waiting = (min(most, fitting) for most in AUTO_CAPACITY)
        else:
            labelled = waiting = self.memory
        return Capacity(labelled, waiting if self.waiting == "auto" else self.waiting)
