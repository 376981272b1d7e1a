"""Signing in by OpenID Connect, in Chromium, against node's oidc-provider."""

import json

import pytest
from console_tools import public_cluster, window
from edge_tools import configure, fetch
from harness import ROOT, free_port
from selenium.webdriver import Keys
from web_tools import Certificate, server

PROVIDER = Certificate("provider", "localhost")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port, pem = free_port(), PROVIDER.save(tmp_path_factory.mktemp("provider") / "all.pem")
    with public_cluster() as own, server(
            ["node", ROOT / "tests/e2e/node/oidc-provider.mjs", port, pem, f"{own.console}callback"], port):
        assert not fetch(own, f"{own.url}/sign-in").json().get("authorizationEndpoint")
        for name, content in ("provider.crt", PROVIDER.chain), ("client.secret", b"\xef\xbb\xbfa secret: & more\r\n"):
            (own.dir / "config" / name).write_bytes(content)
            (own.dir / "config" / name).chmod(0o644)
        configure(own, "scheduler", oidc_issuer=f"https://localhost:{port}", oidc_client_id="bothy",
                  oidc_ca_file=own.dir / "config/provider.crt",
                  oidc_client_secret_file=own.dir / "config/client.secret")
        own.down()
        yield own.up()


@pytest.fixture(scope="module")
def page(cluster):
    with window(cluster, PROVIDER.pin) as opened:
        yield opened


def sign_in(page, address, path=""):
    page.browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    page.open(path).click("Sign in with your team's account")
    page.find("[name=login]").send_keys(address, Keys.TAB, "password", Keys.ENTER)
    page.click("Continue")


def test_a_person_gets_their_role_in_each_of_their_tenants(cluster, page):
    for tenant, role in ("one", "developer"), ("two", "finance"):
        cluster.client().tenants.create(tenant)
        cluster.client().for_tenant(tenant).principals.create("ann@team.test", role, kind="person")
    sign_in(page, "Ann@team.test", "tasks?state=review")
    page.sees("No tasks")
    assert page.browser.current_url == f"{cluster.console}tasks?state=review"
    page.choose("Signed in as", "two")
    page.click("Invoices")
    page.sees("No invoices yet")
    secrets = [each["secret"] for each in json.loads(page.js("return localStorage['bothy.sessions.1']"))]
    assert all(cluster.client(token=secret).tokens.identify().expire_time for secret in secrets) and len(secrets) == 2
    page.click("Sign out")
    page.sees("Sign in with your team's account")
    page.inspect("sign-in-team")
    assert {cluster.refusal("TokenService/Identify", {}, secret).code for secret in secrets} == {"unauthenticated"}


@pytest.mark.parametrize("address, kind, refusal", [("unverified@team.test", "person", "no verified e-mail address"),
                                                    ("robot@team.test", "agent", "is in no team here")])
def test_others_are_told_why_not(cluster, page, address, kind, refusal):
    cluster.client().principals.create(address, "admin", kind=kind)
    sign_in(page, address)
    page.sees(refusal)


def test_a_code_that_this_tab_did_not_ask_for_signs_nobody_in(cluster, page):
    page.open("callback?code=planted&state=planted").sees("did not begin in this tab")
    forged = json.dumps({"code": "made-up", "codeVerifier": "v" * 43, "nonce": "n"})
    answer = fetch(cluster, f"{cluster.url}/sign-in", "--json", forged)
    assert answer.status == 401 and "invalid_grant" in answer.json()["message"]
