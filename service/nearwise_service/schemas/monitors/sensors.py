"""The bodies and the answers of the routes of soft sensors."""

from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from nearwise_service.schemas.common import Moment, Number, Strict, Text, about, example
from nearwise_service.schemas.monitors.answers import Estimate
from nearwise_service.schemas.monitors.requests import START, Time


class NewSample(Strict):
    """What the lab found, and when its sample was taken."""

    model_config = example({"time": START, "value": 0.31})

    time: Time
    value: Number


class SensorSettings(Strict):
    """What a sensor looks at. Each that is left out takes its default."""

    model_config = example({"period": 60})

    tags: list[Text] | None = Field(
        default=None,
        min_length=1,
        fail_fast=True,
        description="The tags to use, at most 256. Null is all.",
    )
    period: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e6,
        description="The finest delay to tell, in seconds. Null infers it.",
    )


class Influence(TypedDict):
    """One tag's part in a sensor's estimates."""

    tag: str
    share: float
    delay: Annotated[float, about("The seconds after which half of its effect has come.")]


class SensorState(TypedDict):
    """A soft sensor, and how well it does."""

    name: str
    config: dict[str, Any]
    samples: Annotated[int, about("The lab values that are stored.")]
    learned: Annotated[int, about("Those that it rests on.")]
    waiting: Annotated[int, about("Those that are later than the newest reading.")]
    learning: Annotated[bool, about("Whether it has yet to take in some change.")]
    estimate: Annotated[Estimate | None, about("That for the newest reading.")]
    judged: Annotated[int, about("Recent lab values that it estimated before it saw them.")]
    error: Annotated[float | None, about("The root mean square of its errors on those.")]
    holding_error: Annotated[float | None, about("The same for holding the last lab value.")]
    averaging_error: Annotated[float | None, about("The same for an average of the last ones.")]
    better: Annotated[bool | None, about("Whether its error is a tenth or more below both.")]
    tags: Annotated[list[Influence], about("Those that matter, largest first.")]
    warnings: list[str]


class SensorList(TypedDict):
    """A monitor's sensors, by name."""

    sensors: list[SensorState]


class SampleCounts(TypedDict):
    """What became of the lab values of a request."""

    accepted: Annotated[int, about("Lab values stored for new times.")]
    corrected: Annotated[int, about("Those that replaced another value for their time.")]
    repeated: Annotated[int, about("Those that were stored already.")]


class SampleIntake(SampleCounts):
    """The outcome of sending lab values."""

    sensor: SensorState
    warnings: list[str]


class Sample(TypedDict):
    """A stored lab value."""

    time: Moment
    value: float
    use: Literal["learned", "doubted", "waiting", "unused"]
    estimate: Annotated[Estimate | None, about("What the sensor expected before it saw the value.")]


class SamplePage(TypedDict):
    """Lab values, newest first."""

    samples: list[Sample]
    next: Annotated[str | None, about("Send it as `before` for the next page.")]
