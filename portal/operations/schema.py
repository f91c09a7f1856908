"""Which migrations the database has, against those that this version of Moorage knows."""

from collections.abc import Iterable

from django.apps.registry import Apps
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from scheduler.errors import Conflict

Migration = tuple[str, str]


def applied() -> set[Migration]:
    return set(MigrationExecutor(connection).loader.applied_migrations)


def require_known(migrations: Iterable[Migration], holder: str) -> None:
    loader = MigrationExecutor(connection).loader
    known = set(loader.disk_migrations) | {old for each in loader.disk_migrations.values() for old in each.replaces}
    if unknown := sorted(f"{app}.{name}" for app, name in migrations if (app, name) not in known):
        raise Conflict(f"{holder} is from a newer Moorage (it has the migration {unknown[0]}). Upgrade this one.")


def migrate() -> None:
    executor = MigrationExecutor(connection)
    require_known(executor.loader.applied_migrations, "The database")
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def migrate_up_to(migrations: set[Migration]) -> None:
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    missing = (migrations & set(graph.nodes)) - set(executor.loader.applied_migrations)
    # A target that an earlier one needs would be taken as a wish to go back to it.
    executor.migrate(
        sorted(node for node in missing if not missing & {each.key for each in graph.node_map[node].children})
    )


def stored_models() -> Apps:
    """The models as the database has them now, which may be older than the code's."""
    loader = MigrationExecutor(connection).loader
    return loader.project_state([node for node in loader.applied_migrations if node in loader.graph.nodes]).apps
