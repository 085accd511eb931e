"""`nearwise neighbors`."""

import json
from math import isfinite
from typing import Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, Model, Url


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
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Only rows with this label. Repeat it for more."),
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List a model's stored rows that are nearest to a point."""
    from nearwise_service.client import Client, route

    query = {"point": _point(point), "k": k} | ({"labels": label} if label else {})
    with Client(url, key) as client:
        output.report(
            client.call("POST", route("models", model, "neighbors"), query), as_json, _show
        )


def _point(words: list[str]) -> Any:
    if len(words) == 1 and words[0].startswith(("{", "[", '"')):
        try:
            return json.loads(words[0], parse_constant=_number, parse_float=_number)
        except json.JSONDecodeError as error:
            raise typer.BadParameter(f"The point is not JSON: {error}.") from None
    if len(words) == 1 and "=" not in words[0]:
        return words[0]
    point = {}
    for word in words:
        name, _, value = word.rpartition("=")
        if not name or name in point:
            raise typer.BadParameter(f"Give each feature once, as NAME=NUMBER; not {word!r}.")
        point[name] = _number(value)
    return point


def _number(text: str) -> float:
    try:
        if isfinite(number := float(text)):
            return number
    except ValueError:
        pass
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
                row["label"] or "",
                f"{row['distance']:.4f}",
                "" if row["meta"] is None else json.dumps(row["meta"], ensure_ascii=False),
            )
            for row in result["neighbors"]
        ],
    )
    output.say("A distance of 1 is typical of two stored rows.")
