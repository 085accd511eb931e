"""`nearwise test-notify`."""

import typer

from nearwise_service.cli import output


def test_notify() -> None:
    """Send a test message to each address in NEARWISE_NOTIFY."""
    from nearwise_service.notices.receivers import Message, receivers_of
    from nearwise_service.settings import read_settings

    settings = read_settings(no_auth=True)
    receivers = receivers_of(settings)
    if not receivers:
        raise ValueError("Set NEARWISE_NOTIFY to one or more Apprise addresses, parted by spaces.")
    body = f"Notices of alarms will come this way, with links to\n{settings.dashboard_url}/"
    errors = []
    for receiver in receivers:
        errors.append(receiver.send(Message("A test from nearwise", body, "info")))
        output.say(f"{receiver}: {errors[-1] or 'Sent.'}")
    if any(errors):
        raise typer.Exit(1)
