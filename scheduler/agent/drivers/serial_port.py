"""A VM's serial port: a pseudo-terminal for the interactive console, whose output libvirt also appends to a log.

Agents without a console made it a plain file. The guest cannot tell the two apart, so either can become the other
whenever QEMU starts anew.
"""

import os
import termios
import tty
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers.base import BadGuest
from scheduler.agent.drivers.terminals import Pty

LOG = "console.log"
NEEDS_RESTART = "This VM was started with a serial port that takes no input. Reboot it from Moorage to get a console."


class SerialPort(Pty):
    shared = True


def add(devices: Element, folder: str) -> None:
    _connect(SubElement(devices, "serial"), folder, interactive=True)


def reconnected(xml: str, folder: str, interactive: bool = True) -> str:
    """The domain with our serial port logging to this folder. Any other, such as a socket, stays as it is."""
    domain = fromstring(xml)
    for port in (*domain.findall("devices/serial"), *domain.findall("devices/console")):
        files = [each.get("path", "") for each in port.findall("source")]
        files += [each.get("file", "") for each in port.findall("log")]
        if port.get("type") in ("file", "pty") and any(Path(file).name == LOG for file in files):
            _connect(port, folder, interactive)
    return tostring(domain, encoding="unicode")


def is_only_logged(xml: str) -> bool:
    return any(Path(each.get("path", "")).name == LOG for each in fromstring(xml).findall("devices/serial/source"))


def attach(live_xml: Callable[[], str]) -> SerialPort:
    run, path = _locate(live_xml())
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        # Had the guest stopped meanwhile, its terminal's number could be another guest's by now.
        if _locate(live_xml()) != (run, path):
            raise BadGuest("The guest has just restarted.")
        tty.setraw(descriptor, termios.TCSANOW)
    except BaseException:
        os.close(descriptor)
        raise
    return SerialPort(descriptor)


def _locate(xml: str) -> tuple[str, str]:
    domain = fromstring(xml)
    if domain.get("id") is None:
        raise BadGuest("The guest is not running.")
    for source in domain.findall("devices/console[@type='pty']/source[@path]"):
        return domain.attrib["id"], source.attrib["path"]
    raise BadGuest(NEEDS_RESTART if is_only_logged(xml) else "This VM has no serial port that takes input.")


def _connect(port: Element, folder: str, interactive: bool) -> None:
    for old in (*port.findall("source"), *port.findall("log")):
        port.remove(old)
    port.attrib = {"type": "pty" if interactive else "file"}
    if interactive:
        SubElement(port, "log", file=str(Path(folder, LOG)), append="on")
    else:
        SubElement(port, "source", path=str(Path(folder, LOG)), append="on")
