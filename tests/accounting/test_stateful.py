import pytest

from tests.accounting.machine import LedgerMachine, run
from tests.scheduling.reference import Reference


class NothingWaitsInVain(LedgerMachine):
    def after_scheduling(self):
        super().after_scheduling()
        if waiting := self.admin.all("requests/?status=WAITING"):
            reference = Reference(self.admin)
            for request in waiting:
                assert request["reason"].startswith("The whole batch") or not reference.fitting(request)


@pytest.mark.both_databases
def test_random_use_keeps_the_invariants(admin, tenant):
    seen = run(NothingWaitsInVain, admin, tenant, examples=6)
    assert {"SCHEDULED_DEPLOY", "WAITING", "DELETED", "stale_report"} <= set(seen)
