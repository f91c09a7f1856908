"""A flood of requests does not keep a worker with one thread from its other tasks."""

from collections import deque
from types import SimpleNamespace
from uuid import uuid4

from scheduler import tasks
from scheduler.actions.scheduling import worker


def test_a_slice_ends_while_requests_are_left(admin, settings):
    settings.SCHEDULER_BATCH_SIZE = 1
    admin.host("a")
    for name in "abc":
        admin.request(name)
    assert not worker.schedule_pending(seconds=0)
    assert len(admin.all("requests/?status=REQUESTED_NEW")) == 2
    assert worker.schedule_pending()
    assert admin.all("requests/?status=REQUESTED_NEW") == []


def test_another_task_waits_for_one_slice_however_many_wake_ups_are_ahead_of_it(monkeypatch):
    task, done = tasks.schedule_pending, []
    broker = deque([*(uuid4().hex for _ in range(50)), "keep_time"])

    def send(**options):
        broker.append(uuid4().hex)
        return SimpleNamespace(id=broker[-1])

    monkeypatch.setattr(worker, "schedule_pending", lambda seconds: done.append("slice"))
    monkeypatch.setattr(task, "apply_async", send)
    monkeypatch.setattr(tasks, "_pause", tasks._Pause())
    monkeypatch.setattr(tasks, "STAND_ASIDE_SECONDS", 3600)
    while len(done) < 4:
        if (message := broker.popleft()) == "keep_time":
            done.append(message)
            continue
        task.push_request(id=message, called_directly=False)
        task.run()
        task.pop_request()
    assert (done, len(broker)) == (["slice", "keep_time", "slice", "slice"], 1)
