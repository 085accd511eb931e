"""A Python client for the service's models, monitors and fleets.

Answers are the HTTP API's JSON, typed as the dicts in `nearwise_service.schemas`.
"""

from collections.abc import Iterator
from typing import Any

from nearwise.data.times import Time
from nearwise_service.client.fleets import Fleet
from nearwise_service.client.models import Model
from nearwise_service.client.monitors import Monitor
from nearwise_service.client.resource import Resource
from nearwise_service.client.sensors import Sensor, span
from nearwise_service.client.transport import ServiceError, Transport, route
from nearwise_service.schemas.fleets import FleetBrief, MemberAlarm
from nearwise_service.schemas.models.answers import ModelBrief
from nearwise_service.schemas.monitors.answers import MonitorBrief

__all__ = [
    "Client",
    "Fleet",
    "Model",
    "Monitor",
    "Resource",
    "Sensor",
    "ServiceError",
    "Transport",
    "route",
]


class Client(Transport):
    """A connection to a nearwise service. Threads may share one.

    A request that fails for a cause that may pass is sent again, after pauses that double from
    half a second. A write counts once, however often it is sent.

    Args:
        url: The service's address, without `/v1`. By default, `NEARWISE_URL` or this machine's
            port 8000.
        key: Its API key, if it has one. By default, `NEARWISE_API_KEY`.
        retries: How many times to send a request again. An address that has never taken a
            connection is not tried again.
        timeout: The seconds to wait for an answer.

    Raises:
        ValueError: The address or the key is malformed.

    Examples:
        ```python
        with Client("http://127.0.0.1:8000") as client:
            pumps = client.model("pumps")
            pumps.learn_one({"flow": 4.2, "pressure": 1.1}, "normal")
            pumps.predict({"flow": 4.0})["label"]
        ```
    """

    def model(self, name: str) -> Model:
        """Return the model of this name. It need not exist: the first write creates it."""
        return Model(self, name)

    def monitor(self, name: str) -> Monitor:
        """Return the monitor of this name. It need not exist: the first write creates it."""
        return Monitor(self, name)

    def fleet(self, name: str) -> Fleet:
        """Return the fleet of this name. It need not exist: the first write creates it."""
        return Fleet(self, name)

    def models(self) -> list[ModelBrief]:
        """Return every model, with its counts."""
        return list(self.call("GET", "models")["models"])

    def monitors(self) -> list[MonitorBrief]:
        """Return every monitor, with its state."""
        return list(self.call("GET", "monitors")["monitors"])

    def fleets(self) -> list[FleetBrief]:
        """Return every fleet, with the count of its members in each state."""
        return list(self.call("GET", "fleets")["fleets"])

    def alarms(
        self, start: Time | None = None, end: Time | None = None, **filters: Any
    ) -> Iterator[MemberAlarm]:
        """Yield the alarms of every monitor that overlap a range, newest first.

        Args:
            start: The range's start, if it has one.
            end: Its end, if it has one.
            **filters: `fleet`, and those of `Monitor.alarms`.
        """
        return self.pages("alarms", "before", span(start, end) | filters)
