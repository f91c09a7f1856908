import json
import logging
import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from portal.operations import logs, options
from scheduler.models import Request

ROOT = Path(__file__).parents[2]


def scrape(client):
    families = text_string_to_metric_families(client.call("GET", "/metrics").content.decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.mark.both_databases
def test_metrics_give_the_queue_the_latency_and_the_capacity(admin, schedule):
    admin.host("a", inventory={"VCPU": {"total": 4, "allocation_ratio": 2}})
    for name, cpus in {"fits": 3, "waits": 9}.items():
        admin.request(name, cpus)
    Request.objects.filter(name="fits").update(status_at=timezone.now() - timedelta(seconds=100))
    before = scrape(admin)
    schedule()
    admin.host("b", cpus=1)
    schedule()
    after = scrape(admin)
    assert before["moorage_queue_depth", "REQUESTED_NEW"] == 2
    assert 100 <= before["moorage_queue_age_seconds", "REQUESTED_NEW"] < 160
    assert (after["moorage_queue_depth", "REQUESTED_NEW"], after["moorage_queue_depth", "WAITING"]) == (0, 1)
    assert [after["moorage_decision_latency_seconds_bucket", bound] for bound in ("60.0", "300.0", "+Inf")] == [1, 2, 2]
    assert 100 <= after["moorage_decision_latency_seconds_sum",] < 220
    assert (after["moorage_capacity", "VCPU"], after["moorage_used", "VCPU"]) == (9, 3)
    assert after["moorage_hosts", "unmanaged"] == 2


def test_metrics_are_for_those_who_see_the_fleet(account, tenant):
    assert scrape(account("prometheus", "operator", read_only=True))["moorage_hosts", "up"] == 0
    assert (tenant.call("GET", "/metrics").status_code, Client().get("/metrics").status_code) == (403, 401)


def logged(message, as_json):
    try:
        raise ValueError(message)
    except ValueError as error:
        record = logging.LogRecord("test", logging.ERROR, "", 0, "%s", (message,), (ValueError, error, None))
    return logs.Formatter(as_json, ["a-configured-secret"]).format(record)


@pytest.mark.parametrize("as_json", [True, False])
@pytest.mark.parametrize(
    "text",
    ["a-configured-secret", f"moorage_{'secret' * 8}", "redis://:secret@cache:6379", f"Bearer {'secret' * 3}"],
)
def test_secrets_are_hidden_in_messages_and_exceptions(text, as_json):
    line = logged(f"Cannot use {text} now", as_json)
    assert "secret" not in line
    assert line.count(logs.HIDDEN) == 2


def test_a_callers_text_cannot_forge_a_log_entry():
    forged = 'x\n{"level": "ERROR"} \udc80'
    assert json.loads(logged(forged, True))["message"].startswith('x\n{"level"')
    assert all(line.startswith("  ") for line in logged(forged, False).splitlines()[1:])


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ("ten", lambda: options.whole_number("X", 1)),
        ("0", lambda: options.whole_number("X", 1)),
        ("loud", lambda: options.choice("X", "info", "info")),
        ("mysql://u:secret@h/d", lambda: options.url("X", "postgresql")),
        ("postgresql://u:secret/x@h/d", lambda: options.url("X", "postgresql")),
        ("https://", lambda: options.url("X", "https")),
        ("admins=admin", lambda: options.grants("X")),
        ('{"a": "root"}', lambda: options.grants("X")),
        ('{"a": ["admin:shop"]}', lambda: options.grants("X")),
        ('{"a": "admin:"}', lambda: options.grants("X")),
    ],
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, value, read):
    monkeypatch.setenv("MOORAGE_X", value)
    with pytest.raises(ImproperlyConfigured, match="MOORAGE_X") as refused:
        read()
    assert "secret" not in str(refused.value)


def test_every_setting_is_documented():
    names = re.findall(r'options\.\w+\(\s*"(\w+)"', (ROOT / "portal/settings.py").read_text())
    documented = (ROOT / "docs/settings.md").read_text()
    assert len(names) > 20
    assert [name for name in names if f"`MOORAGE_{name}`" not in documented] == []
