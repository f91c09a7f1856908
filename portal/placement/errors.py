"""Placement's codes for our refusals."""

BAD_VALUE, MISSING_VALUE, DUPLICATE_KEY = "query_bad_value", "query_missing_value", "query_duplicate_key"
DEFAULT_CODE = "placement.undefined_code"
CODES = {
    "concurrent_update": "placement.concurrent_update",
    "inventory_in_use": "placement.inventory.inuse",
    "name_taken": "placement.duplicate_name",
    "provider_in_use": "placement.resource_provider.inuse",
    "provider_has_children": "placement.resource_provider.cannot_delete_parent",
    "provider_not_found": "placement.resource_provider.not_found",
    "search_too_large": "moorage.search_too_large",
    "owned_consumer": "moorage.owned_consumer",
    BAD_VALUE: "placement.query.bad_value",
    MISSING_VALUE: "placement.query.missing_value",
    DUPLICATE_KEY: "placement.query.duplicate_key",
}
