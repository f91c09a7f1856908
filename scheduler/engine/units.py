"""Amounts as people say them."""

_NOUNS = {"VCPU": "VCPU", "MEMORY_MB": "memory", "DISK_GB": "disk"}


def noun(resource_class: str) -> str:
    return _NOUNS.get(resource_class, resource_class)


def amount(resource_class: str, count: int) -> str:
    if resource_class == "MEMORY_MB":
        # Only where it is exact, so that "8 GB wanted, 8 GB free" is never a refusal.
        return (
            f"{count / 1024:,.2f}".rstrip("0").rstrip(".") + " GB"
            if count >= 1024 and count % 256 == 0
            else f"{count:,} MB"
        )
    return f"{count:,} GB" if resource_class == "DISK_GB" else f"{count:,}"
