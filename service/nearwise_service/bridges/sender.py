"""Deliver the spool's rows to a monitor or a fleet, in order, for as long as it takes."""

import threading
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, NamedTuple, cast

import orjson

from nearwise.data.times import iso
from nearwise_service.bridges.daemon import Backoff, Totals, log
from nearwise_service.bridges.spool import Pending, Spool, note_of
from nearwise_service.client import Fleet, Monitor, ServiceError
from nearwise_service.client.resource import combined
from nearwise_service.schemas.monitors.answers import Alarm, Intake, Verdict

MOST_ROWS = 500
ABOUT_THE_ROWS = {413, 422}
ABOUT_THE_COMMAND = {200, 400, 401, 403, 404, 405, 421, 422}
MISHAPS = {
    "late": "Rows older than the monitor's newest, so stored but not scored",
    "merged": "Rows that were scored before all their values had come",
    "conflicts": "Values not stored because their tag has another for that time",
}
# One alarm of each kind can be open. The state file has what was last said of it.
NOTES = {"sudden": "sudden alarm", "drift": "drift alarm"}


class AlarmState(NamedTuple):
    """What listeners must hear of when it changes. A higher peak alone is no news."""

    id: int
    is_open: bool
    fault: str | None
    notices: object


class Delivery(NamedTuple):
    """Rows that the service has stored, and what it made of them.

    For a fleet, each verdict and alarm has its `asset` too.
    """

    rows: list[Pending]
    verdicts: list[Verdict]
    alarms: list[Alarm]


class Sender:
    """Keeps one request under way, in a thread, so that a slow service never stalls the source.

    A request that fails for any reason but its rows is repeated. One whose rows are refused is
    halved until the row at fault stands alone, and that row is set aside.
    """

    def __init__(self, target: Monitor | Fleet, url: str, spool: Spool, counts: Totals) -> None:
        self._target = target
        self._url = url
        self.spool = spool
        self.counts = counts
        self.backoff = Backoff("the service")
        self._request: Future[Intake] | None = None
        self._rows: list[Pending] = []
        self._size = MOST_ROWS
        self._checked = False
        self._alarms: dict[str, AlarmState] = {}  # The last of each kind, by its note.

    def step(self) -> Delivery | None:
        """Move on without blocking. `confirm` a delivery before the next step."""
        if self._request is None:
            if self.backoff.due and (self.spool.pending or not self._checked):
                self._start()
            return None
        if not self._request.done():
            return None
        request, self._request = self._request, None
        try:
            answer = request.result()
        except ServiceError as error:
            self._failed(error)
            return None
        self.backoff.succeeded()
        self._checked = True
        return self._stored(answer) if self._rows else None

    def confirm(self, delivery: Delivery) -> None:
        """Forget a delivery's rows. Until then, a restart sends them again."""
        self.spool.remove_through(delivery.rows[-1])
        times = [row.time for row in delivery.rows]
        self.spool.note("reached", max(self.spool.recall("reached", times[0]), *times))
        for alarm in delivery.alarms:
            self.spool.note(_note(alarm), alarm if alarm["end"] is None else None)
        self.spool.commit()

    def _start(self) -> None:
        # The first request has no rows, so that a wrong key or name shows at once.
        rows = self._rows = self.spool.oldest(self._size) if self._checked else []
        request = self._request = Future()
        readings = [orjson.loads(row.body) for row in rows]
        assets = {reading.get("asset", "") for reading in readings}
        notes = [note_of(name, asset) for asset in assets for name in NOTES.values()]
        open_alarms = list(filter(None, map(self.spool.recall, notes)))
        first = min((row.time for row in rows), default=0)
        since = min(first, self.spool.recall("reached", first))

        def send() -> None:
            try:
                request.set_result(self._post(readings, since, open_alarms))
            except Exception as error:
                request.set_exception(error)

        threading.Thread(target=send, daemon=True).start()

    def _post(self, readings: list[Any], since: int, open_alarms: list[Alarm]) -> Intake:
        answer: Any = self._target.send(readings)
        if not isinstance(answer, dict) or "accepted" not in answer:
            raise ServiceError(f"{self._url} does not answer like nearwise.", 200)
        parts = answer.get("members", [answer])
        for part in parts:
            asset = part.get("asset", "")
            own = [alarm for alarm in open_alarms if alarm.get("asset", "") == asset]
            self._complete(part, asset, since, own)
            for message in (*part["verdicts"], *part["alarms"]) if asset else ():
                message["asset"] = asset
        return cast(Intake, combined(parts) if parts else answer)

    def _complete(self, answer: Intake, asset: str, since: int, open_alarms: list[Alarm]) -> None:
        """Add to one monitor's answer the news of alarms that it lacks."""
        if answer["repeated"]:
            # The answer that told of these rows' alarms may have been lost.
            answer["alarms"] = list(self._monitor(asset).alarms(iso(since)))[::-1]
        told = [alarm["id"] for alarm in answer["alarms"]]
        for alarm in open_alarms:
            if answer["verdicts"] and alarm["id"] not in told:
                # Something other than these rows has closed it: a new baseline, say.
                now = answer["verdicts"][0]["time"]
                answer["alarms"].insert(0, _outcome(self._monitor(asset), alarm, now))

    def _monitor(self, asset: str) -> Monitor:
        return self._target.member(asset) if isinstance(self._target, Fleet) else self._target

    def _failed(self, error: ServiceError) -> None:
        if self._rows and error.status in ABOUT_THE_ROWS:
            self.backoff.succeeded()
            self._size = max(1, len(self._rows) // 2)
            if len(self._rows) == 1:
                self.spool.set_aside(self._rows[0])
                self.spool.commit()
                self.counts.warn(
                    "refused",
                    f"The service refused the row for {iso(self._rows[0].time)}, which is now in "
                    f"{self.spool.refused_path}: {error}",
                )
        elif error.status in ABOUT_THE_COMMAND and not self._checked:
            advice = " Check --url and the monitor's name." if error.status in (404, 405) else ""
            # Not `Misconfigured`, which a bridge would take for a failure of its source.
            raise ValueError(f"Cannot use the service at {self._url}: {error}{advice}")
        else:
            self.backoff.failed(str(error), error.retry_after)

    def _stored(self, answer: Intake) -> Delivery:
        if answer["accepted"] and not self.counts["stored"]:
            tags = orjson.loads(self._rows[0].body)["values"]
            log.info("The first row is stored. Its tags: %.300s.", ", ".join(tags))
        self._size = min(2 * self._size, MOST_ROWS)
        self.counts.update(stored=answer["accepted"], repeated=answer["repeated"])
        for count, meaning in MISHAPS.items():
            if number := cast(int, answer.get(count)):
                self.counts.warn(count, f"{meaning}: {number}.", number)
        if not (answer["late"] or answer["conflicts"]):
            for warning in answer["warnings"]:
                self.counts.warn_once(warning, f"The service says: {warning}")
        # An alarm that opened while the monitor was shelved comes again if it outlasts that.
        alarms = [alarm for alarm in answer["alarms"] if not alarm.get("shelved")]
        alarms = [alarm for alarm in alarms if self._has_changed(alarm)]
        return Delivery(self._rows, answer["verdicts"], alarms)

    def _has_changed(self, alarm: Alarm) -> bool:
        state = AlarmState(alarm["id"], alarm["end"] is None, alarm["fault"], alarm["notices"])
        note = _note(alarm)
        if state == self._alarms.get(note):
            return False
        self._alarms[note] = state
        word = "open" if state.is_open else "closed"
        whose = f" of {alarm.get('asset')!r}" if "asset" in alarm else ""
        log.info("Alarm %d%s is %s (fault: %s).", state.id, whose, word, state.fault)
        return True


def _note(alarm: Alarm) -> str:
    return note_of(NOTES[alarm["kind"]], str(alarm.get("asset", "")))


def _outcome(monitor: Monitor, alarm: Alarm, now: str) -> Alarm:
    """What became of an open alarm. Listeners must hear of its end, even if it was deleted."""
    try:
        return monitor.alarm(alarm["id"])
    except ServiceError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return cast(Alarm, {**alarm, "end": now, "reason": "rescore"})
