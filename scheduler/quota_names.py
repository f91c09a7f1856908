LEASED_HOSTS, LEASE_HOURS = "leased_hosts", "lease_hours"
COUNTED_THINGS = {"requests", "volumes", "leases", LEASED_HOSTS, LEASE_HOURS}
"""Quota keys other than resource classes. The last bounds the length of each lease, and so is never used up."""
NOVA_QUOTAS = {"instances": "requests", "cores": "VCPU", "ram": "MEMORY_MB"}
"""Nova's names for ours."""
