"""How the delivery of notices goes."""

from typing import Annotated

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the standard one.

from nearwise_service.schemas.common import Moment, about


class ReceiverState(TypedDict):
    """One address in NEARWISE_NOTIFY, which is itself never shown."""

    number: Annotated[int, about("Its place among the addresses, from 1.")]
    service: str
    messages: Annotated[int, about("How many it has been sent.")]
    last_sent: Moment | None
    failures: Annotated[int, about("Tries that have failed since. 0 if nothing is waiting.")]
    failing_since: Moment | None
    error: Annotated[str | None, about("How the last of those failed.")]


class ReceiverList(TypedDict):
    """Everybody to whom notices are sent."""

    receivers: list[ReceiverState]
