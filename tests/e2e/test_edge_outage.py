"""The edge while the scheduler or a node is away."""

import os
import re
import signal

from edge_tools import APP_PORT, bearer, expose, fetch, reconfigure_edge, restart_edge, running_curl, start_app, stopped
from harness import eventually


def run_true(cluster, workspace="web", token=None):
    return fetch(cluster, f"{cluster.url}/bothy.v1.ProcessService/Run", "-H", "Content-Type: application/json",
                 *bearer(token or cluster.token), body=f'{{"workspace":"{workspace}","argv":["true"]}}'.encode())


def test_workspaces_serve_and_execute_without_the_scheduler(own_cluster):
    cluster = own_cluster.up()
    reconfigure_edge(cluster, drain_timeout="1s")
    cluster.cli("create", "web")
    public, private = start_app(cluster, "web"), expose(cluster, "web", APP_PORT + 1, public=False)
    # The edge saves its copy as it stops, so the kill below cannot come too early. What is open then is cut.
    request = '{"workspace":"web","argv":["sleep","3600"]}'
    with running_curl(cluster, f"{public}/two-lines") as page, running_curl(
            cluster, f"{cluster.url}/bothy.v1.ProcessService/Exec", "--json", request, *bearer(cluster.token)) as call:
        assert page.stdout.readline() == b"first\n" and b"started" in call.stdout.readline()
        restart_edge(cluster, signal.SIGTERM)
        assert page.wait() > 0 and b"the edge is stopping" in call.stdout.read()

    def assert_serving():
        assert fetch(cluster, public).status == 200
        assert fetch(cluster, private, *bearer(cluster.token)).refusal() == (502, "NOTHING_LISTENS")
        assert run_true(cluster).json()["exitCode"] == 0

    with stopped(cluster.pid("scheduler")):
        assert_serving()
        unknown = run_true(cluster, "other")
        assert unknown.refusal() == (404, "WORKSPACE_NOT_FOUND") and "scheduler is away" in unknown.json()["message"]
        restart_edge(cluster, signal.SIGKILL)
        assert_serving()

        # The time without the scheduler counts from before the restart.
        reconfigure_edge(cluster, offline_token_lifetime="1s")
        expired = run_true(cluster)
        assert expired.refusal() == (503, "UNAVAILABLE") and "offline_token_lifetime" in expired.json()["message"]
        assert fetch(cluster, private, *bearer(cluster.token)).refusal() == (503, "UNAVAILABLE")
        assert fetch(cluster, public).status == 200

    eventually(lambda: run_true(cluster).status == 200, "the edge to find the scheduler again")
    assert "scheduler is away" not in run_true(cluster, "other").json()["message"]

    # With no scheduler to hear of it, a node that has died is found out by dialling it.
    with stopped(cluster.pid("scheduler")), stopped(parent_of(nodelet := cluster.pid("nodelet"))):
        os.kill(nodelet, signal.SIGKILL)
        away = fetch(cluster, private, *bearer(cluster.token))
        assert away.refusal() == (503, "UNAVAILABLE") and "node n1" in away.json()["message"]


def parent_of(pid):
    """For a program, its supervisor, which would start it again."""
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(r"PPid:\s+(\d+)", status.read())[1])
