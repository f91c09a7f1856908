"""Redis over TLS, who sends the periodic tasks, and its queue while no worker runs."""

import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from types import SimpleNamespace

import pytest
from redis import Redis

from portal.beat import MAX_QUEUED, TAKE_OVER_SECONDS, Turn
from tests.certificates import Certificate
from tests.installation import Installation
from tests.parts import eventually, free_port, listening, program, stop

# Each of the libraries that speak to Redis.
CLIENTS = """
import asyncio, django
django.setup()
from channels.layers import get_channel_layer
from django.conf import settings
from portal import beat, celery
from portal.http import rates
from portal.live import wakeup_channel

for name, call in {
    "celery": lambda: beat.send_unless_backed_up(celery.app, "scheduler.tasks.prune"),
    "channels": lambda: asyncio.run(get_channel_layer("consoles").group_send("any", {"type": "any"})),
    "redis": wakeup_channel.send,
    "limits": lambda: rates.Counter(settings.REDIS_URL)._shared.incr("calls", 60),
}.items():
    try:
        call()
        print(name, "connected")
    except Exception as error:
        print(name, "refused" if "certificate verify failed" in str(error) else repr(error))
"""


@contextmanager
def redis_over_tls(certificate):
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no", "--save", ""]
    files = ["--tls-cert-file", certificate.file, "--tls-key-file", certificate.key, "--dir", certificate.file.parent]
    process = subprocess.Popen([program("redis-server"), *options, *files], stdout=subprocess.DEVNULL)
    try:
        eventually(lambda: listening(port))
        yield f"rediss://127.0.0.1:{port}/0"
    finally:
        stop(process)


@pytest.mark.parametrize(
    ("made_for", "query", "result"),
    [
        ("IP:127.0.0.1", "", "refused"),
        ("IP:127.0.0.1", "?ssl_ca_certs={}", "connected"),
        ("DNS:another.example", "?ssl_ca_certs={}", "refused"),
        ("DNS:another.example", "?ssl_cert_reqs=CERT_NONE", "connected"),
    ],
    ids=["unknown authority", "named authority", "wrong name", "check turned off"],
)
def test_every_client_verifies_the_certificate(tmp_path, made_for, query, result):
    certificate = Certificate.make(tmp_path, made_for)
    with redis_over_tls(certificate) as url:
        env = Installation(tmp_path, REDIS_URL=url + query.format(certificate.file)).env
        env["DJANGO_SETTINGS_MODULE"] = "portal.settings"
        done = subprocess.run([sys.executable, "-c", CLIENTS], env=env, capture_output=True, text=True)
    clients = ("celery", "channels", "redis", "limits")
    assert done.stdout.splitlines() == [f"{name} {result}" for name in clients], done.stderr


def test_beat_and_wake_ups_stop_filling_a_queue_that_no_worker_reads(tmp_path, redis):
    with Installation(tmp_path, REDIS_URL=redis.url) as moorage, Redis.from_url(redis.url) as broker:

        def looks_at_the_queue():
            return broker.info("commandstats").get("cmdstat_llen", {}).get("calls", 0)

        broker.lpush("celery", *["an old task"] * (MAX_QUEUED - 1))
        beat = moorage.start("beat")
        moorage.serve("web")
        eventually(lambda: broker.llen("celery") >= MAX_QUEUED)
        looks = looks_at_the_queue()
        eventually(lambda: looks_at_the_queue() > looks + 12)
        assert broker.llen("celery") == MAX_QUEUED

        stop(beat)
        looks = looks_at_the_queue()
        moorage.api.request("web", 1)
        eventually(lambda: looks_at_the_queue() > looks)
        assert broker.llen("celery") == MAX_QUEUED


def test_one_sender_has_the_turn_until_it_falls_silent_or_redis_forgets(redis, monkeypatch):
    clock, first, second = SimpleNamespace(now=0), Turn(), Turn()
    monkeypatch.setattr("portal.beat.time", SimpleNamespace(monotonic=lambda: clock.now))
    with Redis.from_url(redis.url) as broker:

        def sent_by(*senders, seconds):
            """In each second."""
            found = []
            for _ in range(seconds):
                clock.now += 1
                found.append([each for each in senders if each.is_ours(broker)])
            return found

        assert sent_by(first, second, seconds=10) == [[first]] * 10
        assert sent_by(second, seconds=TAKE_OVER_SECONDS) == [[]] * (TAKE_OVER_SECONDS - 1) + [[second]]
        assert sent_by(first, second, seconds=10) == [[second]] * 10
        broker.flushall()
        assert sent_by(first, second, seconds=2) == [[first]] * 2


def test_a_worker_sends_the_periodic_tasks_with_no_beat(tmp_path, redis):
    with Installation(tmp_path, REDIS_URL=redis.url) as moorage, Redis.from_url(redis.url) as broker:
        moorage.succeed("prepare")
        with broker.monitor() as commands:
            moorage.start("worker")
            sent = (each["command"] for each in commands.listen() if each["command"].startswith("LPUSH celery"))
            assert any("scheduler.tasks.keep_time" in command for command in islice(sent, 20))
