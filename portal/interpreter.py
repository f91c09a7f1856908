import gc
import sys


def tune() -> None:
    # A start, a pass and a large reply each make tens of thousands of objects. By default those would set off full
    # collections, each of which walks the whole fleet's snapshot.
    gc.set_threshold(50_000)
    # A thread gives up the interpreter at each query. Beside a busy one, it would wait 5 ms to get it back each time.
    sys.setswitchinterval(0.0002)
