"""The compiled steps that every row goes through. A window is a row and its lags, newest first."""

import math

from nearwise.jit import kernel
from nearwise.monitor.gaussian import Flags, Floats

# Standardised values stop here: far beyond any limit, and far from overflow once squared.
FARTHEST = 1e6
ENERGY_RATE = 0.05
ENERGY_FLOOR = 0.01
# One absurd value would otherwise colour the diagnosis for many hundreds of rows.
LOUDEST = 1e3


@kernel
def smooth(scores: Floats, start: float, smoothing: float) -> None:
    """Replace distances d by `s = smoothing s + (1 - smoothing) d`, from `start`."""
    for row in range(len(scores)):
        start = scores[row] = smoothing * start + (1 - smoothing) * scores[row]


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
def measure(window: Floats, center: Floats, precision: Floats, gradient: Floats) -> float:
    """`d = x'Px` for the centred window x, leaving `g = Px` in `gradient`."""
    distance = 0.0
    for i in range(len(window)):
        total = 0.0
        for j in range(len(window)):
            total += precision[i, j] * (window[j] - center[j])
        gradient[i] = total
        distance += total * (window[i] - center[i])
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
def reconstruct(gradient: Floats, inverses: Floats, amounts: Floats, corrections: Floats) -> None:
    """Reconstruction-based contributions.

    Correcting tag j alone by `f = Q_jj^-1 g_j` lowers the distance by `g_j' f`, which is the most
    that the tag can account for. `corrections` gets the part of f for the newest row.
    """
    tags, depth = len(amounts), inverses.shape[1]
    for tag in range(tags):
        amounts[tag] = 0.0
        for a in range(depth):
            f = 0.0
            for b in range(depth):
                f += inverses[tag, a, b] * gradient[b * tags + tag]
            amounts[tag] += f * gradient[a * tags + tag]
            if a == 0:
                corrections[tag] = f
