"""The compiled steps that every row goes through. A window is a row and its lags, newest first."""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.gaussian import Flags, Floats

# Standardised values stop here: far beyond any limit, and far from overflow once squared.
FARTHEST = 1e6
ENERGY_RATE = 0.05
ENERGY_FLOOR = 0.01
# One absurd value would otherwise colour the diagnosis for many hundreds of rows.
LOUDEST = 1e3
# A distance counts for at most this many limits, so that an alarm clears soon after its cause.
CAP = 2.0


@inline_kernel
def next_score(score: float, distance: float, limit: float, smoothing: float) -> float:
    """`s = smoothing s + (1 - smoothing) d`, with the distance d capped."""
    return smoothing * score + (1 - smoothing) * min(distance, CAP * limit)


@kernel
def smooth(distances: Floats, score: float, limit: float, smoothing: float, out: Floats) -> None:
    """The scores of consecutive distances, going on from `score`."""
    for row in range(len(distances)):
        score = out[row] = next_score(score, distances[row], limit, smoothing)


@kernel
def count_repeats(row: Floats, held: Floats, repeats: Floats, patience: Floats) -> bool:
    """Count the rows for which each tag has held its value; tell if any is out of patience."""
    frozen = False
    for tag in range(len(row)):
        if not math.isnan(row[tag]):
            repeats[tag] = repeats[tag] + 1 if row[tag] == held[tag] else 1
            held[tag] = row[tag]
            frozen |= repeats[tag] >= patience[tag]
    return frozen


@kernel
def push(
    row: Floats,
    latest: Floats,
    origin: Floats,
    window: Floats,
    mean: Floats,
    scale: Floats,
    differenced: Flags,
) -> bool:
    """Put `z = (row - origin) / scale` at the front of the window; tell if the window has holes."""
    tags = len(row)
    for column in range(len(window) - 1, tags - 1, -1):
        window[column] = window[column - tags]
    for tag in range(tags):
        origin[tag] = latest[tag] + mean[tag] if differenced[tag] else mean[tag]
        latest[tag] = row[tag]
        z = (row[tag] - origin[tag]) / scale[tag]
        window[tag] = math.copysign(FARTHEST, z) if abs(z) > FARTHEST else z
    holes = False
    for z in window:
        holes |= math.isnan(z)
    return holes


@kernel
def measure(
    window: Floats, center: Floats, precision: Floats, offset: Floats, gradient: Floats
) -> float:
    """`d = x'Px` for the centred window x, leaving x in `offset` and `g = Px` in `gradient`.

    `offset` and the rows of `precision` are padded to whole lanes.
    """
    for i in range(len(window)):
        offset[i] = window[i] - center[i]
    distance = 0.0
    for i in range(len(window)):
        gradient[i] = simd.dot(precision[i], offset)
        distance += gradient[i] * offset[i]
    return max(distance, 0.0)


@kernel
def gather(gradient: Floats, residual_scale: Floats, bias: Floats, energy: Floats) -> None:
    """Running means of r and r^2, where r is a tag's residual given all else. A hole keeps its."""
    for tag in range(len(energy)):
        residual = gradient[tag] * residual_scale[tag]
        if not math.isnan(residual):
            residual = min(max(residual, -LOUDEST), LOUDEST)
            bias[tag] += ENERGY_RATE * (residual - bias[tag])
            energy[tag] += ENERGY_RATE * (residual * residual - energy[tag])


@kernel
def sign(bias: Floats, energy: Floats, residual_scale: Floats, signature: Floats) -> None:
    """`[b / sqrt(e), log e]`, with a floor under e. A hole has no lean, and no energy."""
    tags = len(energy)
    for tag in range(tags):
        floored = energy[tag] + ENERGY_FLOOR
        present = not math.isnan(residual_scale[tag])
        signature[tag] = bias[tag] / math.sqrt(floored) if present else 0.0
        signature[tags + tag] = math.log(floored) if present else math.nan


@kernel
def reconstruct(gradient: Floats, inverses: Floats, shares: Floats, corrections: Floats) -> None:
    """Reconstruction-based contributions, as shares of their sum.

    Correcting tag j alone by `f = Q_jj^-1 g_j` lowers the distance by `g_j' f`, which is the most
    that the tag can account for. `corrections` gets the part of f for the newest row. A tag that
    the newest row lacks has no share.
    """
    tags, depth, total = len(shares), inverses.shape[1], 0.0
    for tag in range(tags):
        amount = 0.0
        for a in range(depth):
            f = 0.0
            for b in range(depth):
                f += inverses[tag, a, b] * gradient[b * tags + tag]
            amount += f * gradient[a * tags + tag]
            if a == 0:
                corrections[tag] = f
        shares[tag] = amount if inverses[tag, 0, 0] else 0.0
        total += shares[tag]
    for tag in range(tags):
        shares[tag] = shares[tag] / total if total > 0 else 0.0


@kernel
def rank_tags(
    shares: Floats,
    corrections: Floats,
    latest: Floats,
    origin: Floats,
    window: Floats,
    scale: Floats,
    table: Floats,
) -> None:
    """Fill the table with the largest shares, which it uses up: tag, value, expected, share."""
    for line in table:
        tag = np.argmax(shares)
        line[0], line[1], line[3] = tag, latest[tag], shares[tag]
        line[2] = origin[tag] + (window[tag] - corrections[tag]) * scale[tag]
        shares[tag] = 0.0
