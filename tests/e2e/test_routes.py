"""Chosen names, domains, share links, error pages and the access log."""

import json
import os
import re
import signal
from urllib.parse import urlsplit

import pytest
from bothy import Readiness, errors
from edge_tools import (APP_PORT, APP_SOURCE, bearer, configure, edge_folder, edge_log, fetch, reconfigure_edge,
                        running_curl, seen, start_app)
from harness import BOTHY, eventually, run, unique
from web_tools import Certificate, Dns, prove

BROWSER = ["-H", "Accept: text/html,*/*"]


@pytest.fixture(scope="module")
def home(cluster, client):
    with client.sandbox() as ws:
        start_app(cluster, ws.id)
        yield ws


def serve(ws, delay_s=0):
    ws.files.write_text("app.py", APP_SOURCE)
    ws.services.create("app", f"sleep {delay_s}; exec python app.py {APP_PORT}", readiness=Readiness(port=APP_PORT),
                       wait_ready=False)


def cookie_of(cluster, link):
    return ["-H", "Cookie: " + fetch(cluster, link).fields["set-cookie"][0].split(";")[0]]


# ---- Fields ----

def test_the_host_policy_is_a_switch_of_the_route(cluster, home):
    for flags, is_public in [([], False), (["--host-header", "public"], True)]:
        url = cluster.cli("expose", home.id, APP_PORT, "--public", *flags).stdout.strip()
        address = urlsplit(url).netloc
        read, change = (fetch(cluster, url, "-X", method, "-H", f"Origin: {url}") for method in ("GET", "POST"))
        assert seen(read, "host") == [address if is_public else f"localhost:{APP_PORT}"]
        assert (seen(read, "origin"), seen(change, "origin")) == ([url] * is_public, [url])
        assert seen(change, "x-forwarded-host") == [address]


def test_an_apps_redirects_cookies_and_cors_fields_pass_as_sent(cluster, home):
    fields = fetch(cluster, home.routes.create(APP_PORT, public=True).url + "/redirect").fields
    assert (fields["location"], fields["access-control-allow-origin"]) == (["http://localhost:1/x"], ["*"])
    assert fields["set-cookie"] == ["s=1; Domain=example.test; SameSite=Lax"]


# ---- Names ----

def test_a_name_survives_a_stop_a_restore_and_a_move_to_another_node(cluster, client, ws, new_workspace):
    serve(ws)
    ws.snapshots.create("before")
    name = unique("shop")
    url = cluster.cli("expose", ws.name, APP_PORT, "--name", name, "--public").stdout.strip()
    assert urlsplit(url).hostname == f"{name}.bothy.localhost"
    link = ws.shares.create(name)
    for change in (ws.stop, lambda: ws.snapshots.restore("before")):
        change()
        assert fetch(cluster, url).status == 200

    other = next(each for each in (new_workspace() for _ in range(8)) if each.info().node != ws.info().node)
    other.snapshots.import_archive(ws.snapshots.export_archive(), "moved")
    other.snapshots.restore("moved")
    assert other.routes.create(APP_PORT, name=name).url == url
    assert [route.name for route in ws.routes.list()] == []
    ws.delete()
    other.wait_for_port(APP_PORT)
    assert fetch(cluster, url, *bearer(cluster.token)).status == 200
    assert fetch(cluster, link.url, "-X", "POST").status == 401  # It was for the other workspace.
    assert [(route.workspace, route.port) for route in client.names.list() if route.name == name] == [
        (other.name, APP_PORT)]


def test_a_request_in_hand_finishes_where_it_began_when_its_name_moves(cluster, home, ws):
    old, name = home.routes.create(APP_PORT, public=True).url, unique("moving")
    url = home.routes.create(APP_PORT, name=name, public=True).url
    with running_curl(cluster, f"{url}/two-lines") as curl:
        assert curl.stdout.readline() == b"first\n"
        ws.routes.create(APP_PORT, name=name, public=True)
        assert fetch(cluster, url).refusal() == (502, "NOTHING_LISTENS")
        fetch(cluster, f"{old}/go-on")
        assert (curl.stdout.read(), curl.wait()) == (b"second\n", 0)
    assert f"{ws.name}:{APP_PORT} ({name})" in cluster.cli("events").stdout


def test_a_name_stays_its_tenants_until_released_and_for_ever_once_the_tenant_is_deleted(own_cluster, own_client):
    (first, first_key), (_, second_key) = own_cluster.new_tenant(), own_cluster.new_tenant()
    owner, rival = own_client.with_token(first_key), own_client.with_token(second_key)
    mine, theirs = owner.workspaces.create(), rival.workspaces.create()

    def assert_taken(name, by=theirs):
        with pytest.raises(errors.AlreadyExists):
            by.routes.create(80, name=name)

    url = mine.routes.create(80, name="shop", public=True).url
    mine.routes.create(80, name="spare")
    assert_taken("shop")
    assert_taken("SHOP")
    with pytest.raises(errors.RouteNotFound):
        rival.names.delete("shop", release=True)
    mine.delete()
    assert fetch(own_cluster, url, *bearer(first_key)).refusal() == (404, "ROUTE_NOT_FOUND")
    assert_taken("shop")
    own_cluster.cli("unexpose", "--name", "spare", "--release", token=first_key)
    theirs.routes.create(80, name="spare")
    assert [(route.name, route.workspace_id) for route in owner.names.list()] == [("shop", "")]

    own_cluster.cli("admin", "tenant", "rm", first, "--yes")
    own_cluster.restart("scheduler")
    assert_taken("shop")
    eventually(lambda: first not in [tenant.name for tenant in own_client.tenants.list()], "the tenant to go")
    assert_taken("shop")
    assert [route.name for route in rival.names.list()] == ["spare"]


@pytest.mark.parametrize("name", ["-a", "a-", "a_b", "a" * 64, "a b", "é", f"80-{'a' * 20}", "a..b", "*.a.test",
                                  "a.bothy.localhost", "bothy.localhost", "1.2.3.4", "a.test:1", "a\r\nb"])
def test_a_name_that_cannot_be_one_is_refused(home, name):
    with pytest.raises(errors.InvalidArgument):
        home.routes.create(APP_PORT, name=name)


def test_a_domain_is_routed_only_for_the_tenant_that_dns_names(own_cluster, own_client):
    dns, domain = Dns(), "shop.example.test"
    configure(own_cluster, "scheduler", dns_resolver=dns.address)
    own_cluster.restart("scheduler")
    certificate = Certificate("shop", domain).save(edge_folder(own_cluster, "own") / "shop.pem")
    reconfigure_edge(own_cluster, certificate_dir=certificate.parent)
    rival = own_client.with_token(own_cluster.new_tenant()[1])
    mine, theirs = own_client.workspaces.create("mine"), rival.workspaces.create()
    start_app(own_cluster, "mine")
    with dns.running():
        refusal = own_cluster.cli("expose", "mine", APP_PORT, "--domain", domain, check=False)
        proof = own_cluster.cli_json("domain-proof", domain)
        assert refusal.returncode != 0 and proof["recordValue"] in refusal.stderr
        dns.add_text(proof["recordName"], proof["recordValue"])
        with pytest.raises(errors.DomainNotProved):
            theirs.routes.create(APP_PORT, name=domain)
        url = own_cluster.cli("expose", "mine", APP_PORT, "--domain", domain.upper(), "--public").stdout.strip()
        options = ["--cacert", certificate, "--connect-to", "::127.0.0.1:"]
        assert url == f"https://{domain}:{own_cluster.port}"
        assert seen(fetch(own_cluster, url, *options), "x-forwarded-host") == [urlsplit(url).netloc]
        prove(rival, dns, domain)
        with pytest.raises(errors.AlreadyExists):  # Both are named, and the first keeps it.
            theirs.routes.create(APP_PORT, name=domain)
    assert [route.name for route in mine.routes.list()] == ["", domain]


# ---- Share links ----

def test_a_link_becomes_a_host_only_cookie_that_the_app_never_sees(cluster, home):
    url = home.routes.create(APP_PORT).url
    link = cluster.cli("share", home.id, APP_PORT, "--path", "/a?b=1", "--lifetime", "1h").stdout.strip()
    opened = fetch(cluster, link)
    assert (opened.status // 100, opened.fields["location"]) == (3, [f"{url}/a?b=1"])
    cookie, age, *attributes = opened.fields["set-cookie"][0].split("; ")
    assert attributes == ["Path=/", "Secure", "HttpOnly", "SameSite=None", "Partitioned"]
    assert cookie.startswith("__Host-") and 3500 < int(age.removeprefix("Max-Age=")) <= 3601
    visit = fetch(cluster, url, "-H", f"Cookie: a=1; {cookie}", *bearer("apps-own"))
    assert (seen(visit, "cookie"), seen(visit, "authorization")) == (["a=1"], ["Bearer apps-own"])
    assert fetch(cluster, link, "-X", "POST").json()["path"] == "/a?b=1"


def test_a_link_opens_its_route_and_nothing_else(cluster, home):
    home.routes.create(APP_PORT)
    link = home.shares.create(APP_PORT).url
    secret, cookie = link.rpartition("=")[2], cookie_of(cluster, link)
    for other in (home.routes.create(APP_PORT + 1), home.routes.create(APP_PORT, name=unique("same"))):
        assert fetch(cluster, other.url, *cookie).refusal() == (404, "ROUTE_NOT_FOUND")
    for method in ("WorkspaceService/List", "TokenService/Create", "ShareService/Create"):
        assert cluster.refusal(method, token=secret).reason == "PERMISSION_DENIED"


def test_a_token_in_a_link_is_never_kept_as_a_cookie(cluster, home):
    assert "set-cookie" not in fetch(cluster, f"{home.routes.create(APP_PORT).url}/?bothy_share={cluster.token}").fields


@pytest.mark.parametrize("ending", ["revoked", "expired", "unexposed"])
def test_a_link_that_ends_takes_its_cookies_and_open_requests_along(cluster, home, ending):
    url = home.routes.create(APP_PORT).url
    share = home.shares.create(APP_PORT, lifetime=3 if ending == "expired" else None, note="for review")
    listed = {each["id"]: each for each in cluster.cli_json("share ls", home.id)["shares"]}[share.id]
    assert (listed["url"], listed["note"]) == (url, "for review")
    cookie = cookie_of(cluster, share.url)
    with running_curl(cluster, *cookie, f"{url}/two-lines") as curl:
        assert curl.stdout.readline() == b"first\n"
        if ending == "revoked":
            cluster.cli("share", "rm", share.url)
        elif ending == "unexposed":
            home.routes.delete(APP_PORT)
            home.routes.create(APP_PORT)
        assert curl.wait() > 0
    refused = fetch(cluster, url, *cookie)
    assert refused.status == 401 and "ask for a new one" in refused.json()["message"]
    assert share.id not in [each.id for each in home.shares.list()]


def test_open_hands_the_browser_a_link_that_works(cluster, home, tmp_path):
    home.routes.delete(APP_PORT)
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\nexec curl -sSL -b "" --noproxy "*" --cacert {cluster.ca} -o {tmp_path}/page "$1"\n')
    browser.chmod(0o755)
    run("env", f"BROWSER={browser}", BOTHY, "open", home.id, APP_PORT, "--path", "/x", env=cluster.env)
    page = eventually(lambda: (tmp_path / "page").exists() and (tmp_path / "page").read_text(), "the page")
    assert json.loads(page)["path"] == "/x"
    assert [route.public for route in home.routes.list() if (route.port, route.name) == (APP_PORT, "")] == [False]


# ---- Error pages ----

def assert_told(cluster, url, status, reason, title, *options):
    assert fetch(cluster, url, *options).refusal() == (status, reason)
    page = fetch(cluster, url, *BROWSER, *options)
    assert (page.status, page.fields["content-type"]) == (status, ["text/html; charset=utf-8"])
    assert f"<h1>{title}</h1>".encode() in page.body
    return page


def test_errors_are_pages_for_browsers_and_json_for_programs(cluster, client):
    tenant, key = cluster.new_tenant()
    with client.with_token(key).sandbox() as ws:
        url = ws.routes.create(APP_PORT, public=True).url
        assert_told(cluster, url.replace(f"{APP_PORT}-{ws.id}", "a.b"), 404, "ROUTE_NOT_FOUND",
                    "There is no such route", "--insecure")
        assert_told(cluster, ws.routes.create(1).url, 401, "UNAUTHENTICATED", "This preview is private")
        assert_told(cluster, url, 502, "NOTHING_LISTENS", "Nothing listens on that port")
        serve(ws, delay_s=600)
        ws.stop(grace_period=0)
        waking = assert_told(cluster, url, 503, "WORKSPACE_WAKING", "Waking up", "-H", "Bothy-Wait: 1")
        assert waking.fields["refresh"] == waking.fields["retry-after"] == ["1"]
        cluster.cli("admin", "tenant", "suspend", tenant, "--over-budget")
        assert_told(cluster, url, 402, "OVER_BUDGET", "This preview is over budget")
        client.tenants.resume(tenant)


def test_the_operator_brands_the_pages(own_cluster, own_client):
    template = edge_folder(own_cluster, "brand") / "page.html"
    template.write_bytes("\ufeff<title>Äcme {{ status }}</title>\r\n{{host}}: {{message}}\r\n".encode())
    reconfigure_edge(own_cluster, error_page_file=template)
    page = fetch(own_cluster, f"https://x.bothy.localhost:{own_cluster.port}", *BROWSER, *bearer(own_cluster.token))
    assert page.body.decode().startswith(f"<title>Äcme 404</title>\r\nx.bothy.localhost:{own_cluster.port}: There")
    template.write_text("{{message}}\n{{mesage}}")
    os.kill(own_cluster.pid("edge"), signal.SIGTERM)
    eventually(lambda: "page.html:2: there is no {{mesage}}" in edge_log(own_cluster), "the edge to say why")


# ---- The access log ----

def test_a_tenant_reads_the_requests_to_its_own_routes(cluster, client, ws):
    url, name = start_app(cluster, ws.id), unique("log")
    private = ws.routes.create(APP_PORT, name=name).url
    share = ws.shares.create(name)
    answer = fetch(cluster, f"{url}/up?secret=1", "-4", "-A", '=cmdé"|', body=b"12345")
    fetch(cluster, f"{private}/refused")
    fetch(cluster, share.url, "-X", "POST")

    def visits(**options):
        return {visit.path: visit for visit in client.visits.list(workspace=ws.name, **options)}

    named = eventually(lambda: len(found := visits(route=name)) == 2 and found, "the requests to be listed")
    assert (named["/refused"].status, named["/refused"].reason) == (401, "UNAUTHENTICATED")
    assert named["/"].token_id == share.id
    upload = eventually(lambda: visits().get("/up"), "the upload")
    assert (upload.method, upload.status, upload.port, upload.address) == ("POST", 200, APP_PORT, "127.0.0.1")
    assert (upload.request_bytes, upload.response_bytes, upload.user_agent) == (5, len(answer.body), '=cmdé"|')
    assert re.search(r"POST +/up", cluster.cli("access-log", ws.name).stdout)
    assert len(cluster.cli("access-log", ws.name, "--json", "-n", 2).stdout.splitlines()) == 2
    assert list(client.with_token(cluster.new_tenant()[1]).visits.list()) == []


def test_a_flood_is_added_up_and_no_request_is_left_out(cluster, client, ws):
    url = ws.routes.create(APP_PORT, name=(name := unique("flood"))).url
    run("h2load", "-n", 3000, "-c", 4, "-m", 10, f"--connect-to=127.0.0.1:{cluster.port}", url)

    def counts():
        return [visit.count for visit in client.visits.list(route=name, page_size=1000)]

    eventually(lambda: sum(counts()) == 3000, "every request to be counted")
    assert max(counts()) > 1
