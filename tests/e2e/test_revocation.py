"""Calls and requests that are open when their token, or their tenant, ends."""

import base64
import contextlib
import http.client
import json
import re
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from edge_tools import APP_PORT, bearer, expose, fetch, reconfigure_edge, restart_edge, start_app, stopped
from harness import BUILD, SLOWNESS, eventually, free_port, run
from methods import Call, call, connect


@pytest.fixture
def tenant(cluster, monkeypatch):
    """Makes a new tenant the one that the cluster calls as, for one test. Gives its name."""
    name, key = cluster.new_tenant()
    monkeypatch.setattr(cluster, "token", key)
    yield name
    call(cluster, "TenantService/Delete", {"tenant": name}, cluster.admin_token)


def private_app(cluster):
    cluster.api("WorkspaceService/Create", {"name": "web"})
    start_app(cluster, "web")
    return expose(cluster, "web", APP_PORT, public=False)


def mint(cluster, parent=None, **limits):
    return cluster.api("TokenService/Mint", limits, parent)["secret"]


def visit(cluster, url, path, token, headers=()):
    """Gives the connection's socket, and the response."""
    connection = connect(cluster)
    connection.request("GET", path, headers={"Host": urlsplit(url).netloc, "Authorization": f"Bearer {token}",
                                             **dict(headers)})
    return connection.sock, connection.getresponse()


class Open:
    """Every kind of thing that one token can hold open."""

    def __init__(self, cluster, url, token):
        command = {"argv": ["sleep", "3601"]}
        self.calls = {"exec": Call(cluster, "ProcessService/Exec", {"workspace": "web", **command}, token),
                      "sandbox": Call(cluster, "SandboxService/Exec", command, token),
                      "events": Call(cluster, "EventService/Watch", {}, token)}
        assert all(stream.receive() for stream in self.calls.values())
        self.calls["no message yet"] = Call(cluster, "WorkspaceService/List", None, token)
        self.page_socket, self.page = visit(cluster, url, "/two-lines", token)
        assert self.page.readline() == b"first\n"
        self.tunnel, self.upgrade = visit(cluster, url, "/", token, {"Connection": "Upgrade", "Upgrade": "shout"})
        assert self.shout() == b"HI\n"

    def shout(self):
        with contextlib.suppress(OSError):
            self.tunnel.sendall(b"hi\n")
            return self.tunnel.recv(100)

    def reasons(self):
        """Waits for the end of each."""
        with self.page_socket, self.tunnel:
            with pytest.raises((http.client.IncompleteRead, OSError)):
                self.page.read()
            assert not self.shout()
        return {kind: stream.finish().reason for kind, stream in self.calls.items()}


def all_end_with(held, reason):
    return held.reasons() == dict.fromkeys(held.calls, reason)


def test_revocation_ends_all_that_a_token_and_its_descendants_hold_open_before_the_reply(cluster, tenant):
    url = private_app(cluster)
    key = cluster.api("TokenService/Create")["secret"]
    grandchild = mint(cluster, mint(cluster, key))
    held = [Open(cluster, url, token) for token in (key, grandchild)]
    spared = Open(cluster, url, cluster.token)

    reply = cluster.api("TokenService/Revoke", {"token": key})
    assert (reply["revokedCount"], reply["unconfirmedEdges"]) == (3, [])
    # A frozen edge sends nothing more, so these ends were on their way by the time of the reply.
    with stopped(cluster.pid("edge")):
        assert all(all_end_with(each, "TOKEN_REVOKED") for each in held)

    assert cluster.refusal("TokenService/Identify", token=grandchild).status == 401
    assert spared.shout() == b"HI\n"
    count = {"workspace": "web", "argv": ["sh", "-c", "grep -lx '360[1]' -z /proc/[0-9]*/cmdline | wc -l"]}
    eventually(lambda: base64.b64decode(cluster.api("ProcessService/Run", count)["stdout"]) == b"1\n",
               "only the spared token's command to be left")


def test_a_token_that_revokes_itself_still_gets_the_reply(cluster):
    token = mint(cluster, methods=["preview"])
    assert cluster.api("TokenService/Revoke", {"token": token}, token)["revokedCount"] == 1
    assert cluster.refusal("TokenService/Identify", token=token).status == 401


def test_expiry_ends_an_open_call(cluster):
    stream = Call(cluster, "EventService/Watch", {}, mint(cluster, lifetime=f"{SLOWNESS}s"))
    assert stream.receive() and stream.finish().reason == "TOKEN_EXPIRED"


def test_a_lesser_role_ends_only_the_calls_that_it_does_not_allow(cluster, tenant):
    url = private_app(cluster)
    cluster.api("PrincipalService/Create", {"name": "ann", "role": "ROLE_DEVELOPER"})
    held = Open(cluster, url, cluster.api("TokenService/Create", {"principal": "ann"})["secret"])
    cluster.api("PrincipalService/Update", {"name": "ann", "role": "ROLE_REVIEWER"})
    assert held.shout() == b"HI\n"
    cluster.api("PrincipalService/Delete", {"name": "ann"})
    assert held.reasons() == {"exec": "PERMISSION_DENIED", "sandbox": "PERMISSION_DENIED", "events": "TOKEN_REVOKED",
                              "no message yet": "TOKEN_REVOKED"}


def test_suspension_ends_the_tenants_calls_and_closes_its_routes_but_not_to_the_operators_calls(cluster, tenant):
    url = private_app(cluster)
    public = expose(cluster, "web", APP_PORT + 1)
    held = Open(cluster, url, cluster.token)
    with Call(cluster, "EventService/Watch", {}, cluster.admin_token, {"Bothy-Tenant": tenant}) as operators:
        assert operators.receive()
        cluster.api("TenantService/Suspend", {"tenant": tenant}, cluster.admin_token)
        assert operators.receive() and operators.messages[-1].event.type == "tenant.suspended"
    assert held.reasons()["events"] == "TENANT_SUSPENDED"
    for route, options in [(public, []), (url, bearer(cluster.token)), (url, bearer(cluster.admin_token))]:
        assert fetch(cluster, route, *options).refusal() == (403, "TENANT_SUSPENDED")


def test_a_private_route_honours_a_tokens_limits(cluster, tenant):
    url = private_app(cluster)
    cluster.api("WorkspaceService/Create", {"name": "other", "project": "apart"})
    for token, status in [(mint(cluster, methods=["preview"], workspace="web"), 200), (cluster.admin_token, 200),
                          (mint(cluster, methods=["ProcessService/*"]), 403), (mint(cluster, workspace="other"), 404),
                          (mint(cluster, project="apart"), 404),
                          (mint(cluster, cluster.admin_token, tenant="default"), 404)]:
        assert fetch(cluster, url, *bearer(token)).status == status


# ---- Edges that are away ----

@contextlib.contextmanager
def second_edge(cluster):
    """Runs an edge named `e2`, and gives its process and its port."""
    directory, port = cluster.dir / "second-edge", free_port()
    directory.mkdir()
    private = run("openssl", "genpkey", "-algorithm", "X25519", "-outform", "DER", text=False).stdout
    public = run("openssl", "pkey", "-inform", "DER", "-pubout", "-outform", "DER", input=private, text=False).stdout
    (directory / "key").write_text(private[-32:].hex())
    config = cluster.dir / "config" / "scheduler.yaml"
    config.write_text(config.read_text().replace("edges:\n", f'edges:\n  e2: "{public[-32:].hex()}"\n'))
    cluster.restart("scheduler")
    eventually(lambda: call(cluster, "TokenService/Identify", {}, cluster.token).reason == "OK", "the scheduler")
    own = {"listen": f"localhost:{port}", "secret_key_file": str(directory / "key"), "state_dir": str(directory)}
    shared = re.sub(f"(?m)^({'|'.join(own)}):.*\n", "", (cluster.dir / "config" / "edge.yaml").read_text())
    (directory / "yaml").write_text(shared + "".join(f"{key}: {json.dumps(value)}\n" for key, value in own.items()))
    with (open(cluster.dir / "logs" / "second-edge.log", "w") as log,
          subprocess.Popen([BUILD / "bin" / "bothy-edge", "--config", directory / "yaml"], stderr=log,
                           cwd=cluster.dir) as edge):
        try:
            yield edge, port
        finally:
            edge.terminate()


def test_the_reply_names_an_edge_that_is_frozen_or_stopped(own_cluster):
    cluster = own_cluster.up()

    def revoke(token=None):
        return cluster.api("TokenService/Revoke", {"token": token or mint(cluster)})["unconfirmedEdges"]

    with second_edge(cluster) as (edge, port):
        eventually(lambda: revoke() == [], "both edges to confirm")
        token, there = mint(cluster), type(cluster)(cluster.dir)
        there.port, there.ca = port, cluster.ca
        stream = Call(there, "EventService/Watch", {}, token)
        assert stream.receive()
        with stopped(edge.pid):
            assert revoke(token) == ["e2"]
        assert stream.finish().reason == "TOKEN_REVOKED"
    assert revoke() == ["e2"]


def test_an_edge_without_the_scheduler_keeps_revocations_and_in_time_ends_every_call(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "web")
    token, scheduler = mint(cluster), cluster.pid("scheduler")
    reconfigure_edge(cluster, offline_token_lifetime=f"{4 * SLOWNESS}s")  # It saves the token as it stops.
    assert cluster.api("TokenService/Revoke", {"token": token})["unconfirmedEdges"] == []
    command = {"workspace": "web", "argv": ["sleep", "3600"]}
    with stopped(scheduler):
        restart_edge(cluster, signal.SIGKILL)
        revoked, valid = (Call(cluster, "ProcessService/Exec", command, each) for each in (token, cluster.token))
        assert revoked.finish().reason == "UNAUTHENTICATED"
        assert valid.receive() and "offline_token_lifetime" in valid.finish().error["message"]


def test_a_revocation_is_appended_to_the_edges_copy_and_a_lost_copy_is_written_anew(own_cluster):
    cluster = own_cluster.up()
    copy, tokens = cluster.dir / "data/edge/directory", [mint(cluster) for _ in range(3)]

    def revoke(token):
        assert cluster.api("TokenService/Revoke", {"token": token})["unconfirmedEdges"] == []

    revoke(tokens[0])
    before = copy.read_bytes()
    revoke(tokens[1])
    eventually(lambda: len(copy.read_bytes()) > len(before), "the revocation to be saved")
    assert copy.read_bytes().startswith(before)
    copy.unlink()
    revoke(tokens[2])
    eventually(copy.exists, "the copy to be written anew")
    with stopped(cluster.pid("scheduler")):
        restart_edge(cluster, signal.SIGKILL)
        for token in tokens:
            assert call(cluster, "ProcessService/Run", {"workspace": "none"}, token).reason == "UNAUTHENTICATED"
        assert call(cluster, "ProcessService/Run", {"workspace": "none"}, cluster.token).reason != "UNAUTHENTICATED"
