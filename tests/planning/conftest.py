import pytest

from scheduler.actions.planning import plan_runs, studies
from scheduler.queries.accounting import invariants


@pytest.fixture
def work(db):
    """One round of what the worker does for plans and studies."""

    def run():
        plan_runs.advance()
        for each in studies.take_up():
            while studies.go_on(each):
                pass

    return run


@pytest.fixture
def carry_on(admin, work):
    """Work, and confirm each move as automation would, until the plan stops. Checks its cap and the invariants."""

    def run(plan):
        for _ in range(100):
            work()
            plan, moving = admin.get(f"plans/{plan['id']}/"), admin.all("moves/?status=MOVING")
            assert invariants.breaches() == []
            if plan["status"] != "APPLYING":
                return plan
            assert len(moving) <= plan["max_concurrent"]
            for move in moving[-1:]:
                admin.post(f"moves/{move['id']}/confirm/", {}, 200)
        raise AssertionError(plan)

    return run


@pytest.fixture
def put(admin, schedule):
    """put(a=[2, 2]) starts requests of these sizes, named a0 and a1, on host a."""

    def run(fields=None, **sizes):
        wanted = [
            {"name": f"{host}{index}", "resources": {"VCPU": cpus}, "candidate_hosts": [host], **(fields or {})}
            for host, each in sizes.items()
            for index, cpus in enumerate(each)
        ]
        admin.post("requests/bulk/", {"requests": wanted})
        schedule()

    return run


@pytest.fixture
def where(admin):
    return lambda: {request["name"]: request["host"] for request in admin.all("requests/")}


@pytest.fixture
def ask(admin, work):
    def run(kind, **question):
        study = admin.post(f"studies/{kind}/", question, 202)
        work()
        return admin.get(f"studies/{study['id']}/")["answer"]

    return run
