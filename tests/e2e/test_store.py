"""Disks, snapshots and volumes on their way to the store and back. Here it is a directory, so its files can be seen."""

import shutil
import time

import bothy
import pytest
from archives import python
from conftest import temporary_cluster
from disks import names, pool_for, sh
from edge_tools import configure, fetch
from furniture import FURNISH, SURVEY
from harness import eventually, run
from host import MIB


@pytest.fixture(scope="module")
def cluster():
    with temporary_cluster(nodes=2) as own:
        own.up().down()
        for node in "n1", "n2":
            configure(own, f"nodelet-{node}", evict_after="1s", store_every="2s")
        yield own.up()


@pytest.fixture
def client(cluster):
    name, token = cluster.new_tenant()
    client = cluster.client(token=token)
    client.name, client.token, client.packs = name, token, cluster.dir / "data/store/data" / name
    yield client
    client.tenants.delete(name)
    for node in client.nodes.list():
        client.nodes.uncordon(node.name)


@pytest.fixture
def ws(client):
    return client.workspaces.create("w")


def stored_bytes(client):
    return sum(pack.stat().st_size for pack in client.packs.iterdir())


def evict(ws):
    ws.stop()
    eventually(lambda: ws.info().storage.store_only, "it to leave the node", 60)


def drain(cluster, ws):
    cluster.cli("admin", "node", "drain", node := ws.info().node, timeout=180)
    cluster.cli("admin", "node", "uncordon", node)
    assert ws.info().node != node


def test_a_long_stopped_workspace_leaves_the_node_and_returns_as_it_was(cluster, client, ws):
    python(ws, FURNISH)
    ws.snapshots.create("furnished")
    before = python(ws, SURVEY)
    sh(ws, "echo later >/tmp/later")
    evict(ws)
    assert not list(pool_for(cluster, ws).glob(f"*/{ws.id}/**/random"))
    assert "store" in cluster.cli("get", "w", token=client.token).stdout and names(ws) == ["furnished"]
    assert python(ws, SURVEY).splitlines() == before.splitlines() and not ws.info().storage.store_only
    assert [change.path for change in ws.snapshots.diff("furnished", paths=["/tmp/later"])] == ["/tmp/later"]
    evict(ws)
    assert python(ws.fork("copy", snapshot="furnished"), SURVEY).splitlines() == before.splitlines()
    ws.snapshots.restore("furnished")
    assert python(ws, SURVEY).splitlines() == before.splitlines() and not ws.files.exists("/tmp/later")


def test_what_changes_is_stored_unasked_and_what_does_not_costs_nothing(client, ws):
    sh(ws, "head -c 3M /dev/urandom >data")
    eventually(lambda: client.packs.exists() and stored_bytes(client) > 3 * MIB, "a round")
    ws.save()
    before = stored_bytes(client)
    ws.save()
    time.sleep(4)
    assert stored_bytes(client) == before and ws.info().storage.behind < 4
    sh(ws, "head -c 1M /dev/urandom >more")
    ws.stop()
    eventually(lambda: ws.info().storage.behind == 0, "the store to catch up")
    assert MIB < stored_bytes(client) - before < 2 * MIB


def test_only_what_has_changed_is_sent_even_after_a_move_or_a_fork(cluster, client, ws):
    sh(ws, "head -c 48M /dev/urandom >big")
    ws.save()

    def cost_of(workspace, script):
        before = stored_bytes(client)
        sh(workspace, script)
        workspace.save()
        return stored_bytes(client) - before

    overwrite = "dd if=/dev/urandom of=big bs=1M seek=20 count=1 conv=notrunc"
    assert MIB < cost_of(ws, overwrite) < 3 * MIB
    assert cost_of(ws, "(echo shifted; cat big) >new && mv new big") < 2 * MIB
    assert cost_of(ws, "cp big copy") < 2 * MIB
    assert cost_of(ws.fork("fork"), overwrite) < 3 * MIB
    drain(cluster, ws)
    assert MIB < cost_of(ws, overwrite) < 3 * MIB


def test_a_drain_moves_a_workspace_with_all_that_is_its_own(cluster, client):
    for name in "own", "shared":
        client.volumes.create(name)
    client.run("echo common >/data/file", mounts=[bothy.Mount(path="/data", volume="shared")], check=True)
    shared = bothy.Mount(path="/shared", volume="shared", read_only=True)
    writer = client.workspaces.create("writer", mounts=[shared, bothy.Mount(path="/data", volume="own"),
                                                        bothy.Mount(path="/cache", cache="pip")])
    reader = client.workspaces.create("reader", mounts=[shared])
    writer.services.create("web", "exec python3 -m http.server 8000", readiness=bothy.Readiness(port=8000))
    url = writer.routes.create(8000, public=True).url.rstrip("/")
    sh(writer, "echo old >page; echo cached >/cache/file")
    writer.snapshots.create("old")
    sh(writer, "echo new >page; echo kept >/data/file")
    reader.sleep()
    old, cursor = writer.info(), list(client.events.watch(from_start=True, until_now=True))
    drain(cluster, writer)
    new = writer.info()
    assert (new.id, new.generation, reader.info().node) == (old.id, old.generation + 1, new.node)
    assert client.volumes.get("shared").node == new.node and reader.info().state == "stopped"
    eventually(lambda: fetch(cluster, f"{url}/page").body == b"new\n", "its URL")
    assert sh(reader, "cat /shared/file") == "common\n" and sh(writer, "ls /cache") == ""
    sh(writer, "echo more >>/data/file")
    writer.snapshots.restore("old")
    assert sh(writer, "cat page /data/file") == "old\nkept\nmore\n"
    events = list(client.events.watch(from_start=True, until_now=True))[len(cursor):]
    assert sorted(event.type for event in events if event.type.endswith("moved")) == [
        "volume.moved", "volume.moved", "workspace.moved", "workspace.moved"]
    drain(cluster, writer)  # And back.
    assert sh(writer, "cat /data/file") == "kept\nmore\n" and writer.info().node == old.node
    assert names(writer) == ["old"]


def test_a_volume_that_only_sandboxes_use_is_stored_and_moves(cluster, client):
    client.volumes.create("results")
    mounts = [bothy.Mount(path="/data", volume="results")]
    client.run("echo first >/data/file", mounts=mounts, check=True)
    node = eventually(lambda: (volume := client.volumes.get("results")).storage and volume.storage.time and volume.node,
                      "it to be stored")
    cluster.cli("admin", "node", "drain", node, timeout=180)
    assert client.run("cat /data/file", mounts=mounts).stdout == "first\n"
    assert client.volumes.get("results").node != node and client.nodes.get(node).drained


def test_a_drain_with_nowhere_to_go_stops_nothing_and_says_why(cluster, client, ws):
    process, node = ws.spawn("sleep 1000"), ws.info().node
    for each in client.nodes.list():
        client.nodes.cordon(each.name)
    cluster.cli("admin", "node", "drain", node, "--no-wait")
    time.sleep(2)
    assert f"w is to leave {node}" in (shown := cluster.cli("admin", "explain", node).stdout) and "cordoned" in shown
    assert not process.info().exited and not client.nodes.get(node).drained
    assert "holds" in cluster.cli("admin", "node", "rm", node, check=False).stderr


def test_a_tree_that_cannot_be_stored_says_so_until_it_can(client, ws):
    python(ws, "import os\nfor _ in range(300): os.mkdir('deep'); os.chdir('deep')")
    with pytest.raises(bothy.errors.TooBig, match="256"):
        ws.save()
    assert "256" in ws.info().storage.error and ws.info().storage.time is None
    with pytest.raises(bothy.errors.TooBig, match="on its node, but not in the store"):
        ws.snapshots.create("deep")
    assert [snapshot.stored for snapshot in ws.snapshots.list()] == [False]
    sh(ws, "rm -r deep", user="root")
    with pytest.raises(bothy.errors.TooBig, match="delete the snapshot deep"):
        ws.save()
    ws.snapshots.delete("deep")
    assert ws.save().storage.error == ""


def test_a_damaged_pack_is_named_and_nothing_is_started_from_it(client, ws):
    before = sh(ws, "head -c 2M /dev/urandom >data; sha256sum data")
    evict(ws)
    pack = max(client.packs.iterdir(), key=lambda each: each.stat().st_size)
    whole = pack.read_bytes()
    pack.write_bytes(whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:])
    with pytest.raises(bothy.Error, match="damaged"):
        ws.start()
    pack.write_bytes(whole)
    eventually(lambda: ws.info().state == "running", "the next try")
    assert sh(ws, "sha256sum data") == before


def test_collection_spares_what_is_needed_and_what_is_young_whatever_redis_says(own_cluster, own_client):
    client, store = own_client, own_cluster.dir / "data/store"
    kept, gone = (client.workspaces.create(name) for name in ("kept", "gone"))
    first = sh(kept, "head -c 9M /dev/urandom >data; sha256sum data")
    kept.snapshots.create("first")
    second = sh(kept, "head -c 9M /dev/urandom >data; sha256sum data")
    sh(gone, "head -c 20M /dev/urandom >data")
    kept.stop(), kept.save(), gone.save()
    gone.delete()
    young = client.cluster.collect()
    assert young.removed_count == 0 and young.spared_bytes > 20 * MIB and young.needed_bytes > 18 * MIB
    own_cluster.down()
    configure(own_cluster, "scheduler", collect_after="1s")
    configure(own_cluster, "nodelet-n1", evict_after="1s")
    own_cluster.up()
    own_cluster.redis("DEL", "scheduler:workspaces")
    packs = set(store.glob("data/*/*"))
    counted = client.cluster.collect(dry_run=True)
    assert counted.removed_bytes > 20 * MIB and set(store.glob("data/*/*")) >= packs
    assert "not needed" in own_cluster.cli("admin", "collect").stdout
    assert sum(pack.stat().st_size for pack in store.glob("data/*/*")) < 20 * MIB
    evict(kept)
    assert sh(kept, "sha256sum data") == second
    kept.snapshots.restore("first")
    assert sh(kept, "sha256sum data") == first


def test_the_store_alone_brings_back_a_cluster_that_has_lost_redis_and_its_nodes_disks(own_cluster, own_client):
    _, revoked = own_cluster.new_tenant()
    own_cluster.api("TokenService/Revoke", {"token": revoked}, revoked)
    ws = own_client.workspaces.create("w")
    sh(ws, "echo saved >file")
    ws.snapshots.create("one")
    own_cluster.down()
    configure(own_cluster, "scheduler", node_loss_delay="1s")
    shutil.rmtree(own_cluster.dir / "data/redis/appendonlydir")
    [pool] = own_cluster.dir.glob("data/n1/**/pool.img")
    pool.unlink()
    own_cluster.up()
    eventually(lambda: ws.info().state == "running", "it to be filled from the store", 60)
    assert sh(ws, "cat file") == "saved\n" and names(ws) == ["one"] and ws.info().generation == 2
    assert own_cluster.refusal("WorkspaceService/List", {}, revoked).reason == "UNAUTHENTICATED"


def test_a_store_that_lacks_the_history_is_refused_until_the_operator_says_so(own_cluster, own_client):
    ws = own_client.workspaces.create("w")
    own_cluster.down()
    shutil.rmtree(own_cluster.dir / "data/store/control")
    refused = own_cluster.cli("up", "--dir", own_cluster.dir, check=False)
    assert refused.returncode and "The store is lost" in refused.stderr
    own_cluster.down()
    run("redis-server", "--port", 0, "--appendonly", "yes", "--unixsocket", "by-hand.sock", "--daemonize", "yes",
        "--pidfile", "by-hand.pid", "--dir", ".", cwd=(redis := own_cluster.dir / "data/redis"))
    by_hand = ["redis-cli", "-s", "by-hand.sock"]
    try:
        eventually(lambda: run(*by_hand, "DEL", "scheduler:position", cwd=redis, check=False).stdout == "1\n", "Redis")
    finally:
        run(*by_hand, "SHUTDOWN", "NOSAVE", cwd=redis)
    own_cluster.up()
    assert ws.save().state == "running"


def test_a_backup_brings_back_the_control_state(own_cluster, own_client, tmp_path):
    tenant, token = own_cluster.new_tenant()
    client = own_cluster.client(token=token)
    client.secrets.set("key", "hush-hush", exposed=True)
    ws = client.workspaces.create("w", egress=bothy.EgressPolicy(secrets=["key"]))
    url = ws.routes.create(8000).url
    sh(ws, "echo before >file")
    ws.save()
    own_cluster.cli("admin", "backup", "-o", backup := tmp_path / "backup")
    assert b"hush" not in backup.read_bytes() and token.encode() not in backup.read_bytes()
    assert backup.stat().st_mode & 0o077 == 0
    sh(ws, "echo after >>file")
    own_cluster.down()
    shutil.rmtree(own_cluster.dir / "data/redis/appendonlydir")
    shutil.rmtree(own_cluster.dir / "data/store/control")
    own_cluster.up()
    assert own_cluster.refusal("WorkspaceService/List", {}, token).reason == "UNAUTHENTICATED"
    (cut := tmp_path / "cut").write_bytes(backup.read_bytes()[:-1])
    assert "cannot use the backup" in own_cluster.cli("admin", "restore", "-i", cut, check=False).stderr
    assert "Restored" in own_cluster.cli("admin", "restore", "-i", backup).stdout
    assert sh(ws, "cat file; echo $KEY | rev") == "before\nafter\nhsuh-hsuh\n"
    assert [route.url for route in ws.routes.list()] == [url] and ws.save().storage.error == ""
    assert own_client.cluster.restore(backup.read_bytes()).restored_count == 0
    assert own_client.tenants.get(tenant).name == tenant
