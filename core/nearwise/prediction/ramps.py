"""The terms that the trend and the rank fit see in a row.

Each of the columns that weigh most in the metric is cut at its quantiles into ramps, which rise
from 0 to 1. A sum of ramps can follow any smooth curve, and their plain sum is the column's rank.
"""

import numpy as np

from nearwise._kernels.distance import MetricArrays, standardize_rows
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import (
    WIDTH,
    Array,
    load,
    minimum,
    multiply_add,
    padded,
    repeat,
    store,
    where_below,
)

RAMPED = WIDTH  # The columns that have ramps.
RAMPS = 6
MOST_COLUMNS = 128
FIRST_VALUE = RAMPS * RAMPED  # A row's terms are its ramps, and then its standardised values.
REACH = 16.0  # In deviations: the trend is flat beyond this,
JUNK = 100.0  # and beyond this a value counts as missing.
MARGIN = 1.0  # How far outside the rows' range a trend that does not extend still slopes.
RANK_SPAN = 3.4  # From the lowest rank to the highest, so that ranks have a deviation of 1.

# A table has a row for each of these fields, and a place in it for each column that is read.
COLUMN, CENTRE, GAIN, LOW, HIGH, STAKE, SLOPE, CHORD, KNOT = range(9)
STEEPNESS = KNOT + RAMPS + 1
HEIGHT = STEEPNESS + RAMPS
FIELDS = HEIGHT + RAMPS
NO_TABLE = np.zeros((FIELDS, 0))


def tabulate(metric: MetricArrays, sample: Array, extends: bool) -> Array:
    """Return the table for rows like these. STAKE is each column's share of the metric.

    Unless the trend `extends`, it is flat from just outside these rows' range. Log odds would
    otherwise run off along any column that grows with time, whose slope is never quite 0.
    """
    values = np.empty((len(sample), len(metric.mean)))
    standardize_rows(metric, sample, values)
    values[abs(values) > JUNK] = 0.0
    values.clip(-REACH, REACH, out=values)
    weights = _weights(metric)
    stakes = weights**2 * np.minimum(1.0, values.var(0) + 0.01) * (metric.gain > 0.0)
    columns = np.argsort(-stakes, kind="stable")[:MOST_COLUMNS]
    table = np.zeros((FIELDS, padded(len(columns))))
    table[COLUMN, : len(columns)] = columns
    table[CENTRE, : len(columns)] = metric.mean[columns]
    table[GAIN, : len(columns)] = metric.gain[columns]
    table[LOW, : len(columns)] = -REACH if extends else values.min(0)[columns] - MARGIN
    table[HIGH, : len(columns)] = REACH if extends else values.max(0)[columns] + MARGIN
    table[STAKE, : len(columns)] = stakes[columns] / (stakes.sum() + 1e-300)

    columns = columns[:RAMPED]
    weights = weights[columns] / (weights[columns].max() + 1e-300)
    ranks = np.arange(RAMPS + 1)
    knots = np.sort(values[:, columns], axis=0)[ranks * (len(values) - 1) // RAMPS]
    widths = np.diff(knots, axis=0)
    rising = widths > 1e-9
    ramped = rising.sum(0) > 1  # Two values need no curve.
    equal = knots[:, None] == knots
    mean_ranks = (equal * ranks[:, None]).sum(1) / equal.sum(1)
    fields = table[:, : len(columns)]
    fields[KNOT:STEEPNESS] = knots
    fields[STEEPNESS:HEIGHT] = (rising & ramped) / np.maximum(widths, 1e-9)
    fields[HEIGHT:] = weights * np.diff(mean_ranks, axis=0) * RANK_SPAN / RAMPS
    fields[CHORD] = ramped / np.maximum(knots[-1] - knots[0], 1e-9)
    fields[SLOPE] = weights * ~ramped
    return table


def _weights(metric: MetricArrays) -> Array:
    """Return the distance that one deviation of each column makes by itself."""
    if not len(metric.basis):
        return np.asarray(np.linalg.norm(metric.factor, axis=1))
    images = metric.basis[:, : len(metric.factor)] @ metric.factor
    outside = np.maximum(0.0, 1.0 - (metric.basis**2).sum(1))
    return np.asarray(np.sqrt((images**2).sum(1) + metric.residual * outside))


@kernel
def expand(table: Array, row: Array, terms: Array) -> None:
    """Write a raw row's ramps, and then its values. A missing value is the mean.

    Outside the range of the knots, ramps go on at the slope of the line from end to end. So a
    straight line stays straight, however it was shared among the terms.
    """
    _standardize(table, row, table.shape[1], terms[FIRST_VALUE:])
    for ramp in range(RAMPS):
        for i in range(RAMPED):
            value = terms[FIRST_VALUE + i]
            steepness = table[STEEPNESS + ramp, i]
            excess = value - _clip(value, table[KNOT, i], table[KNOT + RAMPS, i])
            height = _clip((value - table[KNOT + ramp, i]) * steepness, 0.0, 1.0)
            terms[ramp * RAMPED + i] = height + (excess * table[CHORD, i] if steepness else 0.0)


@kernel
def expand_rows(table: Array, raw: Array, rows: Array, scales: Array, out: Array) -> None:
    """Write the terms of some of the raw rows, each row's times its scale."""
    for i in range(len(rows)):
        expand(table, raw[rows[i]], out[i])
        for j in range(out.shape[1]):
            out[i, j] *= scales[i]


@inline_kernel
def beyond(table: Array, row: Array, out: Array) -> None:
    """Write how far a raw row lies outside the range of each ramped column's knots."""
    _standardize(table, row, RAMPED, out)
    for i in range(RAMPED):
        out[i] -= _clip(out[i], table[KNOT, i], table[KNOT + RAMPS, i])


@inline_kernel
def rank(table: Array, row: Array, out: Array) -> None:
    """Write a raw row's rank in each ramped column, times that column's weight."""
    _standardize(table, row, RAMPED, out)
    values = load(out, 0)
    zeros = repeat(0.0, out)
    ones = repeat(1.0, out)
    minus = repeat(-1.0, out)
    total = multiply_add(load(table[SLOPE], 0), values, zeros)
    for ramp in range(RAMPS):
        above = multiply_add(minus, load(table[KNOT + ramp], 0), values)
        height = minimum(multiply_add(above, load(table[STEEPNESS + ramp], 0), zeros), ones)
        height = where_below(height, zeros, zeros, height)
        total = multiply_add(load(table[HEIGHT + ramp], 0), height, total)
    store(out, 0, total)


@inline_kernel
def _standardize(table: Array, row: Array, columns: int, out: Array) -> None:
    for i in range(columns):
        out[i] = row[int(table[COLUMN, i])]
    for i in range(columns):
        value = (out[i] - table[CENTRE, i]) * table[GAIN, i]
        out[i] = _clip(value if abs(value) <= JUNK else 0.0, table[LOW, i], table[HIGH, i])


@inline_kernel
def _clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high
