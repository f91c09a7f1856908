import secrets

from django.conf import settings
from django.core.management import CommandError

from portal.accounts import tokens, users
from portal.accounts.models import User
from scheduler.actions.accounting import ledger, projects
from scheduler.actors import COMMAND_LINE
from scheduler.models import Project

NAME = "admin"
MIN_TOKEN_LENGTH = 32


def ensure() -> str | None:
    """On the first start, make the admin and their project, and return the generated password."""
    if User.objects.exists():
        return None
    secret = settings.BOOTSTRAP_TOKEN
    if secret and (len(secret) < MIN_TOKEN_LENGTH or not all("!" <= character <= "~" for character in secret)):
        raise CommandError(f"MOORAGE_BOOTSTRAP_TOKEN needs {MIN_TOKEN_LENGTH} or more ASCII characters, and no space.")
    password = secrets.token_urlsafe(12)
    admin = users.NewUser(name=NAME, role="admin", password=password, projects={NAME: "member"})
    with ledger.write(COMMAND_LINE) as tx:
        if User.objects.exists():
            return None
        if not Project.objects.filter(name=NAME).exists():
            projects.create(tx, projects.NewProject(name=NAME, quota=None))
        users.create(tx, admin)
        if secret:
            tokens.create(tx, tokens.NewToken(name="bootstrap", user=NAME), secret)
    return password
