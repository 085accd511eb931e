"""The answers of the monitor routes. Times are ISO 8601 text, in UTC."""

from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the standard one.

from nearwise_service.schemas.common import Moment, about

State = Literal["no_baseline", "normal", "drift", "alarm", "no_data", "off"]
Kind = Literal["sudden", "drift"]
News = Literal["alarm", "drift", "worse"]
Change = Literal["baseline", "labels", "settings", "readings"]


class Band(TypedDict):
    """A tag's usual value, and its usual range."""

    value: float
    low: float
    high: float


class Candidate(TypedDict):
    """A taught fault that may be the present one."""

    label: str
    share: float


class Contribution(TypedDict):
    """One tag's part in a score."""

    tag: str
    value: float
    expected: Annotated[float, about("The value that would fit the other tags best.")]
    share: float
    time: Annotated[Moment | None, about("When it had this value.")]
    usual: Annotated[Band | None, about("In the operating mode of that time.")]


class Estimate(TypedDict):
    """What a soft sensor expects the lab to find."""

    value: float
    spread: Annotated[float, about("Two of these, either way, hold 95% of lab values.")]


class Verdict(TypedDict):
    """What the monitor makes of one reading."""

    time: Moment
    state: State
    score: Annotated[float | None, about("It stops at twice the limit.")]
    limit: float | None
    severity: Annotated[float | None, about("The score over the limit, uncapped.")]
    candidates: Annotated[list[Candidate], about("With a `fault`, likeliest first.")]
    fault: Annotated[str | None, about('A label or "unknown", over the limit or in an alarm.')]
    tags: Annotated[list[Contribution], about("The largest, over the limit or in an alarm.")]
    missing: Annotated[list[str], about("The baseline's tags that the score goes without.")]
    frozen: Annotated[list[str], about("Tags that have held one value for unusually long.")]
    outside: Annotated[list[str], about("Inputs that are beyond their range in the baseline.")]
    notice: Annotated[News | None, about("What somebody must be told at this reading.")]
    alarm: Annotated[int | None, about("The open sudden alarm, or else the open drift.")]
    shelved: Annotated[bool, about("Whether the monitor was shelved when the reading came.")]
    estimates: Annotated[dict[str, Estimate], about("By soft sensor. None while the unit is off.")]


class FoundAlarm(TypedDict):
    """A stretch of abnormal operation, as the monitor sees it."""

    kind: Annotated[Kind, about("A drift is slow, and of lower rank.")]
    start: Moment
    end: Annotated[Moment | None, about("Null while it is open.")]
    reason: Annotated[
        Literal["recovered", "gap", "missing", "off", "baseline", "restart", "rescore", "accepted"]
        | None,
        about("Why it closed."),
    ]
    notices: Annotated[int, about("1 for its opening, and 1 more each time that it got worse.")]
    noticed: Annotated[Moment, about("The time of the last of those.")]
    severity: Annotated[float, about("The highest of its readings.")]
    peak: float
    peak_time: Annotated[Moment, about("That of the reading farthest from normal.")]
    limit: float
    fault: Annotated[str, about("What the monitor called most of its readings.")]
    candidates: list[Candidate]
    tags: Annotated[list[Contribution], about("By mean share, each with its worst reading.")]


class Alarm(FoundAlarm):
    """A stretch of abnormal operation, with what people have done about it."""

    id: int
    follows: Annotated[int | None, about("The alarm that a gap closed just before this one.")]
    acknowledged: Annotated[bool, about("Whether a person has seen it since its last notice.")]
    superseded: Annotated[bool, about("Whether a rescore has found no alarm in its place.")]
    shelved: Annotated[bool, about("Whether shelving has kept it from being announced.")]
    label: Annotated[str | None, about("What a person has called it.")]
    normal: Annotated[bool, about("Whether a person has marked it as normal.")]
    label_id: Annotated[int | None, about("That label's or mark's.")]
    learned_on: Annotated[list[str], about("Other monitors of its fleet that taught its `fault`.")]


class Notice(TypedDict):
    """What whoever is on call must be told. It holds no values of readings."""

    notice: News
    time: Annotated[Moment, about("That of the reading.")]
    announced: Annotated[Moment, about("By the server's clock.")]
    alarm: int
    kind: Kind
    severity: float
    fault: str
    tags: Annotated[list[str], about("The leading ones.")]


class LeadingTag(TypedDict):
    tag: str
    alarms: int


class AlarmReport(TypedDict):
    """The alarm load, from a range's first reading to its last."""

    start: Moment | None
    end: Moment | None
    alarms: int
    drifts: Annotated[int, about("These count in no other field.")]
    unacknowledged: Annotated[int, about("Neither acknowledged nor marked as normal.")]
    time_in_alarm: Annotated[float | None, about("A share, from 0 to 1.")]
    alarms_per_day: float | None
    chattering: Annotated[list[int], about("Alarms that opened three in a minute or 60 periods.")]
    stale: Annotated[list[int], about("Alarms that stayed open for over 24 hours.")]
    tags: Annotated[list[LeadingTag], about("Those that lead the most alarms.")]


class AlarmPage(TypedDict):
    alarms: list[Alarm]
    next: Annotated[int | None, about("Send it as `before` for the next page.")]


class StoredRange(TypedDict):
    """A range of time that includes both its ends."""

    start: Moment
    end: Moment


class Mode(TypedDict):
    """One way in which the process normally runs."""

    rows: int
    bands: dict[str, Band]


class Excursion(StoredRange):
    """Rows of the baseline that were too unusual to set its limit."""

    rows: int
    tags: list[str]


class BaselineBrief(TypedDict):
    """A baseline that has been set."""

    id: int
    time: Annotated[Moment | None, about("When it was set.")]
    ranges: list[StoredRange]
    limit: float
    readings: int
    rows: int
    period: Annotated[float | None, about("The usual seconds between its readings.")]
    current: bool


class BaselineList(TypedDict):
    baselines: list[BaselineBrief]


class Baseline(TypedDict):
    """What the monitor takes for normal."""

    id: Annotated[int | None, about("Null in a preview.")]
    ranges: list[StoredRange]
    limit: float
    readings: Annotated[int, about("Those in its ranges.")]
    rows: Annotated[int, about("Those that it was fitted on.")]
    lags: int
    tags: Annotated[list[str], about("Those that are scored.")]
    inputs: Annotated[list[str], about("Those that explain the others, and never alarm.")]
    drifting: list[str]
    constant: list[str]
    ignored: Annotated[list[str], about("By `treatments`, or as missing from most rows.")]
    bands: Annotated[dict[str, Band], about("Over all modes.")]
    sensitivity: Annotated[dict[str, float | None], about("The least shift that alarms.")]
    modes: list[Mode]
    excursions: list[Excursion]
    warnings: list[str]


class PreviewedHistory(TypedDict):
    """What a baseline would make of the readings that it is to judge: the newest million."""

    start: Moment | None
    end: Moment | None
    readings: int
    in_alarm: Annotated[float, about("Their share.")]
    in_drift: Annotated[float, about("The share that is in a drift, and in no sudden alarm.")]
    count: int
    alarms: Annotated[list[FoundAlarm], about("The 200 most severe, in time order.")]


class FittedBaseline(Baseline):
    """A new baseline, with the later readings that it has `judged`, or a preview's `history`."""

    judged: Annotated[int, about("Stored readings after it that a first baseline has judged.")]
    history: NotRequired[Annotated[PreviewedHistory | None, about("Only in a preview.")]]


class LabelledRange(StoredRange):
    """What a person has called a range of time: a fault's label, or normal."""

    label: Annotated[str | None, about("Null for a mark, and for an accepted drift.")]
    normal: Annotated[bool, about("Whether it is one of those two.")]
    accepted: Annotated[dict[str, float] | None, about("An accepted drift's offsets, by tag.")]
    rows: Annotated[int, about("The readings that it teaches by.")]
    alarm: Annotated[int | None, about("The alarm whose time it took, if any.")]
    kind: Annotated[Kind | None, about("That alarm's. It shows on no alarm of the other kind.")]
    tags: Annotated[
        list[str], about("Those that led that alarm. It shows on none that others lead.")
    ]
    warnings: list[str]


class Label(LabelledRange):
    """A stored label, mark or accepted drift."""

    id: int


class AddedLabel(LabelledRange):
    """A new label or mark, or a preview of one."""

    id: Annotated[int | None, about("Null in a preview.")]
    silenced: NotRequired[
        Annotated[list[int] | None, about("In a preview: the alarms that a mark would remove.")]
    ]
    alarms: NotRequired[
        Annotated[list[Alarm] | None, about("The 200 most severe of those, in time order.")]
    ]


class AdoptedLabel(TypedDict):
    """A fault that was taught on another monitor of the fleet."""

    label: str
    monitor: str
    label_id: Annotated[int, about("Among that monitor's labels.")]
    digest: Annotated[str, about("It changes when that monitor's baseline or marks do.")]


class LabelList(TypedDict):
    labels: list[Label]


class Shelved(TypedDict):
    until: Moment
    reason: str | None


class Rescoring(TypedDict):
    """A rescore that is under way, with its progress in readings. A null time is an open end."""

    start: Moment | None
    end: Moment | None
    done: int
    total: int


class Standing(TypedDict):
    """How a monitor stands."""

    state: State
    seen: int
    last_time: Moment | None
    version: Annotated[int, about("Counts changes to the settings, baseline and labels.")]
    severity: Annotated[float | None, about("That of the last reading.")]
    shelved: Shelved | None
    unacknowledged: Annotated[list[Kind], about("The kinds of open alarm that nobody has seen.")]
    awaiting_reading: Annotated[bool, about("Whether `no_data` means that none has come yet.")]
    period: Annotated[float | None, about("The usual seconds between readings.")]
    alarm: Annotated[Alarm | None, about("The open sudden alarm, or else the open drift.")]


class MonitorBrief(Standing):
    """A monitor in the list of all."""

    name: str


class MonitorList(TypedDict):
    monitors: list[MonitorBrief]


class Description(Standing):
    """All that a monitor can say of itself without its history."""

    config: dict[str, Any]
    tags: Annotated[list[str], about("Every tag that has had a value.")]
    last: Verdict | None
    baseline: Baseline | None
    drift: Annotated[Alarm | None, about("The open drift, also beneath a sudden alarm.")]
    labels: Annotated[dict[str, int], about("The rows that carry each label.")]
    sensors: Annotated[list[str], about("The names of its soft sensors.")]
    adopted: list[AdoptedLabel]
    stale: Annotated[list[Change], about("What has changed since the readings were judged.")]
    rescoring: Rescoring | None
    warnings: list[str]


class MonitorState(Description):
    """A monitor's settings, and how its process stands."""

    name: str
    first_time: Annotated[Moment | None, about("That of the oldest stored reading.")]


class Intake(TypedDict):
    """The outcome of sending a monitor readings. Only a preview has the fields from `rows` on."""

    accepted: Annotated[int, about("Readings stored for new times, the late ones too.")]
    repeated: Annotated[int, about("Readings that were stored already.")]
    merged: Annotated[int, about("Readings that gained tags.")]
    late: Annotated[int, about("Readings dated out of turn, which are not scored.")]
    conflicts: Annotated[int, about("Values that differ from those stored, which stand.")]
    verdicts: Annotated[list[Verdict], about("In time order. A late reading has none.")]
    alarms: Annotated[list[Alarm], about("Those that these readings opened, fed or closed.")]
    warnings: list[str]
    rows: NotRequired[
        Annotated[int | None, about("Only in a preview, as are the rest: those read.")]
    ]
    start: NotRequired[Moment | None]
    end: NotRequired[Moment | None]
    tags: NotRequired[list[str] | None]
    new_tags: NotRequired[list[str] | None]
    roles: NotRequired[
        Annotated[dict[str, str] | None, about("How each column of a file was read.")]
    ]


class StoredReading(TypedDict):
    """A reading in a monitor's history. One that came late has no state."""

    time: Moment
    values: dict[str, float]
    state: Annotated[State | None, about("Null for a late reading.")]
    score: float | None
    limit: float | None
    severity: float | None
    fault: str | None
    notice: News | None
    alarm: int | None
    estimates: dict[str, Estimate]
    expected: NotRequired[
        Annotated[dict[str, float] | None, about("If asked for: by tag, under today's baseline.")]
    ]


class ReadingPage(TypedDict):
    readings: list[StoredReading]
    next: Annotated[str | None, about("Send it as `after` for the next page.")]
    thinned: bool


class DriftReport(TypedDict):
    """How far each tag stands from the baseline, in its own units, given the inputs."""

    offsets: Annotated[dict[str, float], about("Now. These are what accepting would add.")]
    times: Annotated[list[Moment], about("The middle of each slice of time that has readings.")]
    trends: Annotated[dict[str, list[float | None]], about("By tag, its median in each slice.")]


class Deleted(TypedDict):
    deleted: int


class SimilarEpisode(StoredRange):
    """A past label or alarm, and its distance from the one asked about."""

    kind: Literal["label", "alarm"]
    id: int
    label: str | None
    distance: float


class SimilarEpisodes(TypedDict):
    episodes: list[SimilarEpisode]


class Stretch(StoredRange):
    """A stretch of readings like the one asked about."""

    monitor: str
    distance: Annotated[float, about("0 for an exact repeat; about 1 if little is in common.")]
    label: Annotated[str | None, about("The fault that it is labelled with.")]


class Matches(TypedDict):
    matches: list[Stretch]
    weights: Annotated[dict[str, float], about("By tag, its share in the distances.")]


class Event(TypedDict):
    """A `verdict`, an `alarm`, a `notice`, `shelved`, `rescored`, `sensor`, or a `reset`."""

    id: str | None
    event: str
    data: Any
