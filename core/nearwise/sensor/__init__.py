"""Soft sensors: a lab's value, estimated from the recent readings of a plant."""

from nearwise.sensor.influence import Influence
from nearwise.sensor.samples import LabSample, SensorErrors
from nearwise.sensor.soft_sensor import MOST_TAGS, SETTLING_ROWS, Estimate, SoftSensor

__all__ = [
    "MOST_TAGS",
    "SETTLING_ROWS",
    "Estimate",
    "Influence",
    "LabSample",
    "SensorErrors",
    "SoftSensor",
]
