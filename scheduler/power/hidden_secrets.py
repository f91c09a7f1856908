"""Keeps secrets out of the arguments of the programs that fence agents run, where every local user could read them."""

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_HERE = Path(__file__).parent
_SNMP_TOKENS = {"community": "defCommunity", "password": "defAuthPassphrase", "snmp_priv_passwd": "defPrivPassphrase"}


@contextmanager
def hidden(options: Mapping[str, str], declared: Collection[str]) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """The options and the environment to run the agent with."""
    given = dict(options)
    if "ipmitool_path" in declared and "password" in given:
        password = given.pop("password")
        yield given | {"ipmitool_path": str(_HERE / "ipmitool")}, {"IPMI_PASSWORD": password}
    elif "snmpget_path" in declared:
        given |= {f"{tool}_path": f"{_HERE / 'snmp/run'} {tool}" for tool in ("snmpget", "snmpset", "snmpwalk")}
        # It has no name, so nothing is left of it if this process is killed.
        with tempfile.TemporaryFile("w", encoding="utf-8") as file:
            for name in _SNMP_TOKENS.keys() & options.keys():
                escaped = options[name].replace("\\", "\\\\").replace('"', '\\"')
                print(f'{_SNMP_TOKENS[name]} "{escaped}"', file=file, flush=True)
                given[name] = "withheld"
            yield given, {"SNMP_SECRETS": f"/proc/{os.getpid()}/fd/{file.fileno()}"}
    else:
        yield given, {}
