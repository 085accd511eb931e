"""The learning loop: store each row, then learn from triplets around it."""

import math

import numpy as np

from nearwise._kernels import rng, sumtree, updates
from nearwise._kernels.distance import plain_distance
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array, dot, prefetch_row
from nearwise._kernels.state import unpack
from nearwise.learners import rules, scaling, selection
from nearwise.learners.rules import (
    FRESH,
    GIVEN,
    LATER,
    LOG_RESIDUAL,
    MIXED,
    WEIGHTED,
    P,
    Q,
    Trainer,
)
from nearwise.learners.selection import Pool
from nearwise.memory import index
from nearwise.memory.embedding import Embedding, embed_slots
from nearwise.memory.slots import COUNT, LABELLED, NONE, STORED, UNLABELLED, Slots, admit, charge


@kernel
def learn_rows(packed: Array, rows: Array, codes: Array, targets: Array) -> None:
    """Learn rows in order, and overwrite each one's label code with the slot that it took.

    With no rows, `codes` holds the slots of stored rows to learn from again.
    """
    state = unpack(packed)
    embedding, slots = state.embedding, state.slots
    for i in range(len(codes)):
        slot = int(np.int64(codes[i]))
        if len(rows):
            scaling.update(state.statistics, rows[i])
            slot = codes[i] = admit(slots, slot, rows[i], state.trainer.random)
            if len(targets):
                slots.target[slot] = targets[i]
            embed_slots(embedding, slots.raw, slot, slot + 1, state.room)
            index.put(state.index, embedding.points[slot], slot, slots.sizes[STORED])
        train_on_triplets(state.trainer, slots, embedding, slot, state.pool)


@kernel
def train_on_triplets(
    trainer: Trainer, slots: Slots, embedding: Embedding, slot: int, pool: Pool
) -> None:
    """Learn a row's triplets, each anchored on it or on a row drawn by weight."""
    code = slots.label[slot]
    numbers = len(slots.target) > 0
    if code == UNLABELLED or (slots.groups[code, COUNT] == slots.sizes[LABELLED] and not numbers):
        return
    if trainer.nearest or numbers:
        selection.draw_pool(slots, embedding.points, pool, trainer.random)
    for turn in range(trainer.triplets):
        drawn = trainer.anchors == WEIGHTED or (trainer.anchors == MIXED and turn > 0)
        anchor = sumtree.draw(slots.weights, rng.uniform(trainer.random)) if drawn else slot
        prefetch_row(embedding.coordinates[anchor])
        if numbers:
            near, far = selection.number_partners(
                slots, embedding.points, anchor, pool, trainer.nearest, trainer.random
            )
        elif trainer.nearest:
            near, far = selection.nearest_partners(
                slots, embedding.points, anchor, pool, trainer.random
            )
        else:
            near, far = selection.random_partners(slots, anchor, trainer.random)
        if near != NONE and far != NONE:
            prefetch_row(embedding.coordinates[far])
            near_rest = _subtract(embedding, slots.raw, anchor, near, trainer.work[P])
            far_rest = _subtract(embedding, slots.raw, anchor, far, trainer.work[Q])
            loss = rules.compare(trainer, near_rest, far_rest, LATER if turn else FRESH)
            charge(slots, anchor, loss, trainer.weight_rate)


@kernel
def learn_constraint(trainer: Trainer, given: Embedding, rows: Array, similar: bool) -> float:
    """Learn from a pair of embedded rows, or from two pairs of which the first is the closer."""
    near_rest = _subtract(given, rows, 0, 1, trainer.work[P])
    if len(rows) == 2:
        return rules.bound(trainer, similar)
    far_rest = _subtract(given, rows, 2, 3, trainer.work[Q])
    return rules.compare(trainer, near_rest, far_rest, GIVEN)


@kernel
def judge(trainer: Trainer, given: Embedding, rows: Array) -> tuple[float, float]:
    """Return whether the first of two pairs is the closer: as learned, and as standardised.

    1 is yes, 0 no, and 0.5 a tie.
    """
    work = trainer.work
    residual = trainer.residual_weight * math.exp(trainer.running[LOG_RESIDUAL])
    learned = plain = 0.0
    for pair in range(2):
        sign = 2.0 * pair - 1.0
        rest = _subtract(given, rows, 2 * pair, 2 * pair + 1, work[P])
        learned += sign * (updates.measure(trainer.factor, work[P], work[Q]) + residual * rest)
        plain += sign * plain_distance(given.metric, rows[2 * pair], rows[2 * pair + 1])
    return (learned > 0.0) + 0.5 * (learned == 0.0), (plain > 0.0) + 0.5 * (plain == 0.0)


@inline_kernel
def _subtract(embedding: Embedding, raw: Array, a: int, b: int, out: Array) -> float:
    """Write two rows' difference in the basis, and return its squared length outside it."""
    for i in range(len(out)):
        out[i] = embedding.coordinates[a, i] - embedding.coordinates[b, i]
    if len(embedding.metric.basis) == 0 or embedding.metric.residual == 0.0:
        return 0.0
    return max(0.0, plain_distance(embedding.metric, raw[a], raw[b]) - dot(out, out))
