"""The options that an admin may give a fence agent.

They are listed one by one, because agents also have many that name a program, a script or a file, and paste values
into command lines.
"""

import re
from collections.abc import Collection, Mapping

from scheduler.errors import Invalid

SECRET = ("password", "community", "snmp_priv_passwd")
ADDRESS = ("ip", "ipport", "plug", "switch", "target", "systems_uri")
"""Together they name one machine's switch."""
ALLOWED = frozenset(
    [
        *SECRET,
        *ADDRESS,
        *("username", "lanplus", "auth", "cipher", "privlvl", "method", "ipmitool_timeout"),
        *("ssl", "ssl_insecure", "ssl_secure", "notls", "tls1.0", "ssh", "inet4_only", "inet6_only"),
        *("redfish_uri", "drac_version", "ribcl_version", "page", "suborg", "pve_node", "vmtype"),
        *("snmp_version", "snmp_auth_prot", "snmp_priv_prot", "snmp_sec_level"),
        *("delay", "login_timeout", "power_timeout", "power_wait", "shell_timeout", "retry_on"),
    ]
)
_OLD_NAMES = {"ipaddr": "ip", "login": "username", "passwd": "password", "port": "plug", "secure": "ssh"}
_ONE_WORD = re.compile(r"(?!-)[\w.:@/+%,\[\]\\-]+", re.ASCII)
_SWITCHED_OFF = ("0", "no", "off", "false")


def checked(agent: str, given: Mapping[str, str], declared: Mapping[str, str]) -> dict[str, str]:
    """Under their present names. `declared` has the type of each option that the agent takes."""
    options: dict[str, str] = {}
    for typed, value in given.items():
        name = typed.lower().lstrip("-").replace("-", "_")
        name, field = _OLD_NAMES.get(name, name), f"options.{typed}"
        if name not in ALLOWED or name not in declared:
            raise Invalid(_why_not(agent, name, declared), field=field)
        if name in options:
            raise Invalid(f"{name} is given twice.", field=field)
        options[name] = value if name in SECRET else value.strip()
        if name in SECRET and not value.isprintable():
            raise Invalid(f"{name} must be one line, with no control characters.", field=field)
        if name not in SECRET and not _ONE_WORD.fullmatch(options[name]):
            message = f"{name} must be one word of letters, digits and . : @ / + % , [ ] \\ _ -, with no - first."
            raise Invalid(message, field=field)
    # Agents take some switches as on if they are given at all.
    return {n: value for n, value in options.items() if declared[n] != "boolean" or value.lower() not in _SWITCHED_OFF}


def _why_not(agent: str, name: str, declared: Collection[str]) -> str:
    takes = f"Moorage passes it {', '.join(sorted(ALLOWED.intersection(declared)))}."
    if name in declared:
        return f"{name} is not allowed, since no option may run a program, name a file or change the action. {takes}"
    return f"{agent} has no option {name}. {takes}"


def address(options: Mapping[str, str]) -> dict[str, str]:
    return {name: options[name].lower() for name in ADDRESS if name in options}
