"""A workspace's time limit; and a lasting token and a route for every port, which go with the workspace."""

import contextlib
from datetime import datetime, timezone

import pytest
from bothy import TimeLimit, errors
from edge_tools import bearer, fetch
from harness import eventually, unique


def test_a_busy_workspace_is_deleted_at_its_limit_and_a_fork_has_its_own(client, new_workspace):
    workspace = new_workspace(time_limit=TimeLimit(after=3600))
    fork = workspace.fork(time_limit=TimeLimit(after=60, step="stop"))
    free = workspace.fork()
    limit = workspace.update(time_limit=TimeLimit(after=2)).limit_time
    with contextlib.suppress(errors.WorkspaceNotFound):  # It may be gone before the command's end is read.
        assert workspace.run("sleep 300").interruption
    assert datetime.now(timezone.utc) >= limit
    eventually(lambda: workspace.id not in [each.id for each in client.workspaces.list()], "it to go")
    assert (fork.info().limit_step, free.info().limit_time) == ("stop", None)
    assert fork.update(time_limit=TimeLimit(after=0)).limit_time is None
    with pytest.raises(errors.InvalidArgument, match="time_limit"):
        free.update(time_limit=TimeLimit(after=0.5))
    fork.delete()
    free.delete()


def test_a_sleep_or_a_stop_is_taken_once_though_the_nodelet_restarts(own_cluster, own_client):
    states = {"sleep": "asleep", "stop": "stopped"}
    for step, state in states.items():
        own_cluster.cli("create", step, "--time-limit", "1s", "--at-limit", step)
        eventually(lambda: own_client.workspace(step).info().state == state, step)
        own_cluster.sh(step, "sleep 0.3")
    assert "stop at 20" in own_cluster.cli("get", "stop").stdout
    own_cluster.cli("create", "later", "--time-limit", "3s")
    own_cluster.restart("nodelet")
    eventually(lambda: [(each.name, each.state) for each in own_client.workspaces.list()] == [
        ("sleep", "running"), ("stop", "running")], "only the last limit to be taken")


def test_a_lasting_token_is_given_again_and_ends_with_its_workspace_or_its_parent(cluster, client, new_workspace):
    workspace, other = new_workspace(), new_workspace()
    first = client.tokens.mint(workspace=workspace.name, lasting=True)
    assert first.token.expire_time is None
    assert cluster.cli("token", "mint", "--workspace", workspace.name, "--lasting").stdout == f"{first.secret}\n"
    assert client.tokens.mint("another", workspace=workspace.name, lasting=True).secret != first.secret
    parent = client.tokens.mint(lifetime=60)
    child = client.with_token(parent.secret).tokens.mint(workspace=other.id, lasting=True)
    assert child.token.expire_time == parent.token.expire_time
    with pytest.raises(errors.WorkspaceNotFound):
        client.with_token(first.secret).workspace(other.id).run("true")
    client.tokens.revoke(first.secret)
    second = client.tokens.mint(workspace=workspace.name, lasting=True)
    assert second.secret != first.secret and client.with_token(second.secret).workspace(workspace.id).info()
    workspace.delete()
    client.tokens.revoke(parent.secret)
    assert not {second.token.id, child.token.id} & {token.id for token in client.tokens.list()}
    for wrong in {}, {"workspace": other.id, "lifetime": 60}:
        with pytest.raises(errors.InvalidArgument, match="lasting"):
            client.tokens.mint(lasting=True, **wrong)


def test_a_route_for_every_port_yields_to_a_ports_own(cluster, ws):
    for port in 8000, 8001:
        ws.spawn(f"python -m http.server {port}")
        ws.wait_for_port(port)
    url = cluster.cli("expose", ws.name, "all", "--public").stdout.strip()

    def statuses(*options):
        return [fetch(cluster, url.replace("PORT", port), *options).status for port in ("8000", "8001", "8002")]
    assert statuses() == [200, 200, 502] and " all " in cluster.cli("routes", ws.name).stdout
    ws.routes.create(8001)
    assert statuses() == [200, 401, 502]
    ws.routes.create("all")
    assert (statuses(), statuses(*bearer(cluster.token))) == ([401] * 3, [200, 200, 502])
    with pytest.raises(errors.InvalidArgument, match="every port"):
        ws.routes.create("all", name=unique("name"))
    cluster.cli("unexpose", ws.name, "all")
    assert statuses(*bearer(cluster.token)) == [404, 200, 404]
    with pytest.raises(errors.RouteNotFound):
        ws.routes.delete("all")
