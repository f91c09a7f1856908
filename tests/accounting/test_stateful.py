import pytest
from django.db import connection, transaction

from tests.accounting.model import Run, queue
from tests.seeds import SCALE, SEED

RUNS, STEPS = 6, 150
HOLD_AFTER_SECONDS = [0, 120, 12 * 3600]
# A model that stopped reaching these would pass whatever the product did there.
MUST_REACH = {
    *("open migrate", "open resize", "open evacuate", "Move CONFIRMED", "Move REVERTED", "Move FAILED"),
    *("Lease ENDED", "Lease CANCELLED", "no_room_for_lease", "a lease is degraded", "a leased guest moves"),
    *("quota refuses a request", "quota refuses a lease", "quota refuses a resize"),
    *("a drain empties its host", "a drain relocates a lease", "a drain moves a leased guest while quota is used up"),
    *("a report comes again", "stale_report", "a request waits with reason"),
    *("a guest is rebuilt", "a guest is adopted"),
    *("a guest is preempted", "a guest is spared", "a guest is requeued", "a victim keeps its room"),
    *("room is held", "quota is held", "room is held while a guest moves", "room is held beside a lease"),
    *("a guest with an address moves", "a range is used up", "network_in_use"),
    *("a running guest has a volume", "a root disk stays through a move", "the pool is full", "volume_in_use"),
}


def play(seed, admin, tenant, folder, caplog, steps=STEPS):
    with transaction.atomic(), pytest.MonkeyPatch.context() as monkeypatch:
        run = Run(seed, admin, tenant, folder / str(seed), monkeypatch)
        try:
            run.play(steps)
            queue.a_whole_host_is_given_in_the_end(run)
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
def test_random_use_of_the_queue_leases_moves_quota_and_drains_is_sound(admin, tenant, tmp_path, settings, caplog):
    settings.DEPLOY_TIMEOUT_SECONDS, settings.OVERDUE_SECONDS = 70, 60
    runs, missed = (RUNS * SCALE, set(MUST_REACH)) if connection.vendor == "sqlite" else (SCALE, set())
    # Any change to the product sends a seed down another path, so a rare state may take some more runs.
    for number in range(3 * runs):
        if number < runs or missed:
            settings.HOLD_AFTER_SECONDS = HOLD_AFTER_SECONDS[(SEED + number) % len(HOLD_AFTER_SECONDS)]
            missed -= play(SEED + number, admin, tenant, tmp_path, caplog)
    assert missed == set()


@pytest.mark.slow
def test_without_holds_the_model_finds_a_request_that_starves(admin, tenant, tmp_path, settings, caplog):
    settings.HOLD_AFTER_SECONDS = None
    with pytest.raises(AssertionError, match="It starves"):
        play(SEED, admin, tenant, tmp_path, caplog, steps=0)
