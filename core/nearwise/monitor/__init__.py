"""Process monitoring: detect faults against a frozen baseline, name them, and explain them."""

from nearwise.monitor.alarms import Alarm, State, Verdict
from nearwise.monitor.anomaly import AnomalyDetector
from nearwise.monitor.baseline import Band, Baseline, Excursion, Mode
from nearwise.monitor.detector import Contribution
from nearwise.monitor.faults import Candidate, Match
from nearwise.monitor.process import ProcessMonitor
from nearwise.monitor.recording import baseline_runs

__all__ = [
    "Alarm",
    "AnomalyDetector",
    "Band",
    "Baseline",
    "Candidate",
    "Contribution",
    "Excursion",
    "Match",
    "Mode",
    "ProcessMonitor",
    "State",
    "Verdict",
    "baseline_runs",
]
