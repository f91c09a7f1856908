import gc

import pytest
from django.conf import settings
from hypothesis import HealthCheck, core
from hypothesis import settings as hypothesis_settings
from hypothesis.internal.conjecture import providers

from tests import parts
from tests.clients import Api
from tests.installation import Installation, migrated_postgresql
from tests.pages.visitor import Visitor
from tests.seeds import SEED

hypothesis_settings.register_profile(
    "seeded", derandomize=not SEED, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever of our modules are loaded, so that one seed would give other
# examples in another order of tests. It has no setting for this.
providers._get_local_constants = lambda: providers._local_constants


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that start servers or are marked slow")


def pytest_configure(config):
    gc.set_threshold(50_000)  # As in the servers.
    parts.servers_allowed = not config.getoption("quick")
    core.global_force_seed = SEED or core.global_force_seed


def pytest_runtest_setup(item):
    if item.config.getoption("quick") and item.get_closest_marker("slow"):
        pytest.skip("--quick leaves out slow tests")


@pytest.fixture(scope="session")
def postgres():
    with parts.postgres() as server:
        yield server


@pytest.fixture
def redis():
    with parts.redis() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    database = settings.DATABASES["default"]
    if "postgresql" in database["ENGINE"]:
        database["PORT"] = request.getfixturevalue("postgres").port


@pytest.fixture
def account(db):
    """Make a user and return their REST client: account("ann", projects={"p": "member"}). Projects are made too."""
    from portal.accounts import tokens, users
    from scheduler.actions.accounting import ledger, projects
    from scheduler.actors import COMMAND_LINE
    from scheduler.models import Project

    def make(name, role="tenant", read_only=False, **fields):
        with ledger.write(COMMAND_LINE) as tx:
            for project in fields.get("projects", {}):
                if not Project.objects.filter(name=project).exists():
                    projects.create(tx, projects.NewProject(name=project))
            users.create(tx, users.NewUser(name=name, role=role, **fields))
            _, secret = tokens.create(tx, tokens.NewToken(user=name, read_only=read_only))
        return Api.in_process(secret)

    return make


@pytest.fixture
def admin(account):
    return account("admin", "admin", projects={"admin": "member"})


@pytest.fixture
def tenant(account):
    return account("tenant", projects={"shop": "member"})


@pytest.fixture
def as_admin(admin):
    return Visitor("admin")


@pytest.fixture
def as_tenant(tenant):
    return Visitor("tenant")


@pytest.fixture
def schedule(db):
    """Run the scheduler's Celery task here and now, and then check the invariants."""
    from scheduler import tasks
    from scheduler.queries.accounting import invariants

    def run():
        tasks.schedule_pending()
        assert invariants.breaches() == []

    return run


@pytest.fixture
def place(admin, schedule):
    """Submit a request, schedule, and return the request as an admin then reads it."""

    def run(name, cpus=1, by=admin, **fields):
        created = by.request(name, cpus, **fields)
        schedule()
        return admin.get(f"requests/{created['id']}/")

    return run


@pytest.fixture
def embedded(tmp_path):
    """An installation on SQLite. Nothing runs until `serve()`."""
    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture
def production(tmp_path, postgres, redis):
    """An installation on PostgreSQL and Redis. Nothing runs until `serve_apart()`."""
    with Installation(tmp_path, DATABASE_URL=migrated_postgresql(postgres), REDIS_URL=redis.url) as installation:
        yield installation
