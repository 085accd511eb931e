"""Options that several commands take."""

from typing import Annotated

import typer

DEFAULT_URL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option("--url", envvar="NEARWISE_URL", help="The service's address.")]
Key = Annotated[
    str | None, typer.Option("--key", envvar="NEARWISE_API_KEY", help="The service's API key.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
