"""Routes: a real app in a workspace, reached through the edge."""

import csv
import hashlib
import io
import os
import socket
from urllib.parse import urlsplit

import pytest
from edge_tools import (APP_PORT, HTTP_VERSIONS, MIB, STALL_MIB, bearer, expose, fetch, running_curl, seen,
                        stalled_curl, start_app, visitor)
from harness import SLOWNESS, eventually, unique

each_version = pytest.mark.parametrize("version", HTTP_VERSIONS)


@pytest.fixture(scope="module")
def home(cluster):
    """The app's workspace."""
    name = unique("app")
    cluster.cli("create", name)
    yield name
    cluster.cli("rm", name)


@pytest.fixture(scope="module")
def started(cluster, home):
    start_app(cluster, home)


@pytest.fixture
def url(cluster, home, started):
    """Public again, whatever the last test did."""
    return expose(cluster, home)


@each_version
def test_request_and_response_pass_unchanged(cluster, url, version):
    response = fetch(cluster, f"{url}/a%20b/../c?d=%2F", version, "--path-as-is", "-H", "X-Mine: 1")
    assert (response.status, response.version) == (200, version.removeprefix("--http"))
    assert response.json()["path"] == "/a%20b/../c?d=%2F"
    assert (seen(response, "x-mine"), seen(response, "x-forwarded-host")) == (["1"], [urlsplit(url).netloc])
    assert response.fields["set-cookie"] == ["a=1", "b=2"]
    head = fetch(cluster, url, version, "--head")
    assert (head.exit_code, head.status) == (0, 200) and int(head.fields["content-length"][0]) > 0


@each_version
@pytest.mark.parametrize("framing", [["--data-binary", "@-"], ["-X", "POST", "-T", "-"]], ids=["sized", "chunked"])
def test_large_request_body_arrives_whole(cluster, url, version, framing):
    body = os.urandom(8 * MIB)
    answer = cluster.curl(version, *framing, f"{url}/upload", input=body, text=False).stdout
    assert hashlib.sha256(body).hexdigest().encode() in answer


def test_only_the_edge_says_where_a_request_came_from(cluster, url):
    response = fetch(cluster, url, "-4", "-H", "X-Forwarded-For: liar", "-H", "X-Forwarded-Proto: liar",
                     "-H", "X-Forwarded-Port: liar", "-H", "Forwarded: for=liar")
    assert b"liar" not in response.body
    assert (seen(response, "x-forwarded-for"), seen(response, "x-forwarded-proto")) == (["127.0.0.1"], ["https"])


def test_request_is_routed_by_its_authority_and_not_by_sni(cluster, url):
    assert fetch(cluster, f"{cluster.url}/healthz", "-H", f"Host: {urlsplit(url).netloc}").json()["path"] == "/healthz"


@each_version
def test_response_flows_before_it_ends(cluster, url, version):
    with running_curl(cluster, version, f"{url}/two-lines") as curl:
        assert curl.stdout.readline() == b"first\n"
        fetch(cluster, f"{url}/go-on")
        assert (curl.stdout.read(), curl.wait()) == (b"second\n", 0)


@each_version
def test_stalled_reader_stalls_the_app(cluster, home, url, version):
    with stalled_curl(cluster, home, version, f"{url}/zeros/{STALL_MIB}") as output:
        assert sum(map(len, iter(lambda: output.read(MIB), b""))) == STALL_MIB * MIB


def test_many_requests_share_one_http2_connection(cluster, url):
    result = cluster.curl("--parallel", "--parallel-max", "40", "-w", "%{stderr}%{http_code} %{num_connects}\n",
                          "--no-progress-meter", f"{url}/[1-200]")
    statuses, connects = zip(*map(str.split, result.stderr.splitlines()))
    assert (statuses, connects.count("1")) == (("200",) * 200, 1)


def test_upgrade_becomes_a_tunnel(cluster, url):
    address = urlsplit(url)
    with cluster.tls().wrap_socket(socket.create_connection(("localhost", cluster.port), 60 * SLOWNESS),
                                   server_hostname=address.hostname) as connection, connection.makefile("rb") as reader:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: Upgrade\r\n"
                           f"Upgrade: shout\r\n\r\n".encode())
        head = b"".join(iter(reader.readline, b"\r\n")).lower()
        assert head.startswith(b"http/1.1 101") and b"upgrade: shout" in head
        for line in (b"one\n", b"two" * MIB + b"\n"):
            connection.sendall(line)
            assert reader.readline() == line.upper()


@pytest.mark.parametrize("version", HTTP_VERSIONS + ["--http1.0"])
def test_truncated_response_never_looks_whole(cluster, url, version):
    # curl offers "http/1.0" by ALPN, which no server has to know.
    options = [version, "--no-alpn"] if version == "--http1.0" else [version]
    for path in ("/short", "/unfinished"):
        assert fetch(cluster, url + path, *options).exit_code != 0, path
    whole = fetch(cluster, f"{url}/until-close", *options)
    assert (whole.exit_code, whole.body) == (0, b"whole")


@pytest.mark.parametrize("path", ["/not-http", "/two-lengths", "/two-sizes", "/silent"])
def test_bad_response_is_blamed_on_the_app(cluster, url, path):
    response = fetch(cluster, url + path)
    assert response.refusal() == (502, "BAD_APP_RESPONSE") and f"port {APP_PORT}" in response.json()["message"]


def test_connection_is_reused_and_only_a_safe_request_is_repeated(cluster, url):
    with visitor(cluster, url) as visit:
        eventually(lambda: visit()["served"] > 1, "a connection to be reused")
        assert visit("/hang-up-if-reused")["served"] == 1
        assert visit("/hang-up-if-reused", b"")["reason"] == "BAD_APP_RESPONSE"


def test_public_app_gets_its_own_authorization_but_no_token_of_ours(cluster, url):
    assert seen(fetch(cluster, url, *bearer("apps-own")), "authorization") == ["Bearer apps-own"]
    assert seen(fetch(cluster, url, *bearer(cluster.token)), "authorization") == []


def test_private_route_takes_the_tenants_token_and_hides_from_others(cluster, home, url):
    expose(cluster, home, public=False)
    assert seen(fetch(cluster, url, *bearer(cluster.token)), "authorization") == []
    unexposed = url.replace(f"//{APP_PORT}-", "//7777-")
    for options, refusal in [([], (401, "UNAUTHENTICATED")), (bearer("wrong"), (401, "UNAUTHENTICATED")),
                             (bearer(cluster.new_tenant()[1]), (404, "ROUTE_NOT_FOUND"))]:
        private, absent = fetch(cluster, url, *options), fetch(cluster, unexposed, *options)
        assert private.refusal() == absent.refusal() == refusal
        assert private.body == absent.body.replace(b" 7777", f" {APP_PORT}".encode())


def test_errors_say_what_is_wrong(cluster, home, url):
    domain = url.split(".", 1)[1]
    for missing in (url.replace(f"//{APP_PORT}-", "//7777-"), f"https://80-{'a' * 20}.{domain}", f"https://x.{domain}"):
        response = fetch(cluster, missing, *bearer(cluster.token))
        assert response.refusal() == (404, "ROUTE_NOT_FOUND") and "bothy expose" in response.json()["message"]
    response = fetch(cluster, expose(cluster, home, 8001))
    assert response.refusal() == (502, "NOTHING_LISTENS") and "8001" in response.json()["message"]


@pytest.mark.parametrize("change", ["deleted", "made private"])
def test_open_response_is_cut_when_its_route_goes(cluster, home, url, change):
    with running_curl(cluster, f"{url}/two-lines") as curl:
        assert curl.stdout.readline() == b"first\n"
        if change == "deleted":
            cluster.api("RouteService/Delete", {"workspace": home, "port": APP_PORT})
        else:
            expose(cluster, home, public=False)
        assert curl.wait() > 0
    assert fetch(cluster, url).status == 401


def test_bytes_are_metered_once(cluster, workspace):
    url = start_app(cluster, workspace)
    fetch(cluster, url, body=bytes(MIB))
    fetch(cluster, f"{url}/zeros/3")

    def totals():
        rows = list(csv.DictReader(io.StringIO(cluster.cli("usage", "export", "--workspace", workspace).stdout)))
        sums = [sum(int(row[column]) for row in rows) for column in ("ingress_bytes", "egress_bytes")]
        return sums[0] > MIB and sums[1] > 3 * MIB and sums  # Each request may have had a worker of its own.

    ingress, egress = eventually(totals, "the bytes to reach billing")
    heads = 4096
    assert ingress < MIB + heads and egress < 3 * MIB + heads
