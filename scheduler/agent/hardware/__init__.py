"""Cores, NUMA nodes, huge pages and devices, on the side of the host: finding them, and giving each to one guest."""
