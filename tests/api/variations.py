"""Takes a call that works, and gives each field that the schema knows other values: likely, extreme and wrong ones."""

from datetime import UTC, datetime, timedelta

from tests.clients import PUBLIC_KEY

TEXTS = [
    *("", " ", "new", "ünï", "a\x00b", "a\nb", "\ud800", "\U0001f6a2", "%s {0} \\", "a/b", "..", "bulk", "x" * 255),
    *("x" * 256, "x" * 70_000, "0", "-1", "1.5", "1e999", "nan", "²", "9" * 30, "true", "null", "a, b", ","),
    *("00000000-0000-0000-0000-000000000000", "required", "forbidden", ">= 2", "<or>", "http://[", "east", "rack"),
]
NUMBERS = [-1, 0, 1, 1, 2, 2, 3, 64, 2**15, 2**31 - 1, 2**31, 2**53, 2**63 - 1, 2**63, 10**30]
FRACTIONS = [0.0, 1e-300, 0.1, 1.5, 16, 1e38, 1e308]
TIMES = [
    *("0001-01-01T00:00:00+14:00", "0001-01-02T00:00:00Z", "1969-12-31T23:59:59Z", "9999-12-31T23:59:59-14:00"),
    *("9999-12-30T00:00:00Z", "2262-04-12T00:00:00Z", "2099-01-01T00:00:00", "2099-01-01", "2099-02-30T00:00:00Z"),
]
JUNK = [None, True, -1, 1.5, "", "text", [], [None], [[]], {}, {"": None}, {"a": {"b": {}}}]
CLASSES = ["VCPU", "VCPU", "MEMORY_MB", "DISK_GB", "PGPU", "CUSTOM_GOLD", "CUSTOM_NEW", "vcpu"]
KEYS = [
    *("availability_zone", "cpu_allocation_ratio", "max_instances_per_host", "filter_tenant_id", "instance_type"),
    *("placement_policy", "ram_weight_multiplier", "rack", "trait:CUSTOM_X", "trait:", "capabilities:serial"),
    *("resources:VCPU", "resources1:VCPU", "resources:", "group_policy", "hw:cpu_policy", "Rack"),
]
KEYS_BY_FIELD = {
    "resources": CLASSES,
    "inventory": CLASSES,
    "quota": [*CLASSES, "requests", "leases", "leased_hosts", "lease_hours"],
    "projects": ["zzshop", "zzother"],
}
LIKELY_BY_FIELD = {
    "zone": ["east", "default"],
    "key": ["host", "rack", "availability_zone"],
    "traits": ["CUSTOM_X", "COMPUTE_STATUS_DISABLED", "MISC_SHARES_VIA_AGGREGATE"],
    "public_key": [PUBLIC_KEY, PUBLIC_KEY[:-30]],
    "ssh_keys": [PUBLIC_KEY],
}
# Fields that refer to a noun under another name.
NOUN_OF = {"candidate_hosts": "host", "add": "host", "remove": "host", "remove_hosts": "host", "like": "host"}
NOUN_OF |= {"source": "host", "destination": "host", "owner": "user"}
KINDS_OF = {"host": ["host", "managed_host", "machine"], "request": ["request", "waiting", "moving", "failed"]}


class Variations:
    def __init__(self, document, operation, world, chance):
        self.named, self.world, self.chance = document["components"]["schemas"], world, chance
        self.query = {each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"}
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        choices = self._resolved(body).get("oneOf") or self._resolved(body).get("anyOf") or [body]
        self.body = {
            name: field for each in choices for name, field in self._resolved(each).get("properties", {}).items()
        }

    def of(self, working, calls_per_field):
        """Yields a query and a body. Each field has its turns, and half of the time another changes with it."""
        fields = [*((self.query, name) for name in self.query), *((self.body, name) for name in self.body)]
        for turn in fields * calls_per_field:
            query, body = {}, working
            for place, name in [turn, *self.chance.sample(fields, self.chance.randint(0, 1))]:
                if place is self.query:
                    value = self.value(place[name], name)
                    query[name] = str(value).lower() if isinstance(value, bool) else value
                else:
                    body = (body or {}) | {name: self.value(place[name], name, (working or {}).get(name))}
            yield query, body

    def _resolved(self, schema):
        return self.named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def value(self, schema, name, working=None):
        chance, schema = self.chance, self._resolved(schema)
        if chance.random() < 0.06:
            return chance.choice(JUNK)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            weights = [1 if each.get("type") == "null" else 8 for each in choices]
            return self.value(chance.choices(choices, weights)[0], name, working)
        if "enum" in schema:
            return chance.choice(schema["enum"])
        match schema.get("type"):
            case "null":
                return None
            case "boolean":
                return chance.random() < 0.5
            case "integer" | "number":
                bounds = [
                    int(schema[key]) + step for key in ("minimum", "maximum") if key in schema for step in (-1, 0, 1)
                ]
                return chance.choice([*NUMBERS, *bounds, *FRACTIONS * (schema["type"] == "number")])
            case "array":
                first = working[0] if working and isinstance(working, list) else None
                items = [
                    self.value(schema.get("items", {}), name, first) for _ in range(chance.choice([0, 1, 1, 1, 2]))
                ]
                return items * chance.choice([1, 1, 2])
            case "object":
                return self._object(schema, name, working if isinstance(working, dict) else {})
        return self._text(schema, name)

    def _object(self, schema, name, working):
        chance = self.chance
        if fields := schema.get("properties"):
            changed = [*(key for key in schema.get("required", ()) if key not in working), chance.choice(list(fields))]
            return working | {key: self.value(fields[key], key, working.get(key)) for key in changed}
        values = schema.get("additionalProperties")
        keys = chance.choices(
            KEYS_BY_FIELD.get(name, KEYS) if chance.random() < 0.85 else TEXTS, k=chance.randint(0, 2)
        )
        return working | {key: self.value(values if isinstance(values, dict) else {}, key) for key in keys}

    def _text(self, schema, name):
        chance, noun = self.chance, NOUN_OF.get(name, name.removesuffix("_id").removesuffix("s"))
        if schema.get("format") == "date-time":
            soon = datetime.now(UTC) + timedelta(hours=chance.choice([-1, 0, 1, 23, 25, 24 * 3660]))
            return soon.isoformat() if chance.random() < 0.5 else chance.choice(TIMES)
        ids = [self.world.ids[kind] for kind in KINDS_OF.get(noun, [noun]) if kind in self.world.ids]
        likely = [*LIKELY_BY_FIELD.get(name, ()), *ids, *(self.world.names[id] for id in ids)]
        if likely and chance.random() < 0.6:
            return chance.choice(likely)
        return chance.choice(list(self.world.names.values()) if chance.random() < 0.15 else TEXTS)
