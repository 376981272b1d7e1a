"""The audit log, from a call at the edge to a page of AuditService/List."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
from collections import Counter
from datetime import datetime, timezone

import pytest
from conftest import temporary_cluster
from edge_tools import bearer, fetch, reconfigure_edge
from harness import BOTHY, SLOWNESS, ApiError, eventually, unique
from methods import METHODS, call


@pytest.fixture(scope="module")
def cluster():
    with temporary_cluster(nodes=1) as own:
        reconfigure_edge(own.up(), workers=1)  # See `settle`.
        yield own


def entries(cluster, token, **filters):
    found, page = [], {"nextPageToken": ""}
    while True:
        page = cluster.api("AuditService/List", {**filters, "pageToken": page["nextPageToken"]}, token)
        found += page["items"]
        if not page["nextPageToken"]:
            return found


def settle(cluster):
    """Returns once all that the edge has journalled can be listed, if it has one worker: each has its own journal."""
    mark, since = unique("mark"), datetime.now(timezone.utc).isoformat()

    def arrived():
        with contextlib.suppress(ApiError):  # Billing may be starting.
            return entries(cluster, cluster.token, target=mark, startTime=since)

    cluster.refusal("ProjectService/Delete", {"project": mark})
    eventually(arrived, "the audit log to catch up")


def flood(cluster, method, bodies, token):
    """Makes unary calls on one connection, and counts their results."""
    results = Counter()
    with contextlib.closing(http.client.HTTPSConnection("localhost", cluster.port, context=cluster.tls(),
                                                        timeout=60 * SLOWNESS)) as connection:
        for body in bodies:
            connection.request("POST", f"/bothy.v1.{method}", json.dumps(body),
                               {"Content-Type": "application/json", "Authorization": f"Bearer {token}"})
            results[json.load(connection.getresponse()).get("reason", "OK")] += 1
    return results


def configure(cluster, program, line):
    with open(cluster.dir / "config" / f"{program}.yaml", "a") as config:
        print(line, file=config)


def restart(cluster, program):
    cluster.restart(program)
    eventually(lambda: cluster.curl(f"{cluster.url}/healthz", check=False).returncode == 0, "the edge to listen")


@contextlib.contextmanager
def paused(cluster, program):
    pid = cluster.pid(program)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def total(items):
    return sum(item["count"] for item in items)


def test_every_changing_method_leaves_one_entry_and_no_reading_one_does(cluster):
    expected, tenants = {}, []
    for method in METHODS:
        if method.effect != "CHANGES" and method.shape != "UNARY":
            continue  # Such a stream may never end.
        tenant, token = cluster.new_tenant()
        tenants.append(tenant)
        values = {"workspace": "w", "argv": ["true"], "port": 80, "project": "default", "role": "ROLE_FINANCE",
                  "token": token, "share": "a" * 12, "budget": "b", "invoice": "INV-1", "node": "absent",
                  "webhook": "n", "build": "b"}
        if method.name.startswith("ReleaseService/"):
            values["release"] = "r"
        if method.name.startswith(("TaskService/", "ReviewService/", "CommentService/")):
            values.update(budget=None, task="t", review="a" * 12, outcome="Anything")
        if method.name == "InvoiceService/Close":
            values["month"] = "2025-10"
        body = {name: value for name, value in values.items() if name in method.request.fields_by_name}
        if "name" in method.request.fields_by_name:
            body["name"] = {"PrincipalService": "admin", "TenantService": tenant}.get(method.name.split("/")[0], "n")
        if method.name == "ProcessService/Wait":
            body["timeout"] = "0.01s"
        if "workspace" in body:
            cluster.api("WorkspaceService/Create", {"name": "w"}, token)
        result = call(cluster, method.name, body, cluster.admin_token, {"Bothy-Tenant": tenant}).reason
        if method.effect == "CHANGES" or result == "OK":
            expected[method.name] = tenant, [result] * (method.effect == "CHANGES")
    settle(cluster)
    for name, (tenant, results) in expected.items():
        found = entries(cluster, cluster.admin_token, tenant=tenant, method=name, principal="operator")
        found = found[name == "TenantService/Create":]  # The first made the tenant.
        assert [item["result"] for item in found] == results, name
        is_of_no_thing = name.startswith(("TenantService/", "EgressService/SetOp", "AccountService/", "PlanService/",
                                          "ClusterService/", "NodeService/Join"))
        assert all(item["target"] or is_of_no_thing for item in found), name
    for tenant in tenants:
        call(cluster, "TenantService/Delete", {"tenant": tenant}, cluster.admin_token)


def test_an_entry_says_who_did_what_when_and_from_where(cluster):
    tenant, admin = cluster.new_tenant()
    cluster.api("PrincipalService/Create", {"name": "ann", "role": "ROLE_DEVELOPER"}, admin)
    key = cluster.api("TokenService/Create", {"principal": "ann"}, admin)
    before = datetime.now(timezone.utc)
    made = fetch(cluster, f"{cluster.url}/bothy.v1.WorkspaceService/Create", "-4", "--interface", "127.0.0.7",
                 "-H", "X-Forwarded-For: 192.0.2.1", "--json", '{"name": "web"}', *bearer(key["secret"]))
    after, workspace_id = datetime.now(timezone.utc), made.json()["workspace"]["id"]
    sandbox = cluster.api("SandboxService/Run", {"argv": ["/bin/false", "x"]}, key["secret"])
    cluster.api("WorkspaceService/Delete", {"workspace": workspace_id}, key["secret"])
    settle(cluster)
    create, run, delete = entries(cluster, admin, principal="ann")
    assert before <= datetime.fromisoformat(create.pop("time")) < datetime.fromisoformat(create.pop("endTime")) <= after
    assert create.pop("id") not in (run["id"], delete["id"])
    assert create == {
        "tenant": tenant, "principal": "ann", "tokenId": key["token"]["id"], "byOperator": False, "count": 1,
        "method": "WorkspaceService/Create", "result": "OK", "address": "127.0.0.7", "edge": "edge",
        "target": {"workspace": "web", "workspace_id": workspace_id, "project": "default", "image": "default",
                   "node": made.json()["workspace"]["node"]}}
    assert run["target"] == {"program": "false", "sandbox_id": sandbox["sandboxId"]}
    assert delete["target"] == {"workspace": "web", "workspace_id": workspace_id}


def test_a_stream_shows_while_it_runs_and_then_its_outcome(cluster):
    _, token = cluster.new_tenant()

    def sandboxes(result):
        return [item for item in entries(cluster, token, result=result) if "sandbox_id" in item["target"]]

    with subprocess.Popen([BOTHY, "run", "-i", "--", "cat"], env={**cluster.env, "BOTHY_TOKEN": token},
                          stdin=subprocess.PIPE):
        [started] = eventually(lambda: sandboxes("STARTED"), "the start")
    [ended] = eventually(lambda: sandboxes("OK"), "the end")
    assert not started.get("endTime") and ended["endTime"] and not sandboxes("STARTED")
    assert (ended["id"], ended["time"]) == (started["id"], started["time"])


def test_refusals_go_to_the_log_of_the_callers_own_tenant(cluster):
    (tenant, token), (other, other_token) = cluster.new_tenant(), cluster.new_tenant()
    cluster.api("WorkspaceService/Create", {"name": "private"}, token)
    url = cluster.api("RouteService/Create", {"workspace": "private", "port": 80}, token)["route"]["url"]
    reader = cluster.api("TokenService/Mint", {"methods": ["WorkspaceService/Get"]}, token)["secret"]
    cluster.refusal("WorkspaceService/Delete", {"workspace": "private"}, reader)
    cluster.refusal("WorkspaceService/Get", {"workspace": "absent"}, reader)
    assert fetch(cluster, url).status == 401
    crossing = cluster.refusal("AuditService/List", {"tenant": tenant}, other_token).reason
    peeking = fetch(cluster, url, *bearer(other_token)).refusal()[1]
    cluster.refusal("ProjectService/Create", {"name": "p"}, "unknown", {"Bothy-Tenant": tenant})
    cluster.api("WorkspaceService/Delete", {"workspace": "private"}, token)
    settle(cluster)

    def refusals(log):
        return [(item["method"], item["result"], item["principal"]) for item in log if item["result"] != "OK"]

    ours, theirs = entries(cluster, token), entries(cluster, other_token)
    assert refusals(ours) == [("WorkspaceService/Delete", "PERMISSION_DENIED", "admin"),
                              ("WorkspaceService/Get", "WORKSPACE_NOT_FOUND", "admin"),
                              ("preview", "UNAUTHENTICATED", "")]
    assert refusals(theirs) == [("AuditService/List", crossing, "admin"), ("preview", peeking, "admin")]
    assert {item["tenant"] for item in ours} == {tenant} and {item["tenant"] for item in theirs} == {other}
    assert "private" not in json.dumps(theirs)
    assert any(item["tenant"] == "" for item in entries(cluster, cluster.admin_token, result="UNAUTHENTICATED"))


def test_an_operator_is_audited_as_both_and_can_read_a_deleted_tenant(cluster):
    made = cluster.api("TenantService/Create", {"externalId": unique("customer"), "createKey": True},
                       cluster.admin_token)
    tenant = made["tenant"]["name"]
    sandbox = cluster.api("SandboxService/Run", {"argv": ["true"]}, cluster.admin_token, {"Bothy-Tenant": tenant})
    settle(cluster)
    log = entries(cluster, made["secret"])
    assert [(item["method"], item["tenant"], item["principal"], item["byOperator"]) for item in log] == [
        (method, tenant, "operator", True) for method in ("TenantService/Create", "SandboxService/Run")]
    everyones = entries(cluster, cluster.admin_token, startTime=log[0]["time"])
    assert [item for item in everyones if item["tenant"] == tenant] == log
    cluster.api("TenantService/Delete", {"tenant": tenant}, cluster.admin_token)
    settle(cluster)
    *kept, last = entries(cluster, cluster.admin_token, tenant=tenant)
    assert (kept, last["method"], last["result"]) == (log, "TenantService/Delete", "OK")
    eventually(lambda: sandbox["sandboxId"] in cluster.cli("usage", "export", "--tenant", tenant).stdout, "its usage")


def test_no_secret_reaches_the_journal_or_redis(cluster):
    hush, project = unique("hush"), unique("project")
    _, token = cluster.new_tenant()
    key = cluster.api("TokenService/Create", {}, token)["secret"]
    minted = cluster.api("TokenService/Mint", {}, token)["secret"]
    cluster.cli("run", "-i", "--project", project, "--env", f"KEY={hush}", "--", "sh", "-c", f"cat; echo {hush}",
                input=hush, token=token)
    for program in f"KEY={hush}", f"login {hush}", key:
        cluster.refusal("SandboxService/Run", {"argv": [program]}, token)
    cluster.refusal("WorkspaceService/Get", {"workspace": minted}, token)
    cluster.refusal("TokenService/Revoke", {"token": hush}, token)
    cluster.refusal("WorkspaceService/List", {}, hush)
    cluster.api("TokenService/Revoke", {"token": key}, token)
    settle(cluster)
    assert entries(cluster, token)[-1]["target"] == {"token_id": key.split("_")[1]}
    for directory in "edge/audit", "redis":
        stored = b"".join(file.read_bytes() for file in (cluster.dir / "data" / directory).rglob("*") if file.is_file())
        assert project.encode() in stored
        for secret in hush, *(each[-40:] for each in (token, key, minted, cluster.admin_token)):
            assert secret.encode() not in stored


def test_floods_of_refusals_are_counted(cluster):
    limited = cluster.api("TenantService/Create", {"name": unique("t"), "createKey": True,
                                                   "quota": {"requestsPerSecond": 1}}, cluster.admin_token)
    full = cluster.api("TenantService/Create", {"name": unique("t"), "createKey": True, "quota": {"memoryBytes": 1}},
                       cluster.admin_token)
    _, prying = cluster.new_tenant()
    rated = flood(cluster, "WorkspaceService/List", [{}] * 200, limited["secret"])["RATE_LIMITED"]
    flood(cluster, "SandboxService/Run", [{"argv": ["true"]}] * 200, full["secret"])
    flood(cluster, "WorkspaceService/Get", [{"workspace": f"guess{number}"} for number in range(200)], prying)
    flood(cluster, "ProjectService/Delete", [{"project": "absent"}] * 200, prying)
    assert rated > 2
    # The end of a minute may split each flood in two.
    for token, filters, calls, most in [
            (cluster.admin_token, {"tenant": limited["tenant"]["name"], "result": "RATE_LIMITED"}, rated, 1),
            (full["secret"], {"result": "QUOTA_EXCEEDED"}, 200, 17),
            (prying, {"result": "PROJECT_NOT_FOUND"}, 200, 17),
            (prying, {"result": "WORKSPACE_NOT_FOUND"}, 200, 65)]:
        eventually(lambda: total(entries(cluster, token, **filters)) == calls, f"the count of {filters}")
        assert len(entries(cluster, token, **filters)) <= 2 * most


@pytest.fixture(scope="module")
def fragile():
    """A cluster whose programs may be killed, with the smallest journal."""
    with temporary_cluster(nodes=1) as cluster:
        reconfigure_edge(cluster.up(), workers=1)
        configure(cluster, "edge", "audit_journal_size: 64K")
        restart(cluster, "edge")
        yield cluster


def test_entries_are_stored_once_whatever_is_killed(fragile):
    _, token = fragile.new_tenant()
    names = []
    for program in "billing", "edge", "redis":
        settle(fragile)
        for is_paused in False, True:
            with paused(fragile, "billing") if is_paused else contextlib.nullcontext():
                for _ in range(10):
                    names.append(unique("p"))
                    fragile.api("ProjectService/Create", {"name": names[-1]}, token)
                if is_paused:
                    restart(fragile, program)
    settle(fragile)
    found = entries(fragile, token, method="ProjectService/Create")
    assert [(item["target"]["project"], item["result"]) for item in found] == [(name, "OK") for name in names]


def test_a_call_that_the_edge_does_not_outlive_is_in_the_log(fragile):
    _, token = fragile.new_tenant()
    with subprocess.Popen([BOTHY, "run", "-i", "--", "sh", "-c", "echo; cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, env={**fragile.env, "BOTHY_TOKEN": token}) as running:
        assert running.stdout.read(1) == b"\n"
        restart(fragile, "edge")
    settle(fragile)
    assert [item["result"] for item in entries(fragile, token, target="sh")] == ["STARTED"]


def test_without_billing_a_flood_leaves_room_for_changes_and_a_full_journal_counts_them(fragile):
    _, token = fragile.new_tenant()
    # Their entries alone would fill the journal.
    pryers, guesses = [fragile.new_tenant()[1] for _ in range(8)], [{"workspace": f"w{n}"} for n in range(64)]
    settle(fragile)
    with paused(fragile, "billing"):
        assert flood(fragile, "WorkspaceService/List", [{}] * 20, "unknown") == {"UNAUTHENTICATED": 20}
        for prying in pryers:
            flood(fragile, "WorkspaceService/Get", guesses, prying)
        assert flood(fragile, "ProjectService/Create", [{"name": "p"}] * 300, token) == {"OK": 300}

    def counts():
        return [total(entries(fragile, token, method="ProjectService/Create", result=result))
                for result in ("OK", "NOT_RECORDED")]

    eventually(lambda: sum(counts()) == 300, "every change to be listed or counted")
    assert min(counts()) > 50
    for result, calls in ("UNAUTHENTICATED", 20), ("WORKSPACE_NOT_FOUND", 8 * 64):
        eventually(lambda: total(entries(fragile, fragile.admin_token, result=result)) == calls, "the floods' counts")
    assert len(entries(fragile, fragile.admin_token, result="UNAUTHENTICATED")) <= 2
    assert "counted but not listed" in (fragile.dir / "logs" / "edge.log").read_text()


def test_old_entries_are_removed(fragile):
    settle(fragile)
    assert fragile.redis("KEYS", "billing:audit:*").split()
    configure(fragile, "billing", "audit_retention: 1s")
    restart(fragile, "billing")
    eventually(lambda: not fragile.redis("KEYS", "billing:audit:*").split(), "the log to empty")
