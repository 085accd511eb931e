"""`nearwise serve`."""

from typing import Annotated

from typer import Option


def serve(
    host: Annotated[
        str | None, Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, Option(help="The port to listen on.", show_default="8000")] = None,
    store: Annotated[
        str | None,
        Option(
            help="A SQLite file, or a postgresql:// URL.",
            show_default="nearwise.db",
            metavar="PATH_OR_URL",
        ),
    ] = None,
    demo: Annotated[
        bool, Option("--demo", help="Add an example model, a simulated plant and a fleet.")
    ] = False,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Serve other machines even without a key.")
    ] = False,
) -> None:
    """Run the HTTP service and the dashboard.

    Each flag is also a variable, such as NEARWISE_PORT. Set NEARWISE_API_KEY to require a key.
    """
    from nearwise_service.settings import read_settings

    settings = read_settings(
        host=host, port=port, store=store, demo=demo or None, no_auth=no_auth or None
    )

    from nearwise_service import server

    server.serve(settings)
