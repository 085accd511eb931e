"""InfluxDB's line protocol: `measurement,key=text field=1.5,count=2i 1767225600000000000`."""

import re
from typing import Any

_NAME = r"(?:\\.|[^\\, ])+"
_KEY = r"(?:\\.|[^\\,= ])+"
_VALUE = r'"(?:\\.|[^"\\])*"|[^", ]+'
_TAG = re.compile(rf",({_KEY})=({_NAME})")
_FIELD = re.compile(rf"[ ,]({_KEY})=({_VALUE})")
_LINE = re.compile(
    rf"({_NAME})((?:,{_KEY}={_NAME})*)( {_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*)(?: (\d+))?"
)
_ESCAPE = re.compile(r"\\([, =])")
_INTEGER = re.compile(r"-?\d+[iu]")
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


def parse(text: str) -> list[dict[str, Any]]:
    """Each line as the object that Telegraf writes for it in JSON."""
    metrics = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not (parts := _LINE.fullmatch(line)):
            raise ValueError(
                f"line {number} is neither JSON nor Influx line protocol; "
                "for one value a topic, subscribe with --tags"
            )
        name, tags, fields, time = parts.groups()
        metrics.append(
            {
                "name": _unescape(name),
                "tags": {_unescape(key): _unescape(tag) for key, tag in _TAG.findall(tags)},
                "fields": {_unescape(key): _field(value) for key, value in _FIELD.findall(fields)},
                "timestamp": time and int(time),
            }
        )
    return metrics


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _field(text: str) -> Any:
    """A number may stay text, which is read as in any other payload."""
    if _INTEGER.fullmatch(text):
        return int(text[:-1])
    return _BOOLEANS.get(text.lower(), text.strip('"'))
