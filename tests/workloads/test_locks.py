from datetime import timedelta

from django.utils import timezone

from scheduler.actions.workloads import deadlines
from scheduler.models import Request
from tests.agent.conftest import fleet  # noqa: F401


def test_a_lock_stops_delete_rebuild_and_resize_for_everyone_but_not_a_drain_or_the_clock(admin, fleet):  # noqa: F811
    fleet.add("a"), fleet.add("b"), admin.post("images/", {"name": "debian", "url": "https://images.invalid/d"})
    fleet.run("web", locked=True, image="debian")
    assert admin.delete("requests/web/?force=true", 409)["code"] == "request_locked"
    assert "is locked" in admin.post("requests/web/rebuild/", {"image": "debian"}, 409)["detail"]
    assert "is locked" in admin.post("requests/web/move/", {"resources": {"VCPU": 2}}, 409)["detail"]
    admin.post("requests/web/move/", {"auto_confirm": True}), fleet.settle()
    Request.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    deadlines.delete_expired()
    assert admin.get("requests/web/")["status"] == "REQUESTED_DELETE"
    admin.delete("requests/web/?force=true", 202)


def test_its_page_shows_the_lock_and_does_not_ask_before_it_refuses(admin, as_admin):
    page = f"/requests/{admin.request('web', locked=True)['id']}/"
    assert 'title="locked"' in as_admin.get(page).html
    assert "web is locked" in as_admin.get(f"{page}delete/", 409).html
