"""What a process that runs unattended needs: a log, counts, backoff and a clean stop."""

import logging
import re
import signal
import threading
import time
from collections import Counter
from collections.abc import Hashable
from urllib.parse import SplitResult, urlsplit

log = logging.getLogger("nearwise.bridge")

FIRST_PAUSE = 0.2
LONGEST_PAUSE = 10.0
REPORT_SECONDS = 60
WARNINGS_PER_REPORT = 100
MOST_REMEMBERED = 10_000
OPENSSL_CODES = re.compile(r"^\[.*?\] | \(_ssl\.c:\d+\)")


class Misconfigured(ConnectionError):
    """A failure that a wrong option would explain. At the start, it ends the bridge."""


class Totals(Counter[str]):
    """What became of the input since the start. The totals are logged once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._warnings: Counter[str] = Counter()
        self._warned: set[Hashable] = set()
        self._bad: set[str] = set()
        self._next_report = time.monotonic() + REPORT_SECONDS

    def warn(self, count: str, message: str, number: int = 1) -> None:
        """Count a fault, and log it unless its kind is flooding the log."""
        self[count] += number
        self._log(count, message)

    def warn_once(self, about: Hashable, message: str) -> None:
        """Log a warning, unless one about the same thing has been logged."""
        if about not in self._warned:
            if len(self._warned) >= MOST_REMEMBERED:
                self._warned.clear()
            self._warned.add(about)
            self._log("once", message)

    def bad(self, tag: str, cause: str) -> None:
        """Count a value that is missing for its quality. A tag is logged once in each report."""
        self["bad"] += 1
        if tag not in self._bad:
            self._bad.add(tag)
            self._log("bad", f"{tag!r:.200} is missing: {cause}.")

    def report_if_due(self) -> None:
        if time.monotonic() >= self._next_report:
            self.report()

    def report(self) -> None:
        totals = ", ".join(f"{name} {number}" for name, number in sorted(self.items()) if number)
        log.info("Totals: %s.", totals or "nothing yet")
        self._warnings.clear()
        self._bad.clear()
        self._next_report = time.monotonic() + REPORT_SECONDS

    def _log(self, kind: str, message: str) -> None:
        self._warnings[kind] += 1
        if self._warnings[kind] <= WARNINGS_PER_REPORT:
            log.warning("%s", message)
        if self._warnings[kind] == WARNINGS_PER_REPORT:
            log.warning("Until the next totals, warnings like the last are not logged.")


class Backoff:
    """Paces the attempts to reach a peer, and logs an outage once for each cause."""

    def __init__(self, peer: str) -> None:
        self._peer = peer
        self._pause = self._next_attempt = 0.0
        self._cause: str | None = None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_attempt

    @property
    def failing(self) -> bool:
        return self._cause is not None

    def failed(self, cause: str, at_least: float = 0) -> None:
        if cause != self._cause:
            log.warning("Waiting for %s: %s", self._peer, cause)
        self._cause = cause
        self._pause = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
        self._next_attempt = time.monotonic() + max(self._pause, min(at_least, REPORT_SECONDS))

    def succeeded(self) -> None:
        if self.failing:
            log.info("Reached %s again.", self._peer)
        self._pause = 0
        self._cause = None


def start() -> threading.Event:
    """Log to standard error, and return an event that SIGINT and SIGTERM set."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # The protocol libraries' own messages stay out: some quote whole requests, secrets included.
    logging.getLogger().addHandler(logging.NullHandler())
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def address(url: str, flag: str, *schemes: str) -> SplitResult:
    """Check an address, so that it is safe to log. The first scheme is the default."""
    if "@" in url:
        raise ValueError(
            f"{flag} must not hold a user or a password, since addresses are logged. "
            "Give them with their own options; see --help."
        )
    try:
        parts = urlsplit(url if "://" in url else f"{schemes[0]}://{url}")
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in schemes and host and parts.port != 0:
            return parts
    except ValueError:
        pass
    forms = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    raise ValueError(f"{flag} should be an address like {forms}.")


def describe(error: BaseException) -> str:
    """An error from a library, as a sentence."""
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there. Check the host and the port, and that it is running."
    if isinstance(error, TimeoutError):
        return "it does not answer."
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return f"{OPENSSL_CODES.sub('', text).rstrip('.') or type(error).__name__}."
