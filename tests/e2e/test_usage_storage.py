"""What is metered beside a running container: stopped disks, snapshots, volumes, labels and creates."""

import bothy
import pytest
from disks import sh
from harness import eventually, unique
from host import MIB

DATA = 48 * MIB


@pytest.fixture
def owner(cluster):
    name, token = cluster.new_tenant()
    made = cluster.client(token=token)
    yield made
    made.tenants.delete(name)


def await_kept(owner, **expected):
    """In units of DATA, by "<name>_<kind>": the newest size of each, where that is not next to nothing."""
    def sizes():
        newest = {f"{row['resource'] or row['workspace']}_{row['kind']}": row["disk_bytes"] / DATA
                  for row in sorted(owner.usage.rows(), key=lambda row: row["time"])}
        return {name: round(size, 1) for name, size in newest.items() if size >= 0.05}

    eventually(lambda: sizes() == expected, f"{expected} to be charged", seconds=90)


def test_blocks_that_snapshots_and_forks_share_are_charged_once(owner):
    first = owner.workspaces.create("first")
    sh(first, f"head -c {DATA} /dev/urandom >data; sync")
    first.snapshots.create("one")
    first.snapshots.create("two")
    left, right = first.fork("left"), first.fork("right")  # Forks of one call are equally old.
    sh(right, f"head -c {DATA // 2} /dev/urandom >more; sync")
    await_kept(owner, first_workspace=1, right_workspace=0.5)
    sh(first, "rm data; sync")
    right.stop()
    await_kept(owner, left_workspace=1, right_workspace=0.5)
    for fork in left, right:
        fork.start()
        sh(fork, "rm -f data more; sync")
    await_kept(owner, first_snapshots=1)


def test_a_stopped_disk_and_a_volume_are_charged_for_their_bytes_alone(owner):
    owner.volumes.create("v")
    workspace = owner.workspaces.create("w", mounts=[bothy.Mount(path="/v", volume="v")])
    sh(workspace, f"head -c {DATA} /dev/urandom >data; head -c {2 * DATA} /dev/urandom >/v/data; sync; sync -f /v")
    workspace.stop()
    await_kept(owner, w_workspace=1, v_volume=2)
    stopped = eventually(lambda: [row for row in owner.usage.rows(workspace="w") if row["state"] == "stopped"][1:],
                         "a span")
    assert {(row["cpu_reserved_millicores"], row["memory_reserved_bytes"]) for row in stopped} == {(0, 0)}
    assert {line.meter for line in owner.usage.cost().lines} == {"cpu_reserved", "memory_reserved", "disk", "volumes"}


def test_usage_keeps_the_labels_that_it_had_and_the_key_that_made_it(cluster, owner):
    secret = owner.tokens.mint().secret
    agent = cluster.client(token=secret)
    workspace = agent.workspaces.create("w", labels={"team": "old", "stage": "1"})
    workspace.update(labels={"team": "new"})
    eventually(lambda: list(owner.usage.rows(labels={"team": "new"})), "a second with the new label")
    cluster.cli("update", "w", "--unlabel", "stage", "--label", "team=last", token=secret)
    assert workspace.info().labels == {"team": "last"}
    workspace.stop()
    workspace.start()
    workspace.delete()

    def teams():
        rows = list(owner.usage.rows(period="month", group_by=["label:team", "label:stage", "api_key"]))
        return [(row["label:team"], row["label:stage"], row["creates"], row["api_key"]) for row in rows]

    key = owner.tokens.identify().id
    eventually(lambda: teams() == [("last", "", 0, key), ("new", "1", 0, key), ("old", "1", 1, key)], "each label")


def test_a_create_that_fails_on_its_node_costs_nothing(owner):
    for create in owner.workspaces.create, lambda name, **options: owner.run(["true"], **options):
        with pytest.raises(bothy.Error, match="/etc/passwd"):
            create(unique("ws"), mounts=[bothy.Mount(path="/etc/passwd", cache="c")])
    for _ in range(4):  # They reach both nodes, and follow whatever those recorded before.
        owner.run(["true"], project="after")
    eventually(lambda: sum(row["creates"] for row in owner.usage.rows(project="after")) == 4, "the later sandboxes")
    assert [row for row in owner.usage.rows(project="default") if row["kind"] != "volume"] == []
