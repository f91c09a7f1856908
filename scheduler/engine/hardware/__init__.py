"""Cores, NUMA nodes, huge pages and devices: what a guest asks for, and which parts of a host give it."""
