"""What is served where. The table of versions says since when."""

from collections.abc import Callable

from django.http import HttpResponse

from portal.placement import allocations, candidates, inventories, names, providers

ROUTES: dict[str, dict[str, Callable[..., HttpResponse]]] = {
    "resource_providers": {"GET": providers.index, "POST": providers.create},
    "resource_providers/{provider}": {"GET": providers.read, "PUT": providers.update, "DELETE": providers.delete},
    "resource_providers/{provider}/inventories": {
        "GET": inventories.index,
        "POST": inventories.create,
        "PUT": inventories.replace_all,
        "DELETE": inventories.delete_all,
    },
    "resource_providers/{provider}/inventories/{name}": {
        "GET": inventories.read,
        "PUT": inventories.update,
        "DELETE": inventories.delete,
    },
    "resource_providers/{provider}/traits": {
        "GET": providers.read_traits,
        "PUT": providers.replace_traits,
        "DELETE": providers.delete_traits,
    },
    "resource_providers/{provider}/aggregates": {"GET": providers.read_aggregates, "PUT": providers.replace_aggregates},
    "resource_providers/{provider}/usages": {"GET": providers.read_usages},
    "resource_providers/{provider}/allocations": {"GET": allocations.read_on_provider},
    "traits": {"GET": names.list_traits},
    "traits/{name}": {"GET": names.check_trait, "PUT": names.put_trait, "DELETE": names.delete_trait},
    "resource_classes": {"GET": names.list_classes, "POST": names.create_class},
    "resource_classes/{name}": {"GET": names.read_class, "PUT": names.put_class, "DELETE": names.delete_class},
    "allocation_candidates": {"GET": candidates.index},
    "allocations": {"POST": allocations.replace_many},
    "allocations/{consumer}": {"GET": allocations.read, "PUT": allocations.replace, "DELETE": allocations.delete},
    "reshaper": {"POST": allocations.reshape},
    "usages": {"GET": allocations.read_usages},
}
