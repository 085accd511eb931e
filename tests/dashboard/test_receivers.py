from playwright.sync_api import expect

from tests.dashboard.visitor import Visitor
from tests.notices.listeners import Plant, webhook
from tests.ops.workers import working


def test_a_receiver_that_fails_is_shown_until_it_recovers(context):
    with (
        webhook() as hook,
        working(None, NEARWISE_NOTIFY=hook.address) as server,
        Visitor(context, server) as user,
    ):
        hook.status = 500
        Plant(server.http).alarm()
        user.open("")
        warning = user.page.get_by_text("Notices have not reached receiver 1 (JSON)")
        expect(warning).to_contain_text("HTTP status 500")
        hook.status = 200
        expect(warning).to_be_hidden()
