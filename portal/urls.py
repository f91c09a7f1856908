from django.urls import include, path, re_path

from portal import health
from portal.placement import front as placement

urlpatterns = [
    path("healthz", health.alive, name="healthz"),
    path("readyz", health.ready, name="readyz"),
    re_path(r"^placement(?:/(?P<path>[\s\S]*))?$", placement.serve, name="placement"),
    path("api/v1/", include("portal.api.urls")),
    path("", include("portal.pages.urls")),
]
