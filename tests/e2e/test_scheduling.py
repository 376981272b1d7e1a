"""Where work goes, and what it does while there is no room: labels, spread, dedication, cordons and the queue."""

import concurrent.futures
import contextlib
import time

import bothy
import pytest
from conftest import temporary_cluster
from edge_tools import configure
from harness import SLOWNESS, eventually, unique

SLOTS = 3  # On each node.
NOW = bothy.Scheduling(queue_timeout=0)
PATIENT = bothy.Scheduling(queue_timeout=120 * SLOWNESS)


@pytest.fixture(scope="module")
def cluster():
    with temporary_cluster(nodes=2) as own:
        own.up().down()
        for node in "n1", "n2":
            configure(own, f"nodelet-{node}", containers_max=SLOTS)
        yield own.up()


@pytest.fixture
def admin(cluster):
    admin = cluster.client(retry_for=0)
    yield admin
    for node in admin.nodes.list():
        admin.nodes.uncordon(node.name)
        admin.nodes.update(node.name, labels=dict.fromkeys(node.labels), open_to_all=True)


@pytest.fixture
def new_tenant(cluster, admin):
    with contextlib.ExitStack() as made:
        def make():
            name, token = cluster.new_tenant()
            made.callback(admin.tenants.delete, name)
            client = cluster.client(token=token, retry_for=0)
            client.name, client.token = name, token
            return client

        yield make
    eventually(lambda: not any(node.workspace_count or node.sandbox_count for node in admin.nodes.list()), "room")


@pytest.fixture
def pool():
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        yield pool


def make(client, name=None, **scheduling):
    return client.workspaces.create(name or unique("w"), scheduling=bothy.Scheduling(**scheduling))


def fill(client):
    return [make(client) for _ in range(2 * SLOTS)]


def test_labels_choose_the_node_and_one_that_no_node_has_is_refused_at_once(cluster, admin, new_tenant):
    tenant = new_tenant()
    cluster.cli("admin", "node", "update", "n2", "--label", "gpu=yes", "--label", "zone=b")
    assert admin.nodes.get("n2").labels == {"gpu": "yes", "zone": "b"}
    cluster.cli("create", "first", "--node-label", "gpu=yes", token=tenant.token)
    assert make(tenant, node_labels={"gpu": "yes", "zone": "b"}).info().node == "n2"
    assert tenant.workspace("first").info().node == "n2"
    assert tenant.workspace("first").info().scheduling.node_labels == {"gpu": "yes"}
    with pytest.raises(bothy.errors.NoCapacity, match="node_labels"):
        make(tenant, node_labels={"gpu": "yes", "zone": "a"}, queue_timeout=600)
    with pytest.raises(bothy.errors.NoCapacity, match="node_labels"):
        tenant.run("true", scheduling=bothy.Scheduling(node_labels={"gpu": "no"}))


def test_a_spread_outweighs_free_room(admin, new_tenant):
    tenant = new_tenant()
    admin.nodes.cordon("n2")
    make(tenant), make(tenant)
    admin.nodes.uncordon("n2")
    assert [make(tenant, spread="web").info().node for _ in range(2)] == ["n2", "n1"]


def test_a_dedicated_node_has_only_its_tenant_and_that_tenant_no_other_node(cluster, new_tenant):
    owner, other = new_tenant(), new_tenant()
    cluster.cli("admin", "node", "update", "n2", "--dedicate-to", owner.name)
    others = [make(other) for _ in range(SLOTS)]
    assert {each.info().node for each in others} == {"n1"}
    with pytest.raises(bothy.errors.NoCapacity):
        other.run("true", scheduling=NOW)
    others[0].delete()
    assert {make(owner).info().node for _ in range(SLOTS)} == {"n2"}
    with pytest.raises(bothy.errors.NoCapacity):
        owner.run("true", scheduling=NOW)
    cluster.cli("admin", "node", "update", "n2", "--open-to-all")
    assert owner.run("true").exit_code == 0
    refused = cluster.cli("admin", "node", "update", "n2", "--dedicate-to", "nobody", check=False)
    assert "nobody" in refused.stderr


def test_a_cordoned_node_keeps_its_work_and_takes_no_more(cluster, admin, new_tenant, pool):
    tenant = new_tenant()
    first = make(tenant)
    cluster.cli("admin", "node", "cordon", node := first.info().node)
    assert "cordoned" in cluster.cli("admin", "node", "ls").stdout
    assert node not in {make(tenant).info().node for _ in range(SLOTS)}
    waiting = pool.submit(tenant.workspaces.create, "late", scheduling=PATIENT)
    [wait] = eventually(lambda: admin.cluster.explain().waits, "the request to queue")
    assert sorted(wait.node_reasons.values()) == ["cordoned", "full"] and first.run("true").exit_code == 0
    cluster.cli("admin", "node", "uncordon", node)
    assert waiting.result().info().node == node


def test_tenants_take_turns_in_a_full_cluster_and_explain_says_why(cluster, admin, new_tenant, pool):
    greedy, modest, holders = new_tenant(), new_tenant(), fill(new_tenant())
    assert cluster.cli("admin", "explain").stdout == "Nothing waits.\n"
    requests = {}
    for client, name in (greedy, "g1"), (greedy, "g2"), (greedy, "g3"), (modest, "m1"), (modest, "m2"):
        requests[name] = pool.submit(client.workspaces.create, name, scheduling=PATIENT)
        eventually(lambda: admin.cluster.explain(name).waits, "the request to queue")
    shown = cluster.cli("admin", "explain", "g3").stdout
    assert f"{greedy.name}: a new workspace g3" in shown and "number 3" in shown and "n1 full" in shown
    assert admin.cluster.explain().total_count == 5
    served = []
    for holder in holders[:5]:
        holder.delete()
        served += eventually(lambda: [name for name in requests if requests[name].done() and name not in served], "one")
    assert served == ["g1", "m1", "g2", "m2", "g3"]
    assert all(request.result().info().state == "running" for request in requests.values())


def test_a_request_waits_until_its_deadline_and_leaves_nothing(cluster, admin, new_tenant, pool):
    tenant = new_tenant()
    holders = fill(tenant)
    began = time.monotonic()
    with pytest.raises(bothy.errors.NoCapacity, match="free"):
        make(tenant, queue_timeout=1.5)
    assert time.monotonic() - began >= 1.5
    assert "free" in cluster.cli("run", "--queue", "never", "--", "true", token=tenant.token, check=False).stderr
    timed_out = cluster.refusal("SandboxService/Run", {"argv": ["true"]}, tenant.token, {"Connect-Timeout-Ms": "1500"})
    assert timed_out.reason in ("NO_CAPACITY", "DEADLINE_EXCEEDED")
    eventually(lambda: not admin.cluster.explain().waits, "the queue to empty")
    assert len(list(tenant.workspaces.list())) == len(holders)
    # More sandboxes than there is room for pass through the one free place.
    holders[0].delete()
    runs = [pool.submit(tenant.run, f"echo {n}", scheduling=PATIENT) for n in range(12)]
    assert [each.result().stdout for each in runs] == [f"{n}\n" for n in range(12)]
