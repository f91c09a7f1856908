import yaml

from portal.accounts.models import Token
from portal.openstack.identity.tokens import ENDPOINTS, PROJECT_MARK, REGION

NAME = "moorage"


def clouds_yaml(root_url: str, token: Token | None, secret: str | None, user: str, projects: list[str]) -> str:
    """One cloud for each project. With no token, clients ask for the user's password."""
    clouds = {}
    for project in projects or [""]:
        auth = {"auth_url": root_url + ENDPOINTS["identity"][1]}
        if token and secret:
            credential = PROJECT_MARK.join(filter(None, [str(token.id), project]))
            auth |= {"application_credential_id": credential, "application_credential_secret": secret}
        else:
            auth |= {"username": user, "user_domain_name": "Default"}
            auth |= {"project_name": project, "project_domain_name": "Default"} if project else {}
        cloud = {"auth_type": "v3applicationcredential" if token else "password", "auth": auth, "region_name": REGION}
        clouds[f"{NAME}-{project}" if len(projects) > 1 else NAME] = cloud | {"identity_api_version": 3}
    return yaml.safe_dump({"clouds": clouds}, sort_keys=False, allow_unicode=True)
