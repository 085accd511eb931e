"""Process monitoring: detect faults against a frozen baseline, name them, and explain them."""

from nearwise.monitor.anomaly import AnomalyDetector
from nearwise.monitor.baseline.model import Band, Excursion
from nearwise.monitor.baseline.screening import rows_needed
from nearwise.monitor.baseline.value import Baseline, Mode, fit_baseline
from nearwise.monitor.faults.archive import Archive, SearchResult, Stretch
from nearwise.monitor.faults.library import FaultLibrary, Match
from nearwise.monitor.faults.outline import CELL_ROWS, Cells
from nearwise.monitor.faults.search import Source, search
from nearwise.monitor.faults.signature import Signature
from nearwise.monitor.process import ProcessMonitor
from nearwise.monitor.recording import baseline_runs
from nearwise.monitor.settings import MonitorSettings, is_off
from nearwise.monitor.stream.accepted import AcceptedDrift
from nearwise.monitor.stream.evidence import Candidate, Contribution
from nearwise.monitor.stream.verdict import Alarm, Kind, Notice, Reason, State, Verdict
from nearwise.monitor.terms import UNKNOWN
from nearwise.monitor.timing import shortest_gap

__all__ = [
    "CELL_ROWS",
    "UNKNOWN",
    "AcceptedDrift",
    "Alarm",
    "AnomalyDetector",
    "Archive",
    "Band",
    "Baseline",
    "Candidate",
    "Cells",
    "Contribution",
    "Excursion",
    "FaultLibrary",
    "Kind",
    "Match",
    "Mode",
    "MonitorSettings",
    "Notice",
    "ProcessMonitor",
    "Reason",
    "SearchResult",
    "Signature",
    "Source",
    "State",
    "Stretch",
    "Verdict",
    "baseline_runs",
    "fit_baseline",
    "is_off",
    "rows_needed",
    "search",
    "shortest_gap",
]
