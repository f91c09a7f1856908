"""Runs in VirtualBMC's own environment: an IPMI server on loopback for a machine of libvirt's test driver.

It prints its port, and then answers each line on standard input with the machine's true power.
"""

import os
import sys
import threading


def main(libvirt_folder):
    sys.path.append(libvirt_folder)
    import libvirt
    from virtualbmc.vbmc import VirtualBMC

    # The test driver keeps its state for as long as one connection is open.
    machine = libvirt.open("test:///default").lookupByName("test")
    bmc = VirtualBMC("admin", os.environ["BMC_PASSWORD"], 0, "127.0.0.1", "test", "test:///default")
    bmc.port = bmc.serversocket.getsockname()[1]
    threading.Thread(target=bmc.listen, daemon=True).start()
    print(bmc.port, flush=True)
    for _ in sys.stdin:
        print("on" if machine.isActive() else "off", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
