"""Weights that can be changed, and drawn from, in O(log n).

A tree is an array of twice a power of two. Its second half holds the weights, and node i holds
the sum of nodes 2i and 2i + 1. Sums are recomputed, never adjusted, so no error builds up.
"""

import numpy as np

from nearwise._kernels.jit import inline_kernel
from nearwise._kernels.simd import Array, prefetch


def build(weights: Array) -> Array:
    """Return a tree over the weights."""
    size = 1 << max(0, len(weights) - 1).bit_length()
    tree = np.zeros(2 * size)
    tree[size : size + len(weights)] = weights
    while size := size // 2:
        tree[size : 2 * size] = tree[2 * size : 4 * size : 2] + tree[2 * size + 1 : 4 * size : 2]
    return tree


@inline_kernel
def assign(tree: Array, index: int, weight: float) -> None:
    """Set one weight."""
    node = len(tree) // 2 + index
    tree[node] = weight
    while node > 1:
        weight += tree[node ^ 1]
        node >>= 1
        tree[node] = weight


@inline_kernel
def draw(tree: Array, uniform: float) -> int:
    """Turn a uniform number in [0, 1) into an index, in proportion to the weights."""
    size = len(tree) // 2
    rest = uniform * tree[1]
    node = 1
    while node < size:
        prefetch(tree, 16 * node)  # The nodes four levels down.
        prefetch(tree, 16 * node + 8)
        left = tree[2 * node]
        right = (rest >= left) & (tree[2 * node + 1] > 0.0)  # Rounding must not reach a zero.
        rest -= left * right
        node = 2 * node + right
    return int(node - size)
