"""Random numbers for kernels: SplitMix64, whose whole state is one integer in an array."""

import numpy as np

from nearwise._kernels.jit import inline_kernel
from nearwise._kernels.simd import Array


def seeded(seed: int) -> Array:
    """Return the state for a seed."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@inline_kernel
def _next(state: Array) -> np.uint64:
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint64(bits ^ (bits >> np.uint64(31)))


@inline_kernel
def uniform(state: Array) -> float:
    """Draw from [0, 1)."""
    return float(_next(state) >> np.uint64(11)) * 2.0**-53


@inline_kernel
def below(state: Array, limit: int) -> int:
    """Draw from 0, 1, ..., limit - 1, for a limit under 2^31."""
    return int(np.int64(_next(state) >> np.uint64(32)) * limit >> 32)
