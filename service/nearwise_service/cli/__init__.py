"""The `nearwise` command.

A command's module imports only typer and the standard library at its top, and the rest inside
the command, so that `--help` answers at once.
"""

import sys
from io import TextIOWrapper

import typer

from nearwise_service.cli import (
    backtest,
    bridge,
    evaluate,
    exchange,
    migrate,
    neighbors,
    notify,
    output,
    predict,
    sample,
    send,
    serve,
)
from nearwise_service.extras import MissingExtraError

FAILED = 1
UNAVAILABLE = 3

app = typer.Typer(
    help="Learn what 'near' means from labelled rows, and watch a process for faults.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command()(sample.sample)
app.command()(evaluate.evaluate)
app.command()(backtest.backtest)
app.command()(send.send)
app.command()(neighbors.neighbors)
app.command()(predict.predict)
app.command()(exchange.export)
app.command("import")(exchange.import_)
app.command()(migrate.migrate)
app.command()(notify.test_notify)
app.add_typer(bridge.app, name="bridge")


def main() -> None:
    """Run a command; a user's mistake ends in one message and an exit code, not a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        from nearwise_service.client import ServiceError

        if not isinstance(error, ValueError | OSError | MissingExtraError | ServiceError):
            raise
        typer.echo(f"Error: {output.printable(_describe(error))}", err=True)
        sys.exit(UNAVAILABLE if isinstance(error, ServiceError) and error.transient else FAILED)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return output.with_flags(str(error))
