"""The release gave no meaning to some of Nova's specs. What it sized that way keeps its size."""

from tests.installation import MANAGE, Installation
from tests.parts import stop
from tests.released.history import hence

FLAVORS = {
    "dedicated": {"hw:cpu_policy": "dedicated", "hw:tpm_version": "2.0"},
    "grouped": {"resources1:VCPU": "2"},
    "misspelt": {"hw:cpu_policy": "pinned"},
}


def test_its_requests_and_leases_keep_their_size_and_can_move(released, tmp_path):
    with Installation(tmp_path) as site:
        site.command, api = released, site.api
        server = site.serve()
        api.host("a", 32), api.host("b", 32)
        for name, specs in FLAVORS.items():
            api.post("flavors/", {"name": name, "resources": {"VCPU": 2}, "extra_specs": specs})
            api.post("requests/", {"name": name, "flavor": name})
            site.wait_for(f"requests/{name}/", status="SCHEDULED_DEPLOY")
        api.post("leases/", {"name": "course", "flavor": "dedicated", "count": 2, "end": hence(days=1)})
        api.request("stuck", extra_specs={"hide_hypervisor_id": "true"})
        site.wait_for("requests/stuck/", status="WAITING")
        stop(server)

        site.command = MANAGE
        site.serve()
        assert len(api.all("flavors/")) == len(FLAVORS)
        site.wait_for("requests/stuck/", status="SCHEDULED_DEPLOY")
        for name, cpus in {"dedicated": 2, "grouped": 4, "misspelt": 2}.items():
            move = api.post(f"requests/{name}/move/", {})
            assert (move["kind"], move["resources"]) == ("migrate", {"VCPU": cpus})
            api.post(f"moves/{move['id']}/confirm/", {}, 200)

        assert api.patch("leases/course/", {"end": hence(days=2), "count": 3})["resources"] == {"VCPU": 2}
        api.post("requests/", {"name": "student", "lease": "course"})
        site.wait_for("requests/student/", status="SCHEDULED_DEPLOY", resources={"VCPU": 2})

        # A new size is read as Nova reads it, and a revert brings the old one back.
        resize = api.post("requests/dedicated/move/", {"flavor": "grouped"})
        assert resize["resources"] == {"VCPU": 2}
        api.post(f"moves/{resize['id']}/revert/", {}, 200)
        assert api.post("requests/dedicated/move/", {})["resources"] == {"VCPU": 2}
        assert api.post("requests/", {"flavor": "dedicated"})["resources"] == {"PCPU": 2}
        site.succeed("audit")
