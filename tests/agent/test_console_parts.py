"""The console's parts by themselves: sessions in the database, the shared serial port, the line and the rates."""

import asyncio
from datetime import timedelta
from uuid import UUID, uuid4

import pytest
from channels.layers import get_channel_layer

from portal.accounts import identity
from portal.live.console import line, rates
from portal.live.console.sockets import Ended
from scheduler.actions.workloads import consoles
from scheduler.agent import shared_terminal
from scheduler.agent.drivers import serial_port
from scheduler.agent.drivers.base import BadGuest
from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.protocol import CONSOLE_FRAME_BYTES
from scheduler.errors import Conflict
from scheduler.models import ConsoleSession
from tests.agent.parts import assignment
from tests.agent.test_adopted_domains import by_hand  # noqa: F401
from tests.agent.test_libvirt import wait_for_boot
from tests.parts import eventually


@pytest.mark.both_databases
def test_a_session_reaches_only_its_own_hosts_agent_and_only_once(fleet, account):
    a, b = fleet.add("a"), fleet.add("b")
    viewer = identity.of_token(account("ann", "admin").token)
    session = consoles.begin(viewer, UUID(fleet.run("vm", on="a")["id"]), "somewhere")

    def calls():
        return [[call.id for call in each.client.sync(each.guests.holdings()).consoles] for each in (a, b)]

    assert calls() == [[session.id], []]
    answers = [consoles.answer(identity.of_token(each.client.credential), session.id) for each in (b, a, a)]
    assert (answers, calls()) == ([None, "somewhere", None], [[], []])


def test_a_project_has_a_limit_and_the_sessions_of_a_dead_process_stop_counting(fleet, clock, account, monkeypatch):
    monkeypatch.setattr(consoles, "OPEN_PER_PROJECT", 2)
    monkeypatch.setattr(consoles, "OPENED_PER_MINUTE", 3)
    fleet.add("a")
    vm = UUID(fleet.run("vm")["id"])
    ann, bob = (identity.of_token(account(name, "admin").token) for name in ("ann", "bob"))
    kept, _ = consoles.begin(ann, vm, "here"), consoles.begin(ann, vm, "dead")
    with pytest.raises(Conflict, match="The project has 2 consoles open"):
        consoles.begin(bob, vm, "here")
    for _ in range(5):
        clock.now += timedelta(seconds=30)
        consoles.keep_alive(kept)
    for _ in range(3):
        consoles.end(bob, consoles.begin(bob, vm, "here"), "The viewer left.", 0)
    with pytest.raises(Conflict, match="3 consoles in the last minute"):
        consoles.begin(bob, vm, "here")
    assert not ConsoleSession.objects.filter(channel="dead").exists()


def test_a_slow_viewer_of_a_serial_port_misses_output_and_holds_up_nobody():
    chunks = [bytes([number]) * CONSOLE_FRAME_BYTES for number in range(20)]

    class Port(Terminal):
        left, closed = [*chunks, b""], 0

        async def read(self):
            return self.left.pop(0)

        async def write(self, data):
            raise NotImplementedError

        def close(self):
            self.closed += 1

    async def everything(view):
        found = b""
        while more := await view.read():
            found += more
        view.close()
        return found

    async def watch(port):
        shared = shared_terminal.SharedTerminal(port)
        quick, slow = shared.join(), shared.join()
        assert (await everything(quick), port.closed) == (b"".join(chunks), 0)
        assert await everything(slow) == shared_terminal.SKIPPED + b"".join(chunks[17:])

    asyncio.run(watch(port := Port()))
    assert port.closed == 1


def test_a_line_ends_rather_than_skip_a_message_or_wait_for_a_dead_process(monkeypatch):
    monkeypatch.setattr(line, "SILENCE_SECONDS", 0.05)

    async def lose_one():
        async with line.Line.open() as first, line.Line.open(first.address) as second:
            with pytest.raises(Ended, match="did not answer"):
                await first.receive()
            monkeypatch.undo()
            await second.send("output", data=b"1")
            assert (await first.receive())["data"] == b"1"
            await get_channel_layer("consoles").send(first.address, {"type": "ack", "number": 3, "from": "x"})
            with pytest.raises(Ended, match="was lost"):
                await first.receive()

    asyncio.run(lose_one())


def test_a_projects_flood_slows_down_its_own_consoles_only(monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    async def flood():
        monkeypatch.setattr(rates.asyncio, "sleep", note)
        noisy, quiet = uuid4(), uuid4()
        held = rates.allowance_of(noisy)
        await held.relay(100 * rates.BYTES_PER_SECOND)
        for project in (noisy, quiet):
            await rates.allowance_of(project).relay(1)

    asyncio.run(flood())
    assert waits[1] > 60 and waits[2] == 0


def test_a_serial_port_suits_the_agent_that_a_running_guest_moves_to_and_is_always_logged(driver, other, images):
    vm = assignment(image=images.offer())
    driver.create(vm)
    with pytest.raises(BadGuest, match="not running"):
        driver.open_terminal(vm.id)
    driver.start(vm.id)
    wait_for_boot(driver, vm, 1)

    def move(source, destination, **older):
        handover = {name: value for name, value in destination.expect(vm).items() if name not in older}
        source.send(vm.id, handover)
        destination.settle(vm.id)
        source.delete(vm.id)
        eventually(lambda: b"..." in destination.console(vm.id))

    move(driver, other, console=None)
    with pytest.raises(BadGuest, match="Reboot it from Moorage"):
        other.open_terminal(vm.id)
    move(other, driver)

    async def read_to_the_end(port):
        assert b"." in await port.read()
        await asyncio.to_thread(driver.stop, vm.id)
        while await port.read():
            pass
        port.close()

    asyncio.run(asyncio.wait_for(read_to_the_end(driver.open_terminal(vm.id)), 60))


def test_an_adopted_vm_has_a_console_at_once_if_its_port_takes_input(driver, by_hand):  # noqa: F811
    def adopted(name, **options):
        domain, _ = by_hand(name, transient=True, **options)
        driver.adopt(guest := UUID(domain.UUIDString()))
        return guest

    port = driver.open_terminal(adopted("with-pty", pty=True))
    assert asyncio.run(asyncio.wait_for(port.read(), 60))
    port.close()
    with pytest.raises(BadGuest, match="no serial port that takes input"):
        driver.open_terminal(adopted("with-file"))


def test_a_move_leaves_an_adopted_vms_serial_socket_a_socket():
    port = '<serial type="unix"><source mode="bind" path="/run/port" /><log file="/there/console.log" /></serial>'
    assert port in serial_port.reconnected(f"<domain><devices>{port}</devices></domain>", "/there")
