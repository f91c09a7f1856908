from django.db import models

from scheduler.engine.hardware import parts
from scheduler.models.base import Named


class Project(Named):
    quota = models.JSONField(default=dict)
    use = models.JSONField(default=dict)
    """Running totals, changed in the same transaction as what they count. `queries.accounting.quotas` explains them."""
    used = models.JSONField(default=dict)
    """What counts against the quota, worked out from `use`."""
    used_when_lowered = models.JSONField(default=dict)
    """Lets the audit tell a quota that fell below use from use that rose above the quota."""
    confined = models.BooleanField(default=False)
    approval_above = models.JSONField(default=dict)
    max_lifetime = models.IntegerField(null=True)

    share = models.FloatField(default=1)
    max_priority = models.IntegerField(default=0)
    queue_over_quota = models.BooleanField(default=False)
    recent_use = models.JSONField(default=dict)
    """Amount times seconds by class, decayed up to `recent_use_at`."""
    recent_use_at = models.DateTimeField(null=True)
    overdue_served = models.JSONField(default=dict)
    """Priority → the moment at which an overdue request of that priority was last placed."""


class Flavor(Named):
    resources = models.JSONField(default=dict)
    extra_specs = models.JSONField(default=dict)
    description = models.TextField(default="")
    public = models.BooleanField(default=True)
    projects = models.ManyToManyField(Project, related_name="private_flavors")
    """Those that may use it, unless it is public."""
    compute_id = models.CharField(max_length=255, null=True, unique=True)
    """Its id in the compute API, if that is not its own."""
    compute_labels = models.JSONField(default=dict)
    """What only the compute API shows, such as how much of DISK_GB was given as swap."""


class Image(Named):
    url = models.CharField(max_length=2048, default="")
    sha256 = models.CharField(max_length=64, default="")
    properties = models.JSONField(default=dict)


class PciAlias(Named):
    vendor_id = models.CharField(max_length=4, default="")
    product_id = models.CharField(max_length=4, default="")
    device_type = models.CharField(max_length=16, default="")
    resource_class = models.CharField(max_length=255, default="")
    traits = models.JSONField(default=list)
    numa_policy = models.CharField(max_length=16, default="legacy")

    @property
    def claimed_class(self) -> str:
        return self.resource_class or parts.pci_name(self.vendor_id, self.product_id)

    @property
    def required_traits(self) -> list[str]:
        model = parts.pci_name(self.vendor_id, self.product_id) if self.vendor_id and self.resource_class else None
        function = {"type-PF": parts.PHYSICAL_FUNCTION, "type-VF": parts.VIRTUAL_FUNCTION}.get(self.device_type)
        return sorted({*self.traits, *filter(None, (model, function))})


class Group(Named):
    class Policy(models.TextChoices):
        AFFINITY = "affinity"
        ANTI_AFFINITY = "anti-affinity", "Anti-affinity"
        SOFT_AFFINITY = "soft-affinity"
        SOFT_ANTI_AFFINITY = "soft-anti-affinity", "Soft anti-affinity"

    name = models.CharField(max_length=255)
    project = models.ForeignKey(Project, models.PROTECT, related_name="groups")
    policy = models.CharField(max_length=32, choices=Policy)
    scope = models.CharField(max_length=255, default="host")
    max_per_scope = models.IntegerField(default=1)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_group_name_per_project")]
