"""Everything is set through MOORAGE_* environment variables; docs/settings.md lists them."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import lazy

from portal import data_folder
from portal.operations import options

PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel carries templates and static files inside the package; a checkout has them at its top.
ASSETS_DIR = PACKAGE_DIR / "bundled" if (PACKAGE_DIR / "bundled").is_dir() else PACKAGE_DIR.parent
DATA_DIR = data_folder.path()
DATABASE_URL = options.text("DATABASE_URL")
_database = options.database("DATABASE_URL")
REDIS_URL = options.redis_url("REDIS_URL")
PUBLIC_URL = options.url("PUBLIC_URL", "https", "http").rstrip("/")
BOOTSTRAP_TOKEN = options.text("BOOTSTRAP_TOKEN")
try:
    SECRET_KEY = options.text("SECRET_KEY") or data_folder.secret_key()
    SQLITE_FILE = None if DATABASE_URL else data_folder.private_file("moorage.sqlite3")
except OSError as error:
    raise ImproperlyConfigured(f"Cannot use the data folder {DATA_DIR}: {error.strerror}.") from None

SCHEDULER_BATCH_SIZE = 250
LOCK_TIMEOUT_SECONDS = options.whole_number("LOCK_TIMEOUT_SECONDS", 20, most=3600)
HOST_DOWN_SECONDS = options.whole_number("HOST_DOWN_SECONDS", 60)
DEPLOY_TIMEOUT_SECONDS = options.whole_number("DEPLOY_TIMEOUT_SECONDS", 300)
LEASE_WARNING_SECONDS = options.whole_number("LEASE_WARNING_SECONDS", 900)
HOLD_AFTER_SECONDS = options.seconds_or_never("HOLD_AFTER_SECONDS", 43200)
PREEMPTION_GRACE_SECONDS = options.seconds("PREEMPTION_GRACE_SECONDS", 120)
FENCE_GRACE_SECONDS = options.whole_number("FENCE_GRACE_SECONDS", 60, most=86400)
FENCE_TIMEOUT_SECONDS = options.whole_number("FENCE_TIMEOUT_SECONDS", 60, most=3600)
FENCE_AT_MOST = options.whole_number("FENCE_AT_MOST", 2)
# The file is made when it is first needed, so an installation that stores no secret needs none.
ENCRYPTION_KEY = options.text("ENCRYPTION_KEY") or lazy(data_folder.secret_key, str)("encryption_key")
OVERDUE_SECONDS = options.whole_number("OVERDUE_SECONDS", 300)
HTTP_THREADS = options.whole_number("HTTP_THREADS", 10, most=1000)
TRUSTED_PROXIES = options.items("TRUSTED_PROXIES", "127.0.0.1,::1")
TENANT_CALLS_PER_MINUTE = options.whole_number("TENANT_CALLS_PER_MINUTE", 6000)
HIDDEN_FACTS = options.items("HIDDEN_FACTS")
ALLOWED_REGISTRIES = options.items("ALLOWED_REGISTRIES")
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 2**20
# A host's form has four boxes for each of up to 256 resource classes, and two for each fact.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2000
RETENTION_DAYS = {
    "events": options.whole_number("KEEP_EVENTS_DAYS", 30, most=36500),
    "requests": options.whole_number("KEEP_DELETED_REQUESTS_DAYS", 90, most=36500),
    "audit": options.whole_number("KEEP_AUDIT_DAYS", 365, most=36500),
}
DEFAULT_QUOTA = options.limits("DEFAULT_QUOTA")

_email = options.email("EMAIL_URL")
vars().update(_email)
SENDS_EMAIL = bool(_email)
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = options.text("EMAIL_FROM", f"Moorage <moorage@{urlsplit(PUBLIC_URL).hostname or 'localhost'}>")
PASSWORD_RESET_TIMEOUT = 3600
NOTICE_GATHER_SECONDS = options.seconds("NOTICE_GATHER_SECONDS", 20)
WEBHOOK_ALLOWED_NETWORKS = options.networks("WEBHOOK_ALLOWED_NETWORKS")

KEYSTONE_URL = options.url("KEYSTONE_URL", "https", "http").rstrip("/").removesuffix("/v3")
KEYSTONE_ROLES = options.items("KEYSTONE_ROLES", "admin,service")
KEYSTONE_CACHE_SECONDS = options.whole_number("KEYSTONE_CACHE_SECONDS", 60)
OIDC_ISSUER = options.url("OIDC_ISSUER", "https", "http")
OIDC_CLIENT_ID = options.text("OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = options.text("OIDC_CLIENT_SECRET")
OIDC_SCOPES = options.text("OIDC_SCOPES", "openid profile email")
OIDC_NAME_CLAIM = options.text("OIDC_NAME_CLAIM", "preferred_username")
OIDC_GROUPS_CLAIM = options.text("OIDC_GROUPS_CLAIM", "groups")
OIDC_GROUPS = options.grants("OIDC_GROUPS")
if OIDC_ISSUER and not (OIDC_CLIENT_ID and OIDC_GROUPS):
    raise ImproperlyConfigured("MOORAGE_OIDC_ISSUER needs MOORAGE_OIDC_CLIENT_ID and MOORAGE_OIDC_GROUPS as well.")

# Threads are fixed in number and each keeps its connection, so no pool is needed.
_database["CONN_MAX_AGE"] = None
if "sqlite" in _database["ENGINE"]:
    _database["ENGINE"], _database["NAME"] = "scheduler.db.sqlite", SQLITE_FILE or _database["NAME"]
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": LOCK_TIMEOUT_SECONDS,
        # With checkpoints further apart, an index page that many commits change is copied back less often.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864; "
        "PRAGMA wal_autocheckpoint=8000",
    }
else:
    _database["ENGINE"], _database["CONN_HEALTH_CHECKS"] = "scheduler.db.postgresql", True
    _database["DISABLE_SERVER_SIDE_CURSORS"] = True
    # A process that freezes with the lock is cut off before those who wait for it give up.
    _stall_ms = LOCK_TIMEOUT_SECONDS * 750
    _database["SESSION_SETTINGS"] = {
        "jit": "off",
        "lock_timeout": f"{LOCK_TIMEOUT_SECONDS}s",
        "idle_in_transaction_session_timeout": _stall_ms,
        "tcp_user_timeout": _stall_ms,
    }
    # Without these, a database machine that vanishes would hold a thread for hours.
    _network = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15000}
    _database["OPTIONS"] = _network | _database.get("OPTIONS", {})
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    # First, so that its commands take the place of Django's.
    "portal",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "scheduler",
    "portal.accounts",
    "portal.notices",
    "portal.operations",
    "portal.pages",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
    "portal.http.outages.OutagePage",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "portal.accounts.oidc.offered",
                "portal.pages.accounts.resets.offered",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
WHITENOISE_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "/login/"
LOGIN_REDIRECT_URL = "/"
AXES_USERNAME_FORM_FIELD = "username"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_CALLABLE = "portal.pages.accounts.login.locked_out"
# A failed attempt is stored with the form that was sent.
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "current", "new", "again", "password"]
AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False

_public = urlsplit(PUBLIC_URL)
_public_host = f"[{_public.hostname}]" if ":" in (_public.hostname or "") else _public.hostname
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [_public_host, *options.items("ALLOWED_HOSTS")])]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if PUBLIC_URL else []
if _public.scheme == "https":
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _public.netloc
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz)$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "style-src": ["'self'", "'unsafe-inline'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["portal.api.kit.access.BearerToken", "portal.api.kit.access.Session"],
    "DEFAULT_PERMISSION_CLASSES": ["portal.api.kit.access.KnownCaller"],
    "DEFAULT_THROTTLE_CLASSES": ["portal.api.kit.access.TenantRate"],
    "DEFAULT_PARSER_CLASSES": ["portal.api.kit.wire.JsonParser", "portal.api.kit.wire.MergePatchParser"],
    "DEFAULT_RENDERER_CLASSES": ["portal.api.kit.wire.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "portal.api.kit.wire.AlwaysJson",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "portal.api.kit.openapi.Operations",
    "EXCEPTION_HANDLER": "portal.api.kit.problems.handle",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Moorage REST API",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "DESCRIPTION": (
        "Send `Authorization: Bearer TOKEN`. A reference is an id, or else a name. Errors are RFC 9457 problem "
        "documents with a stable `code`, and `errors` by field. For tenants, fields that name hosts are null."
    ),
    "POSTPROCESSING_HOOKS": ["portal.api.kit.openapi.add_components"],
    "ENABLE_DJANGO_DEPLOY_CHECK": False,
}

REDIS_TIMEOUTS: dict[str, Any] = {"socket_timeout": 15, "socket_connect_timeout": 2}
if REDIS_URL:
    _layer = {"hosts": [{"address": REDIS_URL, **REDIS_TIMEOUTS}]}
    CHANNEL_LAYERS = {"consoles": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": _layer}}
else:
    CHANNEL_LAYERS = {"consoles": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS = {**REDIS_TIMEOUTS, "max_retries": 0} if REDIS_URL else {"polling_interval": 0.01}
# Celery would open a new database connection for every task.
CELERY_DB_REUSE_MAX = 100_000
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_RESULT_EXPIRES = None
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULER = "portal.beat:Sender"
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
_TASK_SECONDS = {"schedule_pending": 1, "keep_time": 1, "advance_plans": 1, "sample_shares": 20, "prune": 600}
_TASK_SECONDS["watch_load"] = 30
_TASK_SECONDS["check_coverage"] = 1
_TASK_SECONDS["recover"] = 1
CELERY_BEAT_SCHEDULE = {
    task: {"task": f"scheduler.tasks.{task}", "schedule": seconds, "options": {"expires": 5 * seconds}}
    for task, seconds in _TASK_SECONDS.items()
}
for _task in ("prune_logins", "prune_notices"):
    CELERY_BEAT_SCHEDULE[_task] = {"task": f"portal.operations.tasks.{_task}", "schedule": 3600}

_log_level = options.choice("LOG_LEVEL", "warning", "debug", "info", "warning", "error").upper()
_log_format = options.choice("LOG_FORMAT", "text" if sys.stderr.isatty() else "json", "text", "json")
_secrets = [SECRET_KEY, BOOTSTRAP_TOKEN, OIDC_CLIENT_SECRET, str(_database.get("PASSWORD") or "")]
_secrets += [options.text("ENCRYPTION_KEY"), _email.get("EMAIL_HOST_PASSWORD", "")]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "ours": {"()": "portal.operations.logs.Formatter", "as_json": _log_format == "json", "secrets": _secrets}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ours"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Libraries stay at WARNING: below it, some write out headers and tokens.
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "portal": {"level": _log_level},
        "scheduler": {"level": _log_level},
    },
}
