import pytest
from django.db import connection, transaction

from tests.accounting.model import Run
from tests.seeds import SCALE, SEED

RUNS, STEPS = 6, 150
# A model that stopped reaching these would pass whatever the product did there.
MUST_REACH = {
    *("open migrate", "open resize", "open evacuate", "Move CONFIRMED", "Move REVERTED", "Move FAILED"),
    *("Lease ENDED", "Lease CANCELLED", "no_room_for_lease", "a lease is degraded", "a leased guest moves"),
    *("quota refuses a request", "quota refuses a lease", "quota refuses a resize"),
    *("a drain empties its host", "a drain relocates a lease", "a drain moves a leased guest while quota is used up"),
    *("a report comes again", "stale_report", "a request waits with reason"),
    *("a guest is rebuilt", "a guest is adopted"),
}


def play(seed, admin, tenant, folder, caplog):
    with transaction.atomic(), pytest.MonkeyPatch.context() as monkeypatch:
        run = Run(seed, admin, tenant, folder / str(seed), monkeypatch)
        try:
            run.play(STEPS)
            # The workers log what they cannot handle, and go on.
            assert not [record.message for record in caplog.records if record.levelname == "ERROR"]
        except Exception as failure:
            print(*run.log, sep="\n")
            failure.add_note(f"To replay: MOORAGE_TEST_SEED={seed} pytest tests/accounting/test_stateful.py")
            raise
        transaction.set_rollback(True)
    return run.reached


@pytest.mark.soak
@pytest.mark.slow
@pytest.mark.both_databases
@pytest.mark.timeout(900 * SCALE)
def test_random_use_of_leases_moves_quota_and_drains_keeps_the_invariants(admin, tenant, tmp_path, settings, caplog):
    settings.DEPLOY_TIMEOUT_SECONDS, settings.OVERDUE_SECONDS = 70, 60
    runs, missed = (RUNS * SCALE, set(MUST_REACH)) if connection.vendor == "sqlite" else (SCALE, set())
    # Any change to the product sends a seed down another path, so a rare state may take some more runs.
    for number in range(3 * runs):
        if number < runs or missed:
            missed -= play(SEED + number, admin, tenant, tmp_path, caplog)
    assert missed == set()
