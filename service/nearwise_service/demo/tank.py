"""A simulated cooled tank, which can foul and leak. No real process is behind it.

A reading depends on its step alone, so any process gets the same one.
"""

import math

import numpy as np

LAB_VALUE = "viscosity"
ONSET_STEPS = 8
# tag: the deviation of its sensor's noise
SENSORS = {
    "feed_valve": 0.15,
    "feed_flow": 0.05,
    "feed_pressure": 0.004,
    "supply_temperature": 0.1,
    "feed_temperature": 0.1,
    "outlet_flow": 0.05,
    "pump_current": 0.04,
    "tank_level": 0.15,
    "tank_temperature": 0.08,
    "coolant_valve": 0.3,
    "coolant_flow": 0.1,
    "coolant_return_temperature": 0.1,
}


def simulate(step: int, fouling: float = 0, leak: float = 0) -> list[float]:
    """The sensors, from balances of mass and heat under proportional control.

    A fault's strength runs from 0 to 1.
    """

    def swing(*periods: int) -> float:
        return sum(math.sin(math.tau * (step % period) / period) for period in periods)

    feed = 12 + 0.3 * swing(47, 131)
    feed_temperature = 70 + 0.8 * swing(59, 173)
    outlet = feed - 0.7 * leak
    heat = feed * (feed_temperature - 45)
    transfer = 1 - 0.12 * fouling
    coolant = heat / 15 / transfer
    true_values = [
        4 * feed,
        feed,
        1 + feed**2 / 250,
        feed_temperature + 1.5,
        feed_temperature,
        outlet,
        2 + 0.45 * outlet,
        60 + 4 * (outlet - 12),
        45 + 0.25 * (coolant - 20),
        2.5 * coolant,
        coolant,
        18 + 0.4 * swing(83) + heat / coolant,
    ]
    noise = np.random.default_rng(step).normal(scale=list(SENSORS.values()))
    readings: list[float] = np.round(true_values + noise, 3).tolist()
    return readings


def viscosity(step: int) -> float:
    """What the lab finds. It follows the feed's flow after 3 steps, and its heat after 12."""
    flow = dict(zip(SENSORS, simulate(step - 3), strict=True))["feed_flow"]
    heat = dict(zip(SENSORS, simulate(step - 12), strict=True))["feed_temperature"]
    noise = np.random.default_rng([step, 1]).normal(scale=0.15)
    return round(30 + 2 * (flow - 12) - 1.5 * (heat - 70) + noise, 2)


def strength(step: int, during: range) -> float:
    """A fault that takes a few steps to set in, and ends at once."""
    return min(1, (step - during.start + 1) / ONSET_STEPS) if step in during else 0
