"""Finds and runs fence agents. They get their options on standard input, and answer with their exit code."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from django.conf import settings

from scheduler.errors import Invalid
from scheduler.power.hidden_secrets import hidden
from scheduler.power.options import SECRET

Power = Literal["on", "off"]
Action = Literal["status", "off"]

METADATA_SECONDS = 10
MAX_OUTPUT_BYTES = 2**18
SHOWN_CHARACTERS = 400
_NAME = re.compile(r"fence_[a-z0-9_]+")
_POWER_BY_EXIT_CODE: dict[int, Power] = {0: "on", 2: "off"}
# These report "off" while the machine runs on.
_CUT_NO_POWER = {
    *("ack_manual", "brocade", "cisco_mds", "compute", "dummy", "evacuate", "heuristics_ping", "ifmib", "kdump"),
    *("mpath", "sanbox2", "sbd", "scsi"),
}

simulated: dict[str, Callable[[Action, Mapping[str, str]], Power]] = {}
"""Agents that are only a function in this process, such as the demo's. They take the options plug and password."""


class Failed(Exception):
    """The power is not known. The message holds no secret."""


def installed() -> list[str]:
    names = {file.name for folder in _search_path().split(os.pathsep) for file in Path(folder).glob("fence_*")}
    return [*simulated, *sorted(filter(_program, names))]


def declared_options(agent: str) -> dict[str, str]:
    """Name → type. It may start the agent, so call it outside the ledger's lock."""
    if agent in simulated:
        return {"plug": "string", "password": "string"}
    if agent.removeprefix("fence_") in _CUT_NO_POWER:
        raise Invalid(f"{agent} does not cut a host's power, so its guests could run on.", field="agent")
    if not (program := _program(agent)):
        message = f"No fence agent named {agent} is installed. Install the fence-agents package where Moorage runs."
        raise Invalid(message, field="agent")
    try:
        return _metadata(program, os.stat(program).st_mtime)
    except (Failed, ElementTree.ParseError) as error:
        raise Invalid(f"{agent} does not describe itself as a fence agent: {error}", field="agent") from None


def read_power(agent: str, options: Mapping[str, str]) -> Power:
    if agent in simulated:
        return simulated[agent]("status", options)
    code, output = _act(agent, "status", options)
    # Python and shells exit with 2 for errors of their own, so the code alone confirms nothing.
    power = _POWER_BY_EXIT_CODE.get(code)
    if power is None or (power == "off" and not re.search(r"\boff\b", output, re.IGNORECASE)):
        raise Failed(_complaint(agent, code, output))
    return power


def power_off(agent: str, options: Mapping[str, str]) -> None:
    """Returns only once a second run of the agent has found the power off."""
    if agent in simulated:
        simulated[agent]("off", options)
    elif (result := _act(agent, "off", options))[0]:
        raise Failed(_complaint(agent, *result))
    if read_power(agent, options) != "off":
        raise Failed(f"{agent} reported success, but the power is still on.")


def _search_path() -> str:
    folders = [*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"]
    return os.pathsep.join(filter(os.path.isabs, folders))


def _program(agent: str) -> str | None:
    is_usable = _NAME.fullmatch(agent) and agent.removeprefix("fence_") not in _CUT_NO_POWER
    return shutil.which(agent, path=_search_path()) if is_usable else None


@lru_cache
def _metadata(program: str, modified: float) -> dict[str, str]:
    _, output = _run(program, "action=metadata\n", {}, METADATA_SECONDS, errors=subprocess.DEVNULL)
    described = ElementTree.fromstring(output)
    if not {"off", "status"} <= {action.get("name") for action in described.iter("action")}:
        raise Failed("it lacks the action off or status.")
    return {
        parameter.get("name", ""): content.get("type", "")
        for parameter in described.iter("parameter")
        for content in parameter.iter("content")
    }


def _act(agent: str, action: Action, options: Mapping[str, str]) -> tuple[int, str]:
    try:
        declared = declared_options(agent)
    except Invalid as refusal:
        raise Failed(refusal.message) from None
    with hidden({**options, "action": action}, declared) as (given, environment):
        lines = "".join(f"{name}={_quoted(value)}\n" for name, value in given.items())
        code, output = _run(str(_program(agent)), lines, environment, settings.FENCE_TIMEOUT_SECONDS)
    for secret in sorted(filter(None, map(options.get, SECRET)), key=len, reverse=True):
        output = output.replace(secret, "[secret]")
    return code, output


def _quoted(value: str) -> str:
    """Agents strip spaces from a line, and then one pair of quotes."""
    return f'"{value}"' if value != value.strip(' "') else value


def _run(
    program: str, lines: str, environment: Mapping[str, str], seconds: int, errors: int = subprocess.STDOUT
) -> tuple[int, str]:
    # `timeout` ends the agent and its children also if this process is killed first.
    command = ["timeout", "--signal=KILL", str(seconds), program]
    env = {"PATH": _search_path(), "LC_ALL": "C.UTF-8", "PYTHONWARNINGS": "ignore", **environment}
    try:
        with tempfile.TemporaryFile() as output:
            ended = subprocess.run(command, input=lines.encode(), stdout=output, stderr=errors, env=env, cwd="/")
            output.seek(0)
            said = output.read(MAX_OUTPUT_BYTES).decode(errors="replace")
    except OSError as error:
        raise Failed(f"{Path(program).name} could not be started: {error.strerror}.") from None
    if ended.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL):
        raise Failed(f"{Path(program).name} gave no answer within {seconds} seconds.")
    return ended.returncode, said


def _complaint(agent: str, code: int, output: str) -> str:
    # Without its times, a repeated failure reads the same and is stored once.
    lines = (re.sub(r"^[\d :,-]+(ERROR|WARNING): ", "", line).strip() for line in output.splitlines())
    said = " ".join(dict.fromkeys(line for line in lines if line.isprintable() and "use '-h'" not in line)).strip()
    return f"{agent} exited with code {code}: {re.sub(' at 0x[0-9a-f]+', '', said)[-SHOWN_CHARACTERS:] or 'no output'}"
