"""A fleet in the service."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from nearwise.data.times import Time
from nearwise_service.client.monitors import Monitor, Range, send_readings
from nearwise_service.client.resource import File, Named
from nearwise_service.client.sensors import span
from nearwise_service.schemas import fleets as answers


class Fleet(Named[answers.FleetState]):
    """Like units that are watched together, from `Client.fleet`. Times are as for a `Monitor`."""

    _collection = "fleets"

    def send(self, readings: Sequence[Mapping[str, Any]]) -> answers.FleetIntake:
        """Store and score readings of the form `{"asset", "time", "values"}` in one request."""
        return cast(answers.FleetIntake, send_readings(self._call, readings))

    def upload(self, file: File | bytes, **options: Any) -> answers.FleetIntake:
        """Send a file with a column of assets, with options such as `asset="Inverter"`."""
        return cast(answers.FleetIntake, self._upload("/readings", file, options))

    def member(self, asset: str) -> Monitor:
        """Return the monitor of an asset. This sends no request, and it may not exist."""
        return Monitor(self._client, answers.monitor_of(self.name, asset))

    def add(self, asset: str) -> Monitor:
        """Make an asset a member, unless it is one, and return its monitor."""
        table = {"asset": asset, "columns": ["none"], "rows": []}
        self._call("POST", "/readings", table, idempotency_key=False)
        return self.member(asset)

    def set_baseline(self, *ranges: Range) -> answers.FleetBaselines:
        """Give each member a baseline of its own readings. `failed` names any that has none."""
        body = {"ranges": [span(*pair) for pair in ranges]}
        return cast(answers.FleetBaselines, self._call("PUT", "/baseline", body))

    def rescore(self, start: Time | None = None, end: Time | None = None) -> answers.FleetState:
        """Have every member begin to judge its stored readings again."""
        return cast(answers.FleetState, self._call("POST", "/rescore", span(start, end)))

    def peers(self, start: Time | None = None, end: Time | None = None) -> list[answers.Peer]:
        """Return how each member differs from the others over a range, oddest first."""
        return list(self._call("GET", "/peers", params=span(start, end))["members"])

    def causes(
        self, start: Time | None = None, end: Time | None = None
    ) -> list[answers.CommonCause]:
        """Return the times in a range at which half of the fleet alarmed at once, latest first."""
        return list(self._call("GET", "/causes", params=span(start, end))["causes"])
