"""Sending through Apprise. An address holds secrets, so nothing that leaves here quotes one."""

import logging
import re
from typing import Literal, NamedTuple

from nearwise_service.extras import needs_extra
from nearwise_service.settings import Settings

TIMEOUT_SECONDS = 30
READ_SECONDS = 10  # With Apprise's own 4, a slow receiver would get each message again and again.
HTTP_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")

Tone = Literal["failure", "warning", "success", "info"]


class Message(NamedTuple):
    """Plain text, with a tone that some receivers show as a colour."""

    title: str
    body: str
    tone: Tone


class Receiver:
    """One of the addresses in NEARWISE_NOTIFY, known by its place among them, from 1."""

    def __init__(self, number: int, address: str) -> None:
        with needs_extra("notify", "NEARWISE_NOTIFY"):
            import apprise
        for name in ("apprise", "urllib3"):  # Both log addresses.
            logging.getLogger(name).propagate = False
        plugin = apprise.Apprise.instantiate(address, asset=apprise.AppriseAsset(app_id="nearwise"))
        if plugin is None:
            raise ValueError(
                f"NEARWISE_NOTIFY: address {number} is not one that Apprise can use. Part the "
                "addresses by spaces, and percent-encode any @ / ? % or space in a password."
            )
        plugin.socket_read_timeout = max(plugin.socket_read_timeout, READ_SECONDS)
        if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # A message that is refused as too long would hold up all later ones for ever.
            plugin.overflow_mode = apprise.OverflowMode.SPLIT
        self.room: int = plugin.body_maxlen
        self.number = number
        self.service = str(plugin.service_name)
        self._apprise = apprise.Apprise(plugin)

    def __str__(self) -> str:
        return f"Receiver {self.number} ({self.service})"

    def send(self, message: Message) -> str | None:
        """Block until the message is delivered, or else say what went wrong."""
        with self._apprise.notify(
            message.body, message.title, message.tone, body_format="text", timeout=TIMEOUT_SECONDS
        ) as result:
            if result:
                return None
            status = HTTP_STATUS.search(" ".join(entry.message for entry in result.logs()))
        if status:
            return f"It answered with HTTP status {status[1]}."
        return "It could not be reached, did not answer in time, or refused the message."


def receivers_of(settings: Settings) -> list[Receiver]:
    addresses = settings.notify.get_secret_value().split() if settings.notify else []
    return [Receiver(number, address) for number, address in enumerate(addresses, 1)]
