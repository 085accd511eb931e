"""Online metric learning: what "near" means, learned from labelled rows as they arrive."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "LEGO",
    "AcceptedDrift",
    "Alarm",
    "Band",
    "Baseline",
    "Candidate",
    "Capacity",
    "ConstraintScore",
    "Contribution",
    "Estimate",
    "Excursion",
    "FaultLibrary",
    "HardRow",
    "Influence",
    "KNNClassifier",
    "KNNRegressor",
    "LabSample",
    "LabelScore",
    "Learner",
    "Match",
    "Metric",
    "Mode",
    "MonitorSettings",
    "Neighbor",
    "OnlineITML",
    "OnlineLDML",
    "Prediction",
    "ProcessMonitor",
    "Row",
    "Scorecard",
    "SensorErrors",
    "Signature",
    "SoftSensor",
    "Verdict",
    "Written",
    "load",
]

# Exports are imported on first use, so that the commands and the bridges can use the library's
# small helpers without loading numba and River.
_EXPORTS = {
    "algorithms": ["LEGO", "OnlineITML", "OnlineLDML"],
    "classifier": ["KNNClassifier"],
    "learner": ["Learner"],
    "learners.judgements": ["ConstraintScore"],
    "learners.engine": ["Written"],
    "memory": ["Capacity", "Neighbor", "Row"],
    "metric": ["Metric"],
    "monitor": [
        "AcceptedDrift",
        "Alarm",
        "Band",
        "Baseline",
        "Candidate",
        "Contribution",
        "Excursion",
        "FaultLibrary",
        "Match",
        "Mode",
        "MonitorSettings",
        "ProcessMonitor",
        "Signature",
        "Verdict",
    ],
    "prediction.disputes": ["HardRow"],
    "prediction.predictor": ["Prediction"],
    "prediction.scorecard": ["LabelScore", "Scorecard"],
    "regressor": ["KNNRegressor"],
    "sensor": ["Estimate", "Influence", "LabSample", "SensorErrors", "SoftSensor"],
    "snapshot": ["load"],
}

if TYPE_CHECKING:
    from nearwise.algorithms import LEGO, OnlineITML, OnlineLDML
    from nearwise.classifier import KNNClassifier
    from nearwise.learner import Learner
    from nearwise.learners.engine import Written
    from nearwise.learners.judgements import ConstraintScore
    from nearwise.memory import Capacity, Neighbor, Row
    from nearwise.metric import Metric
    from nearwise.monitor import (
        AcceptedDrift,
        Alarm,
        Band,
        Baseline,
        Candidate,
        Contribution,
        Excursion,
        FaultLibrary,
        Match,
        Mode,
        MonitorSettings,
        ProcessMonitor,
        Signature,
        Verdict,
    )
    from nearwise.prediction.disputes import HardRow
    from nearwise.prediction.predictor import Prediction
    from nearwise.prediction.scorecard import LabelScore, Scorecard
    from nearwise.regressor import KNNRegressor
    from nearwise.sensor import Estimate, Influence, LabSample, SensorErrors, SoftSensor
    from nearwise.snapshot import load
else:

    def __getattr__(name):
        if name in _EXPORTS or name == "errors":
            return import_module(f"nearwise.{name}")
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(import_module(f"nearwise.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'nearwise' has no attribute {name!r}")

    def __dir__():
        return {*globals(), *__all__}
