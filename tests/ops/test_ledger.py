"""The audit that the other tests end in must itself notice each fault."""

from tests.ops.ledger import ROUTES, Audit, Ledger
from tests.ops.workers import working


def test_the_audit_counts_lost_repeated_and_stray_rows():
    with working(None) as worker:
        ledger = Ledger(worker.http)
        for kind in ROUTES:
            unsent, twice, unknown = (ledger.draft(kind, rows) for rows in (1, 10, 100))
            ledger.acknowledged.append((kind, unsent.serials))
            ledger.deliver(worker.http, twice)
            for write in (twice, unknown):
                worker.http.post(write.path, json=write.body).raise_for_status()
        assert ledger.audit(worker.http) == Audit(lost=2, repeated=20, stray=200)
