"""A tenant's life, its quotas and its events."""

import contextlib
import http.client
import json
import os

import pytest
from harness import ApiError, eventually, unique

SMALL = {"cpuMillicores": 100, "memoryBytes": 64 << 20, "diskBytes": 64 << 20}


@pytest.fixture
def onboard(cluster):
    """onboard(workspaces=1) returns the name and key of a tenant with that quota, deleted after the test."""
    names = []

    def make(**quota):
        request = {"externalId": unique("customer"), "quota": quota, "createKey": True}
        answer = cluster.api("TenantService/Create", request, cluster.admin_token)
        names.append(answer["tenant"]["name"])
        return names[-1], answer["secret"]

    yield make
    for name in names:
        with contextlib.suppress(ApiError):
            cluster.api("TenantService/Delete", {"tenant": name}, cluster.admin_token)


@contextlib.contextmanager
def watch(cluster, token, **request):
    connection = http.client.HTTPSConnection("localhost", cluster.port, context=cluster.tls(), timeout=30)
    with contextlib.closing(connection):
        connection.request("POST", "/bothy.v1.EventService/Watch", json.dumps(request),
                           {"Content-Type": "application/json", "Authorization": f"Bearer {token}"})
        yield (json.loads(line) for line in connection.getresponse())


def events(cluster, token, **request):
    with watch(cluster, token, untilNow=True, **request) as messages:
        return [message["event"] for message in messages if "event" in message]


def types(found):
    return [event["type"] for event in found]


def test_one_call_makes_a_tenant_and_its_key_however_often_it_is_repeated(cluster):
    request = {"externalId": unique("cus é/1"), "quota": {"workspaces": 3}, "createKey": True}
    first, again = (cluster.api("TenantService/Create", request, cluster.admin_token) for _ in range(2))
    assert (first.pop("created"), again.pop("created")) == (True, False)
    assert first == again
    assert first["secret"].startswith(first["token"]["prefix"])
    assert cluster.api("TenantService/Get", token=first["secret"])["tenant"]["quota"]["workspaces"] == 3
    listed = cluster.api("TenantService/List", {"externalId": request["externalId"]}, cluster.admin_token)["tenants"]
    assert listed == [first["tenant"]]
    other_quota = {**request, "quota": {"workspaces": 4}}
    assert cluster.refusal("TenantService/Create", other_quota, cluster.admin_token).reason == "ALREADY_EXISTS"

    revoked = cluster.api("TokenService/Revoke", {"token": first["token"]["prefix"]}, cluster.admin_token)
    assert revoked["tenant"] == first["tenant"]["name"]
    assert cluster.api("TenantService/Create", request, cluster.admin_token)["secret"] != first["secret"]


def test_a_quota_refuses_with_its_figures_and_a_time_to_retry(cluster, onboard):
    tenant, key = onboard(workspaces=1, memoryBytes=128 << 20)
    cluster.api("WorkspaceService/Create", {"name": "a", "resources": SMALL}, key)
    for method, request, words in [
        ("WorkspaceService/Create", {"name": "b", "resources": SMALL}, "quota of workspaces is 1"),
        ("SandboxService/Run", {"argv": ["true"]}, "quota of memory is 128 MiB, of which 64 MiB"),
        ("WorkspaceService/Update", {"workspace": "a", "resources": {"memoryBytes": 129 << 20}}, "quota of memory"),
    ]:
        error = cluster.refusal(method, request, key)
        assert (error.status, error.reason) == (429, "QUOTA_EXCEEDED") and words in error.message
        assert int(error.headers["Retry-After"]) >= 1
    # Each fills the quota, so each shows that the one before has given its share back in time.
    for _ in range(20):
        assert cluster.api("SandboxService/Run", {"argv": ["true"], "resources": SMALL}, key)["exitCode"] == 0

    cluster.api("TenantService/Update", {"tenant": tenant, "quota": {"workspaces": 2}}, cluster.admin_token)
    cluster.api("WorkspaceService/Create", {"name": "b", "resources": SMALL}, key)
    assert cluster.api("TenantService/Get", token=key)["tenant"]["used"]["workspaces"] == 2


def test_a_sandbox_that_outlives_its_caller_fills_the_quota_yet_its_repeat_gets_the_answer(cluster, onboard):
    _, key = onboard(sandboxes=1)
    request, once = {"argv": ["sleep", "3"]}, {"Idempotency-Key": "once"}
    connection = http.client.HTTPSConnection("localhost", cluster.port, context=cluster.tls(), timeout=30)
    with contextlib.closing(connection):
        connection.request("POST", "/bothy.v1.SandboxService/Run", json.dumps(request),
                           {"Content-Type": "application/json", "Authorization": f"Bearer {key}", **once})
        eventually(lambda: cluster.api("TenantService/Get", token=key)["tenant"]["used"]["sandboxes"], "its grant")
    for _ in range(3):
        assert cluster.refusal("SandboxService/Run", {"argv": ["true"]}, key).reason == "QUOTA_EXCEEDED"
    assert cluster.api("SandboxService/Run", request, key, once)["exitCode"] == 0
    eventually(lambda: not cluster.api("TenantService/Get", token=key)["tenant"]["used"]["sandboxes"], "its end")


def test_creates_past_the_rate_are_refused(cluster, onboard):
    _, key = onboard(createsPerSecond=1)

    def refused():
        try:
            cluster.api("SandboxService/Run", {"argv": ["true"]}, key)
        except ApiError as error:
            return error

    error = eventually(refused, "a refusal")
    assert (error.reason, error.headers["Retry-After"]) == ("RATE_LIMITED", "1")
    eventually(lambda: not refused(), "room again")


def test_a_project_token_sees_and_makes_things_in_its_project_only(cluster, onboard):
    _, key = onboard()
    cluster.api("WorkspaceService/Create", {"name": "outside", "resources": SMALL}, key)
    cluster.api("ProjectService/Create", {"name": "p"}, key)
    token = cluster.api("TokenService/Mint", {"project": "p"}, key)["secret"]
    made = cluster.api("WorkspaceService/Create", {"name": "inside", "resources": SMALL}, token)["workspace"]
    assert made["project"] == "p"
    assert [item["name"] for item in cluster.api("WorkspaceService/List", token=token)["workspaces"]] == ["inside"]
    assert [item["name"] for item in cluster.api("ProjectService/List", token=token)["projects"]] == ["p"]
    assert {event["workspace"] for event in events(cluster, token, fromStart=True)} == {"inside"}
    assert cluster.refusal("WorkspaceService/Create", {"name": "outside"}, token).reason == "ALREADY_EXISTS"
    assert cluster.refusal("SandboxService/Run", {"argv": ["true"], "project": "default"}, token).status == 403
    assert "holds the workspace inside" in cluster.refusal("ProjectService/Delete", {"project": "p"}, key).message


def test_a_reviewer_sees_a_workspace_but_not_its_environment(cluster, onboard):
    _, key = onboard()
    cluster.api("WorkspaceService/Create", {"name": "a", "env": {"PASSWORD": "x"}, "resources": SMALL}, key)
    cluster.api("PrincipalService/Create", {"name": "ann@example.com", "role": "ROLE_REVIEWER"}, key)
    token = cluster.api("TokenService/Create", {"principal": "ann@example.com"}, key)["secret"]
    assert cluster.api("WorkspaceService/Get", {"workspace": "a"}, token)["workspace"]["env"] == {}
    cluster.api("PrincipalService/Update", {"name": "ann@example.com", "role": "ROLE_DEVELOPER"}, key)
    assert cluster.api("WorkspaceService/Get", {"workspace": "a"}, token)["workspace"]["env"] == {"PASSWORD": "x"}


def test_a_suspended_tenant_stops_and_loses_nothing_and_a_deleted_one_is_gone(cluster, onboard):
    tenant, key = onboard()
    acting = {"token": cluster.admin_token, "headers": {"Bothy-Tenant": tenant}}
    made = cluster.api("WorkspaceService/Create", {"name": "a", "resources": SMALL}, key)["workspace"]
    cluster.sh("a", "echo kept >file", token=key)

    def workspace():
        return cluster.api("WorkspaceService/Get", {"workspace": "a"}, **acting)["workspace"]

    answer = cluster.api("TenantService/Suspend", {"tenant": tenant, "message": "unpaid"}, cluster.admin_token)
    assert answer["unconfirmedEdges"] == []
    assert cluster.refusal("WorkspaceService/List", token=key).reason == "TENANT_SUSPENDED"
    assert cluster.refusal("SandboxService/Run", {"argv": ["true"]}, **acting).reason == "TENANT_SUSPENDED"
    eventually(lambda: workspace()["state"] == "WORKSPACE_STATE_STOPPED", "the workspace to stop")
    assert workspace()["stateReason"] == "TENANT_SUSPENDED" and "unpaid" in workspace()["stateMessage"]

    cluster.api("TenantService/Resume", {"tenant": tenant}, cluster.admin_token)
    eventually(lambda: workspace()["state"] == "WORKSPACE_STATE_RUNNING", "the workspace to start")
    assert cluster.sh("a", "cat file", token=key).stdout == "kept\n"
    everyones = cluster.api("WorkspaceService/List", {"pageSize": 1000}, cluster.admin_token)["workspaces"]
    assert made["id"] in [item["id"] for item in everyones]

    cluster.api("TenantService/Delete", {"tenant": tenant}, cluster.admin_token)
    assert cluster.refusal("WorkspaceService/List", token=key).status == 401
    assert cluster.refusal("WorkspaceService/List", **acting).reason == "TENANT_NOT_FOUND"
    assert "never used again" in cluster.refusal("TenantService/Create", {"name": tenant}, cluster.admin_token).message
    disk = f"/proc/{cluster.spawner(made['node'])}/root/pool/disks/{made['id']}"
    eventually(lambda: not os.path.exists(disk) and os.path.exists(os.path.dirname(disk)), "its disk to go")
    eventually(lambda: made["id"] in cluster.cli("usage", "export", "--tenant", tenant).stdout, "its usage to stay")


def test_events_arrive_live_and_resume_after_a_crash_with_none_lost_or_repeated(own_cluster):
    cluster = own_cluster.up()
    _, stranger = cluster.new_tenant()
    with watch(cluster, cluster.token) as messages:
        assert "event" not in next(messages)
        cluster.cli("create", "a")
        created = next(messages)
    assert (created["event"]["type"], created["event"]["workspace"]) == ("workspace.created", "a")
    cluster.cli("expose", "a", "80")
    cluster.api("WorkspaceService/Update", {"workspace": "a", "resources": {"cpuMillicores": 500}})
    cluster.cli("unexpose", "a", "80")

    cluster.restart("scheduler")
    eventually(lambda: cluster.cli("rm", "a", check=False).returncode == 0, "the scheduler to answer")
    later = events(cluster, cluster.token, cursor=created["cursor"])
    assert types(later) == [
        "workspace.running", "route.created", "workspace.resized", "route.deleted", "workspace.deleted"]
    assert [event["id"] for event in later] == sorted(event["id"] for event in later)
    assert types(events(cluster, stranger, fromStart=True)) == ["tenant.created"]
    assert events(cluster, cluster.admin_token, cursor=created["cursor"]) == later


def test_a_cursor_whose_events_are_gone_says_so(cluster, onboard):
    tenant, key = onboard()
    first = events(cluster, key, fromStart=True)[0]
    cluster.api("TenantService/Update", {"tenant": tenant, "quota": {}}, cluster.admin_token)
    # As if 9,999 more had come: the next one pushes the oldest two out.
    fill = ("local last = redis.call('ZRANGE', KEYS[1], -1, -1)[1] "
            "for i = 1, 9999 do redis.call('ZADD', KEYS[1], 0, last .. '\\74\\4' .. string.format('%04d', i)) end")
    cluster.redis("EVAL", fill, "1", f"scheduler:events:{tenant}")
    cluster.api("TenantService/Update", {"tenant": tenant, "quota": {}}, cluster.admin_token)
    assert cluster.redis("ZCARD", f"scheduler:events:{tenant}").strip() == "10000"
    with watch(cluster, key, cursor=first["id"]) as messages:
        assert list(messages)[-1]["error"]["reason"] == "CURSOR_EXPIRED"
