from django.urls import include, path, re_path

from portal.accounts import oidc
from portal.http import health
from portal.openstack.services import SERVICES
from portal.operations import metrics
from portal.placement import front as placement

urlpatterns = [
    path("healthz", health.alive, name="healthz"),
    path("readyz", health.ready, name="readyz"),
    re_path(r"^placement(?:/(?P<path>[\s\S]*))?$", placement.serve, name="placement"),
    *(re_path(rf"^{each.name}(?:/(?P<path>[\s\S]*))?$", each.view(), name="openstack") for each in SERVICES),
    path("metrics", metrics.Metrics.as_view(), name="metrics"),
    path("oidc/login/", oidc.begin, name="sign-on"),
    path("oidc/callback/", oidc.finish, name="sign-on-callback"),
    path("api/v1/", include("portal.api.urls")),
    path("", include("portal.pages.urls")),
]
