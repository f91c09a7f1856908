"""OpenStack Placement with a generated fleet. Rows go straight into its tables, since its API would take an hour."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks import fleets
from benchmarks.measuring import Http
from tests import parts
from tests.placement import peer, peer_server

TUNED_FOR_WIDE_TREES = """
[placement]
max_allocation_candidates = 1000
allocation_candidates_generation_strategy = breadth-first
[workarounds]
optimize_for_wide_provider_trees = true
"""


@contextmanager
def running(postgres: parts.Postgres, fleet: list[fleets.Provider], settings: str = "") -> Iterator[str]:
    database = postgres.new_database()
    own_driver = database.replace("postgresql:", "postgresql+psycopg2:")
    with (
        tempfile.TemporaryDirectory() as folder,
        peer_server.running(peer.build(), Path(folder), own_driver, workers=2, settings=settings) as url,
    ):
        Http(url, peer_server.TOKEN).call("GET", "/traits")
        with psycopg.connect(database) as connection:
            _store(connection.cursor(), fleet)
        yield url


def _store(cursor: psycopg.Cursor, fleet: list[fleets.Provider]) -> None:
    def copy(table: str, columns: str, rows: object) -> None:
        with cursor.copy(f"COPY {table} ({columns}, created_at) FROM STDIN") as stream:
            for row in rows:
                stream.write_row((*row, "2030-01-01"))
        if columns.startswith("id,"):
            cursor.execute(f"SELECT setval('{table}_id_seq', (SELECT max(id) FROM {table}))")

    classes = dict(cursor.execute("SELECT name, id FROM resource_classes").fetchall())
    traits = dict(cursor.execute("SELECT name, id FROM traits").fetchall())
    ids = {provider.id: number for number, provider in enumerate(fleet, 1)}
    aggregates = {each: number for number, each in enumerate({a for p in fleet for a in p.aggregates}, 1)}
    copy(
        "resource_providers",
        "id, uuid, name, generation, root_provider_id, parent_provider_id",
        ((ids[p.id], p.id, p.name, 1, ids[p.root or p.id], ids.get(p.parent)) for p in fleet),
    )
    copy(
        "inventories",
        "resource_provider_id, resource_class_id, total, reserved, min_unit, max_unit, step_size, allocation_ratio",
        (
            (ids[p.id], classes[name], total, 0, 1, 2**31 - 1, 1, 1)
            for p in fleet
            for name, total in p.inventory.items()
        ),
    )
    copy(
        "resource_provider_traits",
        "resource_provider_id, trait_id",
        ((ids[p.id], traits[name]) for p in fleet for name in p.traits),
    )
    copy("placement_aggregates", "id, uuid", ((number, each) for each, number in aggregates.items()))
    copy(
        "resource_provider_aggregates",
        "resource_provider_id, aggregate_id",
        ((ids[p.id], aggregates[each]) for p in fleet for each in p.aggregates),
    )
    copy("projects", "id, external_id", [(1, fleets.PROJECT)])
    copy("users", "id, external_id", [(1, fleets.USER)])
    copy("consumers", "uuid, project_id, user_id, generation", ((c, 1, 1, 1) for p in fleet for c in p.consumers))
    copy(
        "allocations",
        "resource_provider_id, consumer_id, resource_class_id, used",
        (
            (ids[p.id], consumer, classes[name], amount)
            for p in fleet
            for consumer, amounts in p.consumers.items()
            for name, amount in amounts.items()
        ),
    )
    cursor.execute("ANALYZE")
