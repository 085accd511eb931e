"""`nearwise neighbors`."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from typing import Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, Model, Url, repeatable

COMPARISONS = {"<=": "lte", ">=": "gte", "<": "lt", ">": "gt", "!=": "not", "=": "in"}
_CONDITION = re.compile(rf"(.+?)({'|'.join(COMPARISONS)})(.*)", re.DOTALL)


def neighbors(
    model: Model,
    point: Annotated[
        list[str],
        typer.Argument(
            metavar="POINT...",
            help="A stored row's id; or values, as flow=12.5 pressure=1013; or a point in JSON.",
        ),
    ],
    k: Annotated[int, typer.Option("-k", min=1, help="How many neighbours.")] = 5,
    label: Annotated[list[str] | None, repeatable("TEXT", "Only rows with this label.")] = None,
    where: Annotated[
        list[str] | None,
        repeatable("CONDITION", "Only rows whose meta match: site=north, 'price<10', or JSON."),
    ] = None,
    radius: Annotated[
        float | None, typer.Option(min=0, help="Only rows within this distance.")
    ] = None,
    exclude: Annotated[list[str] | None, repeatable("ID", "A row to leave out.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List a model's stored rows that are nearest to a point."""
    from nearwise_service.client import Client

    with Client(url, key) as client:
        asked = client.model(model)
        query = _point(point, asked.state)
        answer = asked.neighbors(
            query, k, labels=label or None, where=_where(where), radius=radius, exclude=exclude
        )
    output.report(dict(answer), as_json, _show)


def _point(words: list[str], state: Callable[[], Any]) -> Any:
    from nearwise_service.client import ServiceError

    if len(words) == 1 and words[0].startswith(("{", "[", '"')):
        return _json(words[0])
    if len(words) == 1 and "=" not in words[0]:
        return words[0]
    point = {}
    for word in words:
        name, _, value = word.rpartition("=")
        if not name or name in point:
            raise typer.BadParameter(f"Give each feature once, as NAME=NUMBER; not {word!r}.")
        point[name] = value
    categories: Any = {}
    with suppress(ServiceError):  # The query itself will say what is wrong.
        categories = state().get("categories", {})
    return {name: text if name in categories else _number(text) for name, text in point.items()}


def _where(conditions: list[str] | None) -> dict[str, Any] | None:
    where: dict[str, Any] = {}
    in_json: list[tuple[str, Any]] = []
    for text in conditions or ():
        if text.startswith("{"):
            in_json += _json(text).items()
        elif match := _CONDITION.fullmatch(text):
            name, sign, value = match.groups()
            operator = COMPARISONS[sign]
            spellings = [value]
            with suppress(ValueError):
                spellings.append(json.loads(value, parse_constant=str))
            condition = where.setdefault(name, {})
            # Meta may hold 7 as a number or as text.
            if operator in ("in", "not"):
                listing = condition if operator == "in" else condition.setdefault("not", {})
                listing.setdefault("in", []).extend(spellings)
            else:
                condition[operator] = spellings[-1]
        else:
            raise typer.BadParameter(f"Write a condition like site=north; not {text!r}.")
    if len(joined := where | dict(in_json)) < len(where) + len(in_json):
        raise typer.BadParameter("Give all the conditions on one name in one JSON filter.")
    return joined or None


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_number, parse_float=_number)
    except json.JSONDecodeError as error:
        raise typer.BadParameter(f"{text!r:.60} is not JSON: {error}.") from None


def _number(text: str) -> float:
    with suppress(ValueError):
        if isfinite(number := float(text)):
            return number
    raise typer.BadParameter(f"{text!r} is not a number like 12.5. Leave a missing feature out.")


def _show(result: dict[str, Any]) -> None:
    if not result["neighbors"]:
        output.say("No stored row matches.")
        return
    output.table(
        ["Id", "Label", ">Distance", "Meta"],
        [
            (
                row["id"],
                "" if row["label"] is None else row["label"],
                f"{row['distance']:.4f}",
                "" if row["meta"] is None else json.dumps(row["meta"], ensure_ascii=False),
            )
            for row in result["neighbors"]
        ],
    )
    output.say("A distance of 1 is typical of two stored rows.")
