"""Sensors that stick at one value, or come rounded more coarsely than in the baseline."""

import math

from nearwise._kernels.jit import kernel
from nearwise.monitor.baseline.signals import COARSEST, FINEST, PATIENCE, is_on_grid
from nearwise.monitor.terms import Floats

# A coarse or slow sensor repeats itself in normal operation too.
REPEAT_ALLOWANCE = 3
# A tag counts as rounded after this many new values on a coarser grid, or with as many other tags.
GRID_EVIDENCE = 6
# The lines of the table of what a detector follows of each tag, from row to row.
LATEST, HELD, REPEATS, BIAS, ENERGY = range(5)
ANCHOR, GRID_RUNS, STEPS = range(3)


@kernel
def follow_sensors(
    row: Floats, table: Floats, filters: Floats, tracking: Floats
) -> tuple[bool, bool]:
    """Tell whether the grid of a rounded tag has changed, and whether any tag is frozen.

    For each tag, this counts the rows for which it has held its value, and its run of new values
    on a decimal grid coarser than the baseline's. Its step is the coarsest that fits the whole run.
    """
    runs, steps = tracking[GRID_RUNS], tracking[STEPS]
    changed, frozen, known, new, on_grids = False, False, False, 0, 0
    for tag in range(len(runs)):
        value, run = row[tag], runs[tag]
        rounded = run >= GRID_EVIDENCE
        known |= rounded
        if math.isnan(value):
            continue
        held = value == filters[HELD, tag]
        repeats = filters[REPEATS, tag] + 1 if held else 1.0
        filters[HELD, tag], filters[REPEATS, tag] = value, repeats
        frozen |= repeats >= table[PATIENCE, tag]

        step, coarsest = table[FINEST, tag], table[COARSEST, tag]
        if held or value == 0 or step > coarsest:
            continue
        new += 1
        if is_on_grid(value, step):
            most = steps[tag] if run else coarsest
            while 9.9 * step < most and is_on_grid(value, 10 * step):
                step *= 10
            changed |= step != steps[tag] if rounded else run == GRID_EVIDENCE - 1
            steps[tag], runs[tag] = step, run if rounded else run + 1
            on_grids += 1
        else:
            changed |= rounded
            runs[tag] = 0
    # A whole row on grids settles it at once. Later, single tags land on one by chance.
    if not known and on_grids >= GRID_EVIDENCE and on_grids >= 0.7 * new:
        changed = True
        for tag in range(len(runs)):
            if runs[tag]:
                runs[tag] = GRID_EVIDENCE
    return changed, frozen


@kernel
def follow_inputs(row: Floats, holding: Floats, patience: Floats) -> bool:
    """Tell whether any input, at the end of a row, is frozen.

    `holding` has a line of their last values, and one of the rows for which they have held them.
    """
    frozen = False
    for place in range(len(patience)):
        value = row[len(row) - len(patience) + place]
        if not math.isnan(value):
            repeats = holding[1, place] + 1 if value == holding[0, place] else 1.0
            holding[0, place], holding[1, place] = value, repeats
            frozen |= repeats >= patience[place]
    return frozen
