import pytest

from scheduler import tasks
from tests.leases.conftest import book, clock, go_to, placement  # noqa: F401


@pytest.fixture
def holds_at_once(settings):
    settings.HOLD_AFTER_SECONDS = 0


@pytest.fixture
def finish(admin, schedule):
    """Delete these requests, have their hosts report them gone, and let the worker run."""

    def run(*names):
        for name in names:
            request = admin.delete(f"requests/{name}/", 202)
            if request["status"] != "DELETED":
                admin.report(request["id"], "DELETED", request["attempt"])
        schedule()

    return run


@pytest.fixture
def placed(admin):
    return lambda: {request["name"] for request in admin.all("requests/") if request["host"]}


@pytest.fixture
def team(account):
    return lambda name: account(name, projects={name: "member"})


@pytest.fixture
def tick(go_to, schedule):  # noqa: F811
    """Let time pass until that hour, with the clock's work as well as the scheduler's."""

    def go(hours):
        go_to(hours)
        tasks.keep_time()
        schedule()

    return go
