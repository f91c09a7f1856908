import pytest
from django.test import Client
from joserfc.jwk import RSAKey

from portal.accounts import oidc
from portal.accounts.models import User
from tests.accounts import openid_provider
from tests.parts import free_port


@pytest.fixture(scope="module")
def provider():
    with openid_provider.running() as server:
        yield server


@pytest.fixture(autouse=True)
def configured(settings, provider, admin):
    settings.OIDC_ISSUER = provider.url
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = openid_provider.CLIENT_ID, openid_provider.CLIENT_SECRET
    settings.OIDC_GROUPS = {
        "cloud-admins": ["admin"],
        "cn=audit,dc=example": ["operator", "reader:shop", "reader:lab"],
        "shop-team": ["member:shop", "member:absent"],
    }
    for name in ("shop", "lab"):
        admin.post("projects/", {"name": name})


@pytest.fixture
def log_in(provider):
    def run(subject, userinfo=None, key=None, **claims):
        browser = Client()
        sent_to = browser.get("/oidc/login/?next=/requests/")["Location"]
        return browser, browser.get(provider.approve(sent_to, {"sub": subject, **claims}, userinfo, key))

    return run


def access(admin, name):
    user = admin.get(f"users/{name}/")
    return user["role"], user["projects"]


def test_role_and_projects_follow_the_groups_at_each_login(admin, log_in):
    assert b"/oidc/login/?next=%2Fhosts%2F" in Client().get("/login/?next=/hosts/").content
    browser, reply = log_in("s1", preferred_username="ann", groups=["shop-team", "cn=audit,dc=example", "other"])
    assert (reply["Location"], browser.get("/api/v1/hosts/").status_code) == ("/requests/", 200)
    assert access(admin, "ann") == ("operator", {"shop": "member", "lab": "reader"})
    assert browser.session.get_expiry_age() <= oidc.SESSION_LIFE.total_seconds()

    log_in("s1", preferred_username="renamed", groups="shop-team")
    assert access(admin, "ann") == ("tenant", {"shop": "member"})
    assert browser.get("/api/v1/hosts/").status_code == 403

    assert log_in("s1", groups=[])[1].status_code == 403
    assert access(admin, "ann") == ("tenant", {})


@pytest.mark.parametrize(
    ("claims", "cause"),
    [({}, "sent no"), ({"_claim_names": {"groups": "src1"}}, "too many groups"), ({"hasgroups": True}, "too many")],
)
def test_a_login_without_the_groups_claim_is_refused_and_takes_nothing_away(admin, log_in, caplog, claims, cause):
    log_in("s1", groups=["cloud-admins", "shop-team"])
    browser, reply = log_in("s1", **claims)
    assert (reply.status_code, cause in reply.text, cause in caplog.text) == (403, True, True)
    assert browser.get("/api/v1/hosts/").status_code == 401
    assert access(admin, "s1") == ("admin", {"shop": "member"})


def test_groups_can_be_nested_in_a_claim(admin, settings, log_in):
    settings.OIDC_GROUPS_CLAIM = "realm_access.roles"
    log_in("s2", email="bo@example.org", realm_access={"roles": ["cloud-admins"]})
    assert access(admin, "bo@example.org") == ("admin", {})


@pytest.mark.parametrize(
    ("claims", "status", "cause"),
    [
        ({"groups": ["other"]}, 403, "None of your groups"),
        ({"groups": ["shop-team"], "preferred_username": "admin"}, 409, "Another Moorage user"),
        ({"groups": ["shop-team"], "preferred_username": "two\nlines"}, 400, "one line"),
        ({"userinfo": {"sub": "another", "groups": ["cloud-admins"]}}, 400, "could not be verified"),
    ],
)
def test_a_refused_login_says_why_and_makes_no_user(log_in, claims, status, cause):
    browser, reply = log_in("s3", **claims)
    assert (reply.status_code, cause in reply.text) == (status, True)
    assert (browser.get("/api/v1/requests/").status_code, User.objects.count()) == (401, 1)


def test_a_disabled_user_stays_out(admin, log_in):
    log_in("s4", groups=["shop-team"])
    admin.patch("users/s4/", {"active": False})
    assert "disabled" in log_in("s4", groups=["shop-team"])[1].text


def test_groups_that_the_id_token_lacks_are_asked_for(admin, log_in):
    log_in("s5", userinfo={"groups": ["shop-team"], "preferred_username": "cy"})
    assert access(admin, "cy") == ("tenant", {"shop": "member"})


def test_an_answer_works_once_in_the_browser_that_asked_and_leads_to_no_other_site(provider):
    browser, other = Client(), Client()
    sent_to = browser.get("/oidc/login/?next=//elsewhere.example/")["Location"]
    callback = provider.approve(sent_to, {"sub": "s6", "groups": ["shop-team"]})
    assert other.get(callback).status_code == other.get("/oidc/callback/").status_code == 400
    assert other.get("/oidc/callback/?error=access_denied").status_code == 403
    assert browser.get(callback)["Location"] == "/"
    assert browser.get(callback).status_code == 400


@pytest.mark.parametrize(
    "wrong", [{"key": RSAKey.generate_key()}, {"nonce": "old"}, {"exp": 1}, {"aud": "other"}, {"iss": "other"}], ids=min
)
def test_an_id_token_that_does_not_verify_is_refused(log_in, wrong):
    reply = log_in("s7", groups=["cloud-admins"], **wrong)[1]
    assert (reply.status_code, "could not be verified" in reply.text, User.objects.count()) == (400, True, 1)


def test_an_issuer_that_the_provider_spells_otherwise_is_named_in_the_log(settings, provider, caplog):
    settings.OIDC_ISSUER = provider.url.replace("127.0.0.1", "localhost")
    assert Client().get("/oidc/login/").status_code == 503
    assert provider.url in caplog.text


def test_a_provider_that_is_away_gives_503_and_none_gives_404(settings):
    settings.OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert Client().get("/oidc/login/").status_code == 503
    settings.OIDC_ISSUER = ""
    assert Client().get("/oidc/login/").status_code == 404
    assert b"single sign-on" not in Client().get("/login/").content
