"""Hosts are upgraded after the server, one at a time, with their guests running."""

import subprocess

from tests.agent.parts import BUSYBOX, SMALL, ImageServer, libvirt_daemon, podman_with_busybox
from tests.agent.viewer import Viewer
from tests.parts import stop


def running(uri, podman):
    """What changes if a guest is started anew."""
    import libvirt

    containers = subprocess.check_output([podman, "ps", "--format={{.ID}} {{.StartedAt}}"], text=True).splitlines()
    return [*containers, *(domain.ID() for domain in libvirt.open(uri).listAllDomains())]


def test_the_released_agent_runs_real_guests_and_todays_takes_them_over(embedded, released, tmp_path_factory, request):
    site, api, images = embedded, embedded.api, ImageServer(tmp_path_factory.mktemp("images"))
    request.addfinalizer(images.close)
    with libvirt_daemon() as uri, podman_with_busybox() as podman:
        options = ["--driver=libvirt", f"--libvirt-uri={uri}", "--no-network", "--virt-type=qemu", "--stop-seconds=0"]
        options += ["--driver=podman", f"--podman={podman}", "--podman-network=none"]
        subprocess.run([podman, "run", "-d", "--name=old", "--network=none", BUSYBOX, "sleep", "600"], check=True)
        site.serve()
        agent = site.agent("host", *options, token=site.join_token(), command=released)
        site.wait_for("hosts/host/", state="up")
        api.aggregate("roomy", ["host"], {"cpu_allocation_ratio": "3"})
        api.post("images/", {"name": "tiny", **images.offer().model_dump(include={"url", "sha256"})})
        vm = api.request("vm", resources=SMALL, image="tiny")["id"]
        script = {"kind": "container", "image": BUSYBOX, "command": ["/bin/sh", "-c", "echo hello; sleep 600"]}
        box = api.request("box", resources={"VCPU": 1, "MEMORY_MB": 32}, **script)["id"]
        for guest, text in ((vm, "boot number1"), (box, "hello")):
            site.wait_for(f"requests/{guest}/", status="RUNNING")
            site.wait_for_console(guest, text)
        guests = running(uri, podman)
        assert (len(guests), api.all("hosts/host/unknown-guests/")) == (3, [])
        assert "upgrade" in api.post("requests/vm/rebuild/", {"image": "tiny"}, 409)["detail"]
        with Viewer(site, vm) as viewer:
            assert viewer.ending() == (4409, "The host's agent has no interactive console. Ask an admin to upgrade it.")
        path = str(tmp_path_factory.mktemp("pool"))
        api.post("pools/", {"name": "nfs", "capacity_gb": 2, "aggregate": "roomy", "path": path})
        later = api.request("later", resources=SMALL, image="tiny", root_pool="nfs")["id"]
        site.wait_for("requests/later/", status="WAITING")
        assert "unable to use storage pools" in api.get("requests/later/")["reason"]
        api.post("volumes/", {"name": "data", "size_gb": 1, "request": "vm"}, 409)

        stop(agent)
        agent = site.agent("host", *options, "--report-foreign-guests")
        site.wait_for(f"requests/{later}/", status="RUNNING")
        [old] = api.post("hosts/host/unknown-guests/adopt/", {"project": "admin"})["results"]
        assert set(guests) < set(running(uri, podman))
        with Viewer(site, vm) as serial, Viewer(site, box) as shell:
            assert "Reboot it from Moorage" in serial.ending()[1]
            assert shell.ready().ask("hostname") == "box"
        with Viewer(site, old["id"]) as shell:
            assert shell.ready().ask("cat /proc/1/comm") == "sleep"
        api.post("volumes/", {"name": "data", "size_gb": 1, "request": "vm"})
        site.wait_for("volumes/data/", status="ATTACHED")
        # The count is on the guest's own disk.
        api.post("requests/vm/power/", {"action": "reboot"}, 202)
        site.wait_for_console(vm, "(?s)boot number1.*boot number2")
        with Viewer(site, vm) as serial:
            serial.ready().expect(r"\.{3}")
        api.post("requests/vm/rebuild/", {"image": "tiny"}, 202)
        site.wait_for(f"requests/{vm}/", status="RUNNING", attempt=2)
        site.wait_for_console(vm, "boot number1")
        for guest in (vm, box, later, old["id"]):
            api.delete(f"requests/{guest}/", 202)
            site.wait_for(f"requests/{guest}/", status="DELETED")
        assert (running(uri, podman), list(site.folder.glob("host/vms/*"))) == ([], [])
        stop(agent)  # It goes on asking Podman, whose storage is about to be removed.
