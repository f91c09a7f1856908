"""Who goes next when there is not enough room: the order, holds and preemption. The caller gives the time."""
