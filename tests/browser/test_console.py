"""Chromium, a real server and agent, and Linux under OVMF."""

from playwright.sync_api import expect

from tests.agent.linux_guest import BOOT_SECONDS, LINUX, PROMPT, linux_disk
from tests.agent.parts import ImageServer, libvirt_daemon
from tests.agent.test_processes import libvirt_options
from tests.agent.viewer import Viewer
from tests.browser.conftest import PASSWORD
from tests.parts import eventually, stop


def test_a_member_reads_a_vms_firmware_from_inside(site, visit, check_access, tmp_path, request):
    api, images = site.api, ImageServer(tmp_path)
    request.addfinalizer(images.close)
    with libvirt_daemon() as uri:
        agent = site.agent("host", *libvirt_options(uri), token=site.join_token())
        request.addfinalizer(lambda: stop(agent))
        image = images.offer(linux_disk()).model_dump(include={"url", "sha256"})
        api.post("images/", {"name": "linux", **image, "properties": {"hw_firmware_type": "uefi"}})
        vm = api.request("web-1", project="shop", resources=LINUX, image="linux")["id"]
        eventually(lambda: "GUEST READY" in api.get(f"requests/{vm}/console/")["text"], BOOT_SECONDS)

        page = visit("tenant", f"/requests/{vm}/")
        page.get_by_role("link", name="Console", exact=True).click()
        state, screen = page.locator("#terminal-state"), page.locator(".xterm-rows")
        expect(state).to_have_text("Connected")
        page.reload()
        expect(state).to_have_text("Connected")
        page.keyboard.press("Enter")
        expect(screen).to_contain_text(PROMPT.strip())
        watching = api.post("tokens/", {"user": "tenant", "read_only": True})["token"]
        with Viewer(site, vm, watching).ready() as watcher:
            page.keyboard.type("echo '<b>'$(cat /sys/firmware/efi/fw_platform_size)-bit UEFI on $(hostname)\n")
            expect(screen).to_contain_text("<b>64-bit UEFI on web-1")
            watcher.expect("64-bit UEFI on web-1")
        site.wait_for_console(vm, "64-bit UEFI on web-1")
        check_access(page)
        page.keyboard.press("Shift+Tab")
        expect(page.get_by_role("link", name="Console log")).to_be_focused()

        page.locator("#terminal").click()
        page.keyboard.type("poweroff -f\n")
        expect(state).to_have_text("Closed")
        site.wait_for(f"requests/{vm}/", status="STOPPED")
        page.get_by_role("button", name="Connect again").dblclick()
        expect(page.locator("#terminal-note")).to_have_text("web-1 is STOPPED, and only a running guest has a console.")


def test_a_simulated_console_says_so_and_closes_when_its_user_leaves_the_project(site, visit, request):
    agent = site.agent("sim", "--driver=simulated", "--delay=0", token=site.join_token())
    request.addfinalizer(lambda: stop(agent))
    site.wait_for("hosts/sim/", state="up")
    vm = site.api.request("toy", project="shop", candidate_hosts=["sim"])["id"]
    site.wait_for(f"requests/{vm}/", status="RUNNING")
    site.api.post("users/", {"name": "leaver", "password": PASSWORD, "projects": {"shop": "member"}})

    page = visit("leaver", f"/requests/{vm}/terminal/")
    expect(page.locator("#terminal-state")).to_have_text("Simulated")
    page.keyboard.type("hostname\n")
    expect(page.locator(".xterm-rows > div").get_by_text("toy", exact=True)).to_be_visible()
    site.api.patch("users/leaver/", {"projects": {"shop": "reader"}})
    expect(page.locator("#terminal-note")).to_have_text("You no longer have access to this console.")
    page.goto(f"/requests/{vm}/")
    expect(page.locator("#timeline")).to_contain_text("Running")
    expect(page.locator("#timeline")).not_to_contain_text("Console")
    expect(page.get_by_role("link", name="Console")).to_have_count(0)
