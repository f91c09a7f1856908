"""The harness's fence agent: it asks for a host's power to be cut by a file, and reads the answer from another."""

from tests.recovery.calls import write_agent

AGENT = "fence_scripted"
_BODY = """
switch = os.path.join(os.path.dirname(sys.argv[0]), options['plug'])
if options['action'] == 'off':
    open(switch + '.asked', 'w').close()
    while not os.path.exists(switch + '.off'):
        time.sleep(0.05)
elif os.path.exists(switch + '.off'):
    print('Status: OFF')
    sys.exit(2)
"""


def install(installation):
    installation.env["PATH"] = write_agent(installation.folder / "switches", _BODY)


def files(installation, host):
    """The one that the agent makes when it is to cut the power, and the one that says that the power is off."""
    return (installation.folder / "switches" / f"{host}.{end}" for end in ("asked", "off"))
