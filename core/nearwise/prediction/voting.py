"""A vote among neighbours, each weighted by the inverse of its distance."""

import numpy as np

from nearwise._kernels.jit import allocating_kernel, kernel
from nearwise._kernels.simd import Array
from nearwise._kernels.state import KernelState
from nearwise.memory import search
from nearwise.memory.slots import UNLABELLED


@kernel
def count(label: Array, voters: Array, distances: Array, votes: Array) -> int:
    """Add each slot's vote under its label's code, and return the winning code.

    The voters come nearest first, and the nearer wins a tie. Exact matches, if there are any,
    take the whole vote. With no voter at a finite distance, the winner is UNLABELLED.
    """
    for i in range(len(voters)):
        if distances[i] < np.inf:
            votes[label[voters[i]]] += distances[0] / distances[i] if distances[i] else 1.0
    winner = UNLABELLED
    for slot in voters:
        if votes[label[slot]] > votes[winner]:
            winner = label[slot]
    return winner


@allocating_kernel
def elect(state: KernelState, wanted: Array, query: Array, k: int) -> int:
    """Return the code that wins among a query's k nearest rows."""
    voters, distances = np.empty((1, k), np.int64), np.empty((1, k))
    queries, allowed = query.reshape((1, len(query))), wanted[:0]
    search.nearest(state, wanted, allowed, np.inf, queries, voters, distances)
    return count(state.slots.label, voters[0], distances[0], np.zeros(len(wanted)))
