"""Process monitoring: detect faults against a frozen baseline, name them, and explain them."""

from nearwise.monitor.alarms import Alarm, Verdict
from nearwise.monitor.baseline import Baseline
from nearwise.monitor.detector import Contribution
from nearwise.monitor.faults import Match
from nearwise.monitor.process import ProcessMonitor

__all__ = ["Alarm", "Baseline", "Contribution", "Match", "ProcessMonitor", "Verdict"]
