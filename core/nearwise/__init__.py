"""Online metric learning: what "near" means, learned from labelled rows as they arrive."""

from nearwise.classifier import KNNClassifier
from nearwise.learners import LEGO, Neighbor, OnlineITML, OnlineLDML
from nearwise.loading import load
from nearwise.memory import Row
from nearwise.metric import Metric
from nearwise.monitor import ProcessMonitor, Verdict

__version__ = "0.1.0"

__all__ = [
    "LEGO",
    "KNNClassifier",
    "Metric",
    "Neighbor",
    "OnlineITML",
    "OnlineLDML",
    "ProcessMonitor",
    "Row",
    "Verdict",
    "load",
]
