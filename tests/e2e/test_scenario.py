"""One piece of work through each client: create, upload, install, test, serve, snapshot, fork, and read the cost.
Each client ends by giving the fork's URL and the first workspace's cost."""

import functools
import re
from decimal import Decimal

import bothy
import pytest
from build_tools import tree
from edge_tools import fetch
from harness import BUILD, eventually, run
from mcp_tools import connected
from test_sdk_typescript import NODE, project  # The second is a fixture.

FILES = {
    "requirements.txt": "tiny==1.0\n",
    "app/__init__.py": "",
    "app/test_app.py": "import unittest\n\nclass Test(unittest.TestCase):\n    def test(self):\n        import tiny\n",
    "install": "pip install --cert ca.pem -r requirements.txt\n",
    "serve": "python -c 'import tiny' >index.html && exec python -m http.server 8000\n",
}


def through_python(cluster, token, folder, request):
    client = cluster.client(token=token)
    workspace = client.workspaces.create("first", egress=bothy.EgressPolicy(allow=["pypi"]))
    workspace.files.upload(f"{folder}/.")
    for command in "sh install", "python -m unittest":
        workspace.run(command, check=True)
    workspace.services.create("app", "sh serve", readiness=bothy.Readiness(port=8000))
    fork = workspace.fork("second", snapshot=workspace.snapshots.create("working").name)
    fork.wait_for_port(8000)
    return fork.routes.create(8000, public=True).url, eventually(lambda: workspace.cost().amount, "a cost")


def through_typescript(cluster, token, folder, request):
    return run(NODE, "scenario.mjs", folder, cwd=request.getfixturevalue("project"),
               env={**cluster.env, "BOTHY_TOKEN": token}).stdout.split()


def through_c(cluster, token, folder, request):
    return run(BUILD / "e2e/sdk_scenario", f"{folder}/.", env={**cluster.env, "BOTHY_TOKEN": token}).stdout.split()


def through_mcp(cluster, token, folder, request):
    with connected(cluster, "http", token) as agent:
        use = functools.partial(agent, workspace="first")
        use("create_workspace", allow_hosts=["pypi"])
        use("write_files", files={**FILES, "ca.pem": (folder / "ca.pem").read_text()})
        for command in "sh install", "python -m unittest":
            assert use("exec", command=command).startswith("Exit code 0")
        use("start_service", command="sh serve", port=8000)
        use("snapshot", snapshot="working")
        use("fork_workspace", new_name="second", snapshot="working")
        url = re.search(r"https://\S+",
                        use("start_service", workspace="second", command="sh serve", port=8000, public=True))
        return url[0], eventually(lambda: Decimal(re.search(r"cost (\S+)", use("get_workspace"))[1]), "a cost")


@pytest.mark.parametrize("through", [through_python, through_typescript, through_c, through_mcp])
def test_it_passes(linked_cluster, tenant, outside, tmp_path, request, through):
    folder = tree(tmp_path, {**FILES, "ca.pem": outside.ca})
    url, cost = through(linked_cluster, tenant.tokens.create().secret, folder, request)
    assert fetch(linked_cluster, url).body == b"from pip\n"
    first, second = tenant.workspace("first"), tenant.workspace("second").info()
    assert (second.origin_snapshot, second.id in url) == ("working", True)
    assert 0 < Decimal(cost) <= first.cost().amount
