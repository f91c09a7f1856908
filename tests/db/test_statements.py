"""The short cuts to the database give what the ORM would."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from uuid import uuid4

import pytest
from django.db import IntegrityError, close_old_connections, connection, connections, transaction
from django.test.utils import CaptureQueriesContext

from scheduler.actions.accounting import ledger
from scheduler.actors import COMMAND_LINE
from scheduler.db import ids, locks, prepared, rows, statements
from scheduler.engine.records import Delta, Group
from scheduler.errors import Conflict
from scheduler.models import Consumer, Project, Request
from scheduler.queries.accounting import snapshots
from tests.parts import eventually

pytestmark = pytest.mark.both_databases
AWKWARD = "100%s; it's \\ %(x)s $1"


def test_a_write_reads_what_it_has_written_whatever_the_kind_of_query(db):
    with ledger.write(COMMAND_LINE), connection.cursor() as cursor:
        rows.insert([project := Project.new(name=AWKWARD)])
        assert Project.objects.get(name=AWKWARD).id == project.id
        project.used = {AWKWARD: 1}
        rows.update([project], ["used"])
        assert prepared.with_id(Project, project.id).used == {AWKWARD: 1}
        rows.insert([Project.new(name="b")])
        cursor.execute("SELECT count(*) FROM scheduler_project WHERE name LIKE '%b'")
        assert cursor.fetchone() == (1,)
        rows.insert([Project.new(name="c")])
        assert Project.objects.filter(name="c").update(confined=True) == 1
        rows.insert([Project.new(name="last")])
    assert set(Project.objects.values_list("name", flat=True)) == {AWKWARD, "b", "c", "last"}


def test_questions_go_with_the_lock_and_each_gets_its_own_rows(db):
    with ledger.write(COMMAND_LINE):
        rows.insert([one := Project.new(name="one"), other := Project.new(name="other")])
    questions = [ids.in_use([Project], asked) for asked in ([one.id, uuid4()], [uuid4()], [other.id])]
    with CaptureQueriesContext(connection) as sent, ledger.write(COMMAND_LINE, asking=questions):
        assert [each.answer() for each in reversed(questions)] == [{other.id}, set(), {one.id}]
        lookups = [each["sql"] for each in sent if one.id.hex[-12:] in each["sql"] or other.id.hex[-12:] in each["sql"]]
    assert len(lookups) == (1 if connection.vendor == "postgresql" else 2)


def test_a_question_that_waited_for_the_lock_sees_what_its_holder_wrote(transactional_db):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite asks nothing before it has the lock")
    with ledger.write(COMMAND_LINE):
        project = Project.new(name="late")

    def ask():
        question = ids.in_use([Project], [project.id])
        with closing(connection), ledger.write(COMMAND_LINE, asking=[question]):
            return question.answer()

    with ThreadPoolExecutor() as pool, transaction.atomic(), connection.cursor() as cursor:
        locks.lock_ledger()
        answer = pool.submit(ask)
        eventually(lambda: cursor.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        project.save()
    assert answer.result() == {project.id}


def test_a_write_that_fails_leaves_nothing_for_the_next(db):
    with pytest.raises(Conflict), ledger.write(COMMAND_LINE):
        rows.insert([Project.new(name="refused")])
        raise Conflict("No.")
    with pytest.raises(IntegrityError), ledger.write(COMMAND_LINE):
        rows.insert([Project.new(name="twice")])
        rows.insert([Project.new(name="twice")])
    with ledger.write(COMMAND_LINE):
        rows.insert([Project.new(name="kept")])
    assert list(Project.objects.values_list("name", flat=True)) == ["kept"]


@pytest.mark.parametrize("model", [Request, Consumer, Project])
def test_a_row_made_quickly_has_the_constructors_defaults(model):
    times = {field.name: None for field in model._meta.concrete_fields if field.name.endswith("_at")}
    quick, usual = (vars(make(id=uuid4(), **times)) for make in (model.new, model))
    assert {name for name in quick.keys() | usual.keys() if quick[name] != usual[name]} == {"id", "_state"}


def test_rows_share_no_default():
    first, second = Request.new(), Request.new()
    first.failed_hosts.append("a")
    assert second.failed_hosts == [] and first.id != second.id


def test_a_session_that_the_server_ended_is_replaced_before_the_next_call(transactional_db):
    project = Project.objects.create(name="p")
    assert prepared.with_id(Project, project.id) == project
    if connection.vendor == "postgresql":
        other, pid = connections.create_connection("default"), connection.connection.info.backend_pid
        with other.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(%s)", [pid])
            eventually(lambda: not cursor.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [pid]).rowcount)
        other.close()
    close_old_connections()
    assert prepared.with_id(Project, project.id) == project


def test_a_write_that_fails_only_at_its_commit_is_not_published(transactional_db):
    with ledger.write(COMMAND_LINE):
        pass
    with pytest.raises(IntegrityError), ledger.write(COMMAND_LINE) as tx:
        rows.insert([Request.new(name="orphan", sequence=1, project_id=uuid4())])
        tx.change(Delta(groups={"g": Group("g", "g", "affinity")}))
    with ledger.write(COMMAND_LINE, dry_run=True):
        rows.insert([Project.new(name="rehearsed")])
    assert not snapshots.remembered().groups and not Request.objects.exists() and not Project.objects.exists()


def test_postponed_rows_are_there_for_the_next_query_and_are_dropped_with_a_failed_write(db):
    with ledger.write(COMMAND_LINE), statements.postponing():
        with CaptureQueriesContext(connection) as sent:
            rows.insert([Project.new(name="a")])
        assert not [each for each in sent if "'a'" in each["sql"] or '"a"' in each["sql"]]
        assert Project.objects.filter(name="a").exists()
        rows.insert([Project.new(name="b")])
    with suppress(Conflict), ledger.write(COMMAND_LINE), statements.postponing():
        rows.insert([Project.new(name="c")])
        raise Conflict("No.")
    assert set(Project.objects.values_list("name", flat=True)) == {"a", "b"}


def test_a_large_write_that_fails_midway_leaves_no_row_and_no_larger_cache(transactional_db):
    def cache_size():
        return connection.vendor == "sqlite" and connection.cursor().execute("PRAGMA cache_size").fetchone()

    before, names = cache_size(), [*map(str, range(rows.LARGE_WRITE)), "0"]
    with pytest.raises(IntegrityError), ledger.write(COMMAND_LINE):
        rows.insert([Project.new(name=name) for name in names])
    with pytest.raises(IntegrityError):
        rows.insert([Project.new(name=name) for name in "aba"])
    assert (Project.objects.count(), cache_size()) == (0, before)


@pytest.mark.parametrize(
    ("sql", "expected"), [("SELECT %s, %s", (AWKWARD, 2)), ("SELECT %s || '%%s%%', %s", (f"{AWKWARD}%s%", 2))]
)
def test_a_percent_sign_is_no_placeholder(db, sql, expected):
    with connection.cursor() as cursor:
        cursor.execute(sql, [AWKWARD, 2])
        assert cursor.fetchone() == expected


def test_more_rows_than_one_chunk_are_all_stored(db):
    names = {f"p{number}" for number in range(5001)}
    rows.insert([Project(name=name) for name in names])
    assert set(Project.objects.values_list("name", flat=True)) == names
