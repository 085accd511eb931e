"""Online metric learning: what "near" means, learned from labelled rows as they arrive."""

from nearwise.classifier import KNNClassifier
from nearwise.learners import LEGO, Learner, Neighbor, OnlineITML, OnlineLDML, Written
from nearwise.memory import Row
from nearwise.metric import Metric
from nearwise.monitor import Alarm, Baseline, Contribution, Match, ProcessMonitor, Verdict
from nearwise.prediction.disputes import HardRow
from nearwise.prediction.predictor import Prediction
from nearwise.prediction.scorecard import Scorecard
from nearwise.regressor import KNNRegressor
from nearwise.snapshot import load

__version__ = "0.1.0"

__all__ = [
    "LEGO",
    "Alarm",
    "Baseline",
    "Contribution",
    "HardRow",
    "KNNClassifier",
    "KNNRegressor",
    "Learner",
    "Match",
    "Metric",
    "Neighbor",
    "OnlineITML",
    "OnlineLDML",
    "Prediction",
    "ProcessMonitor",
    "Row",
    "Scorecard",
    "Verdict",
    "Written",
    "load",
]
