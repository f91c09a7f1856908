import os
import sys

METADATA = """<resource-agent><parameters>
<parameter name="ip"><content type="string"/></parameter>
<parameter name="plug"><content type="string"/></parameter>
<parameter name="password"><content type="string"/></parameter>
<parameter name="password_script"><content type="string"/></parameter>
<parameter name="ssl_insecure"><content type="boolean"/></parameter>
</parameters><actions><action name="off"/><action name="status"/></actions></resource-agent>"""


def write_agent(folder, body):
    """A program that speaks the fence agents' protocol. `body` is Python, and has the `options`."""
    folder.mkdir(exist_ok=True)
    head = "import os, sys, time\noptions = dict(line.rstrip('\\n').split('=', 1) for line in sys.stdin)\n"
    head += f"if options['action'] == 'metadata':\n    print({METADATA!r})\n    sys.exit()\n"
    (folder / "fence_scripted").write_text(f"#!{sys.executable} -S\n{head}{body}\n")
    (folder / "fence_scripted").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def put(admin, host, agent, expect=200, **options):
    return admin.checked("PUT", f"hosts/{host}/fencing/", {"agent": agent, "options": options}, expect, None)
