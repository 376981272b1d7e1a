"""Tenants, tokens, workspaces and routes as the API shows them, and what survives the scheduler and Redis."""

import hashlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ApiError, eventually, unique


def answer_or_none(cluster, *call):
    try:
        return cluster.api(*call)
    except ApiError as error:
        assert error.code == "unavailable"
        return None


def nodes(cluster):
    return cluster.api("NodeService/List", token=cluster.admin_token)["nodes"]


def state_of(cluster, name):
    answer = answer_or_none(cluster, "WorkspaceService/Get", {"workspace": name})
    return answer and answer["workspace"]["state"]


def test_workspaces_are_spread_over_both_nodes(cluster, make_workspace):
    eventually(lambda: not any(node["sandboxCount"] for node in nodes(cluster)), "earlier sandboxes to end")
    names = [make_workspace() for _ in range(4)]
    placed = [cluster.api("WorkspaceService/Get", {"workspace": name})["workspace"]["node"] for name in names]
    assert set(placed) == {"n1", "n2"}
    assert [cluster.sh(name, "echo hi").stdout for name in names] == ["hi\n"] * 4
    assert all(int(node["reserved"]["memoryBytes"]) >= placed.count(node["name"]) << 29 for node in nodes(cluster))


def test_a_name_is_made_once_however_many_ask(cluster):
    name = unique("ws")
    request = {"name": name, "resources": {"memoryBytes": 64 << 20}}
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: cluster.api("WorkspaceService/Create", request), range(4)))
    assert sorted(answer["created"] for answer in answers) == [False, False, False, True]
    assert len({answer["workspace"]["id"] for answer in answers}) == 1
    assert {answer["workspace"]["state"] for answer in answers} == {"WORKSPACE_STATE_RUNNING"}
    error = cluster.refusal("WorkspaceService/Create", {"name": name, "resources": {"memoryBytes": 128 << 20}})
    assert error.reason == "ALREADY_EXISTS" and "memory limit" in error.message

    cluster.api("WorkspaceService/Delete", {"workspace": name})
    again = cluster.api("WorkspaceService/Create", request)["workspace"]
    assert again["id"] != answers[0]["workspace"]["id"]
    assert cluster.sh(name, "echo new").stdout == "new\n"
    cluster.api("WorkspaceService/Delete", {"workspace": again["id"]})


@pytest.mark.parametrize("request_, reason, words", [
    ({"name": "a/b"}, "INVALID_ARGUMENT", "letters, digits"),
    ({"project": "=cmd"}, "INVALID_ARGUMENT", "project's name"),
    ({"image": "ubuntu"}, "IMAGE_NOT_FOUND", "use one of: browser, data, default"),
    ({"env": {"A=B": "c"}}, "INVALID_ARGUMENT", "no = in it"),
    ({"labels": {"team": "a\nb"}}, "INVALID_ARGUMENT", "control characters"),
    ({"resources": {"memoryBytes": 512}}, "INVALID_ARGUMENT", "at least 16M"),
    ({"resources": {"memoryBytes": str(2**64 - 1)}}, "NO_CAPACITY", "ask for less"),
    ({"resources": {"cpuMillicores": 4000000}}, "NO_CAPACITY", "ask for less"),
])
def test_a_bad_workspace_is_refused_with_its_remedy(cluster, request_, reason, words):
    error = cluster.refusal("WorkspaceService/Create", request_)
    assert error.reason == reason and words in error.message


def test_lists_page_in_order_and_show_one_tenant_only(cluster, workspace):
    _, token = cluster.new_tenant()
    for name, project in [("c", "p"), ("a", "p"), ("b", "q")]:
        cluster.api("WorkspaceService/Create", {"name": name, "project": project}, token)

    def pages(**request):
        while True:
            page = cluster.api("WorkspaceService/List", request, token)
            yield [item["name"] for item in page["workspaces"]]
            if not page["nextPageToken"]:
                return
            request["pageToken"] = page["nextPageToken"]

    assert list(pages(pageSize=2)) == [["a", "b"], ["c"]]
    assert list(pages(pageSize=1, project="p")) == [["a"], ["c"]]
    foreign = cluster.api("WorkspaceService/Get", {"workspace": workspace})["workspace"]["id"]
    for method in ("WorkspaceService/Get", "WorkspaceService/Delete", "RouteService/List"):
        assert cluster.refusal(method, {"workspace": foreign}, token).reason == "WORKSPACE_NOT_FOUND"
    for name in "abc":
        cluster.api("WorkspaceService/Delete", {"workspace": name}, token)


def test_routes_are_set_listed_and_withdrawn(cluster, workspace):
    for port, public in [(8000, False), (443, False), (8000, True)]:
        cluster.api("RouteService/Create", {"workspace": workspace, "port": port, "public": public})
    routes = cluster.api("RouteService/List", {"workspace": workspace})["routes"]
    assert [(route["port"], route["public"]) for route in routes] == [(443, False), (8000, True)]
    assert routes[0]["url"] == f"https://443-{routes[0]['workspaceId']}.bothy.localhost:{cluster.port}"
    cluster.api("RouteService/Delete", {"workspace": workspace, "port": 443})
    assert cluster.refusal("RouteService/Delete", {"workspace": workspace, "port": 443}).reason == "ROUTE_NOT_FOUND"
    assert cluster.refusal("RouteService/Create", {"workspace": workspace, "port": 65536}).reason == "INVALID_ARGUMENT"


def test_redis_holds_a_tokens_hash_and_never_the_token(cluster):
    _, token = cluster.new_tenant()
    assert hashlib.sha256(token.encode()).hexdigest() in cluster.redis("HKEYS", "scheduler:tokens")
    stored = [file for file in (cluster.dir / "data" / "redis").rglob("*") if file.is_file()]
    assert stored and not any(token.encode() in file.read_bytes() for file in stored)


def test_a_repeated_idempotency_key_has_no_second_effect(cluster, workspace):
    uuid = ["cat", "/proc/sys/kernel/random/uuid"]
    calls = [
        ("TokenService/Create", {"tenant": "default"}, cluster.admin_token),
        ("SandboxService/Run", {"argv": uuid}, cluster.token),
        ("ProcessService/Run", {"workspace": workspace, "argv": uuid}, cluster.token),
    ]
    for call in calls:
        key = {"Idempotency-Key": unique("key")}
        first = cluster.api(*call, headers=key)
        assert [cluster.api(*call, headers=key) for _ in range(3)] == [first] * 3
        assert cluster.api(*call) != first
    error = cluster.refusal("ProcessService/Run", {"workspace": workspace, "argv": ["true"]}, headers=key)
    assert error.reason == "IDEMPOTENCY_KEY_REUSED"


def test_what_was_acknowledged_outlives_the_scheduler_and_redis(own_cluster):
    cluster = own_cluster.up()
    _, token = cluster.new_tenant()
    cluster.cli("create", "kept")
    cluster.cli("create", "deleted")
    cluster.sh("kept", "echo data >file")
    url = cluster.cli("expose", "kept", "80").stdout.strip()
    cluster.cli("rm", "deleted")
    cluster.restart("redis")
    cluster.restart("scheduler")
    eventually(lambda: state_of(cluster, "kept") == "WORKSPACE_STATE_RUNNING", "the node to attach")
    assert [item["name"] for item in cluster.api("WorkspaceService/List")["workspaces"]] == ["kept"]
    assert [route["url"] for route in cluster.api("RouteService/List", {"workspace": "kept"})["routes"]] == [url]
    assert cluster.api("WorkspaceService/List", token=token)["workspaces"] == []

    # Redis forgets the workspace. Its node does not, and absence never deletes.
    assert cluster.redis("DEL", "scheduler:workspaces").strip() == "1"
    cluster.restart("scheduler")
    eventually(lambda: (answer_or_none(cluster, "WorkspaceService/List") or {}).get("workspaces"), "its return")
    assert cluster.sh("kept", "cat file").stdout == "data\n"


def test_a_silent_nodes_workspaces_are_lost_until_it_returns(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "stays")
    cluster.cli("create", "goes")
    nodelet = cluster.pid("nodelet")
    os.kill(nodelet, signal.SIGSTOP)
    try:
        eventually(lambda: state_of(cluster, "stays") == "WORKSPACE_STATE_LOST", "the node to be missed")
        assert "no node is ready" in cluster.refusal("SandboxService/Run", {"argv": ["true"]}).message
        cluster.cli("rm", "goes")
    finally:
        os.kill(nodelet, signal.SIGCONT)
    eventually(lambda: state_of(cluster, "stays") == "WORKSPACE_STATE_RUNNING", "the node to return")
    eventually(lambda: nodes(cluster)[0]["workspaceCount"] == 1, "the node to carry out the deletion")
