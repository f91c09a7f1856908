from django.urls import include, path, re_path

from portal import health
from portal.operations import metrics, sign_on
from portal.placement import front as placement

urlpatterns = [
    path("healthz", health.alive, name="healthz"),
    path("readyz", health.ready, name="readyz"),
    re_path(r"^placement(?:/(?P<path>[\s\S]*))?$", placement.serve, name="placement"),
    path("metrics", metrics.Metrics.as_view(), name="metrics"),
    path("oidc/login/", sign_on.begin, name="sign-on"),
    path("oidc/callback/", sign_on.finish, name="sign-on-callback"),
    path("api/v1/", include("portal.api.urls")),
    path("", include("portal.pages.urls")),
]
