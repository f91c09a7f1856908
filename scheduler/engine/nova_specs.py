"""What Nova makes of a flavor before it asks Placement, written as plain amounts and `trait:` specs."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from scheduler.engine import specs
from scheduler.engine.hardware import cpu_lists, profiles
from scheduler.engine.hardware.profiles import refusal as _refusal
from scheduler.engine.specs import Specs
from scheduler.errors import Invalid

PCI_ALIAS, ALIAS_SUFFIX = "pci_passthrough:alias", "_pci"
"""Each device that the spec asks for is a group of its own, with this suffix and a number."""
TRANSLATED_SCOPES = ("hw:", "os:", "pci_passthrough:")
_CPU_POLICY, _EMULATOR_POLICY = "hw:cpu_policy", "hw:emulator_threads_policy"
# A spec that sets an amount of the first class stands in for the flavor's amount of the second.
_REPLACES = {"VCPU": "VCPU", "PCPU": "VCPU", "MEMORY_MB": "MEMORY_MB", "DISK_GB": "DISK_GB"}
_TRAITS = {
    ("hw:cpu_thread_policy", "require"): ("HW_CPU_HYPERTHREADING", "required"),
    ("hw:cpu_thread_policy", "isolate"): ("HW_CPU_HYPERTHREADING", "forbidden"),
    ("hw:maxphysaddr_mode", "emulate"): ("COMPUTE_ADDRESS_SPACE_EMULATED", "required"),
    ("hw:maxphysaddr_mode", "passthrough"): ("COMPUTE_ADDRESS_SPACE_PASSTHROUGH", "required"),
    ("hw:pci_numa_affinity_policy", "socket"): ("COMPUTE_SOCKET_PCI_NUMA_AFFINITY", "required"),
    ("os:secure_boot", "required"): ("COMPUTE_SECURITY_UEFI_SECURE_BOOT", "required"),
}
_TPM_VERSIONS = {"1.2": "COMPUTE_SECURITY_TPM_1_2", "2.0": "COMPUTE_SECURITY_TPM_2_0"}
_TPM_MODELS = {"tpm-tis": "COMPUTE_SECURITY_TPM_TIS", "tpm-crb": "COMPUTE_SECURITY_TPM_CRB"}
_ENCRYPTION_MODELS = {
    "amd-sev": "HW_CPU_X86_AMD_SEV",
    "amd-sev-es": "HW_CPU_X86_AMD_SEV_ES",
    "amd-sev-snp": "HW_CPU_X86_AMD_SEV_SNP",
    "intel-tdx": "HW_CPU_X86_INTEL_TDX",
}
_YES = ("1", "t", "true", "on", "y", "yes")


def parse(flavor: Mapping[str, int], own: Mapping[str, int], extra_specs: Mapping[str, str]) -> Specs:
    """`own` is what a request sets beside its flavor's amounts. A value that Nova would refuse is read as having no
    effect, so that a stored flavor stays readable, and is named in `refusal`."""
    try:
        translation = _Translation(flavor, own, extra_specs)
        totals = specs.parse(translation.amounts, translation.rest).query.totals()
        profile = profiles.read(totals, translation.rest, translation.mask, translation.emulator)
    except Invalid as refusal:
        [field] = refusal.errors
        return replace(parse_literally({**flavor, **own}, extra_specs), refusal=(field, refusal.message))
    return replace(specs.parse(translation.amounts, translation.rest), profile=profile)


def parse_literally(amounts: Mapping[str, int], extra_specs: Mapping[str, str]) -> Specs:
    """No `hw:` spec counts. An amount of PCPU still means dedicated cores."""
    parsed = specs.parse(amounts, extra_specs)
    return replace(parsed, profile=profiles.read(parsed.query.totals(), {}))


class _Translation:
    def __init__(self, flavor: Mapping[str, int], own: Mapping[str, int], extra_specs: Mapping[str, str]) -> None:
        self.rest = dict(extra_specs)
        """The specs that are left, and those that the translated ones stand for."""
        self._set_by_specs = specs.parse({}, extra_specs).query.totals()
        replaced = {_REPLACES.get(specs.sized_class(key) or "") for key in extra_specs}
        self.amounts = Counter({name: amount for name, amount in flavor.items() if name not in replaced} | dict(own))
        self.mask: list[int] = []
        self.emulator = ""
        self._cpu_policy()
        self._devices()
        for (key, value), (trait, wish) in _TRAITS.items():
            if self.rest.get(key) == value:
                self._want_trait(key, trait, wish)
                del self.rest[key]

    def _cpu_policy(self) -> None:
        policy = self.rest.get(_CPU_POLICY, "shared")
        self._choose(_CPU_POLICY, dict.fromkeys(("shared", "dedicated", "mixed"), ""))
        if policy == "shared":
            return
        if "VCPU" in self._set_by_specs or (policy == "mixed" and "PCPU" in self._set_by_specs):
            raise _refusal(_CPU_POLICY, "Use either this or resources:VCPU and resources:PCPU, not both.")
        if not (cpus := self.amounts["VCPU"]):
            return
        pinned = cpus if policy == "dedicated" else self._pinned_by_mask(cpus)
        self.amounts["VCPU"] -= pinned
        self.amounts["PCPU"] += pinned
        if _EMULATOR_POLICY in self.rest:
            self.emulator = self._choose(_EMULATOR_POLICY, {"share": "share", "isolate": "isolate"})
            self.amounts["PCPU"] += self.emulator == "isolate"
        if self.rest.get("hw:cpu_thread_policy") == "prefer":
            del self.rest["hw:cpu_thread_policy"]

    def _pinned_by_mask(self, cpus: int) -> int:
        realtime = "hw:cpu_dedicated_mask" not in self.rest and self.rest.get("hw:cpu_realtime", "").lower() in _YES
        key = "hw:cpu_realtime_mask" if realtime else "hw:cpu_dedicated_mask"
        if cpus > cpu_lists.MAX_CPUS:
            raise _refusal(_CPU_POLICY, f"A mixed guest may have at most {cpu_lists.MAX_CPUS:,} CPUs.")
        try:
            self.mask = sorted(cpu_lists.parse(self.rest.pop(key, ""), cpus))
        except ValueError as error:
            raise _refusal(key, str(error)) from None
        if not 0 < (pinned := len(self.mask)) < cpus:
            raise _refusal(key, "With the mixed policy, this must name some of the CPUs but not all, as in 0-3,^2.")
        return pinned

    def _devices(self) -> None:
        if any(key.startswith(f"resources{ALIAS_SUFFIX}") for key in self.rest):
            self.rest.pop(PCI_ALIAS, None)
        if "hw:tpm_version" in self.rest:
            self._want_trait("hw:tpm_version", self._choose("hw:tpm_version", _TPM_VERSIONS))
            self._want_trait("hw:tpm_version", self._choose("hw:tpm_model", _TPM_MODELS))
        if self.rest.get("hw:mem_encryption", "").lower() in _YES:
            del self.rest["hw:mem_encryption"]
            self._want_trait("hw:mem_encryption", self._choose("hw:mem_encryption_model", _ENCRYPTION_MODELS))
            self.amounts["MEM_ENCRYPTION_CONTEXT"] = 1
        for label in filter(None, map(str.strip, self.rest.pop("hw:pmem", "").split(","))):
            self.amounts["CUSTOM_" + re.sub("[^0-9A-Za-z]+", "_", f"PMEM_NAMESPACE_{label}").upper()] += 1

    def _choose(self, key: str, choices: Mapping[str, str]) -> str:
        """The first choice is the default."""
        value = self.rest.pop(key, next(iter(choices)))
        if value not in choices:
            raise _refusal(key, f"Must be one of {', '.join(choices)}, not '{value}'.")
        return choices[value]

    def _want_trait(self, key: str, trait: str, wish: str = "required") -> None:
        if self.rest.setdefault(f"trait:{trait}", wish) != wish:
            raise _refusal(key, f"It means trait:{trait}={wish}, and the specs say the opposite.")
