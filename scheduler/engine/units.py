"""Amounts as people say them."""

_NOUNS = {"VCPU": "VCPU", "MEMORY_MB": "memory", "DISK_GB": "disk", "NUMA_MEMORY_MB": "NUMA memory"}


def noun(resource_class: str) -> str:
    return _NOUNS.get(resource_class, resource_class)


def page_size(kib: int) -> str:
    return f"{kib:,} KB" if kib < 1024 else amount("MEMORY_MB", kib // 1024)


def amount(resource_class: str, count: int) -> str:
    if resource_class in ("MEMORY_MB", "NUMA_MEMORY_MB"):
        # Only where it is exact, so that "8 GB wanted, 8 GB free" is never a refusal.
        return (
            f"{count / 1024:,.2f}".rstrip("0").rstrip(".") + " GB"
            if count >= 1024 and count % 256 == 0
            else f"{count:,} MB"
        )
    return f"{count:,} GB" if resource_class == "DISK_GB" else f"{count:,}"
