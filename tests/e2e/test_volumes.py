"""Volumes and caches: what outlives a workspace, who may share it, and what it cannot be used for."""

import contextlib
import errno

import bothy
import pytest
from bothy import Mount, Resources, errors
from harness import eventually, unique
from host import MIB, pool_of

SMALL = Resources(cpu_millicores=200, memory_bytes=64 * MIB, disk_bytes=64 * MIB)


@pytest.fixture
def client(cluster):
    """A tenant's own, since its deletion takes its volumes along."""
    tenant, token = cluster.new_tenant()
    yield cluster.client(token=token, retry_for=0)
    cluster.api("TenantService/Delete", {"tenant": tenant}, cluster.admin_token)


def holder(client, *mounts, **options):
    return client.workspaces.create(unique("ws"), resources=SMALL, mounts=mounts, **options)


def out(result):
    assert result.exit_code == 0, result.stderr
    return result.stdout


def copies(cluster, volume):
    return [path for node in range(cluster.nodes)
            for path in pool_of(cluster, f"n{node + 1}").glob(f"volumes/{volume.id}*")]


def test_files_outlive_their_workspace_and_keep_their_owners(cluster, client):
    volume = client.volumes.create("data")
    first = holder(client, Mount(path="/data", volume="data"))
    out(first.run("echo kept >/data/mine && sudo touch /data/roots"))
    first.files.write_text("/data/by-call", "too")
    assert [(user.workspace, user.path) for user in client.volumes.get("data").users] == [(first.name, "/data")]
    first.delete()
    second = holder(client, Mount(path="//mnt/else where/", volume=volume.id))
    assert second.info().mounts[0].path == "/mnt/else where"
    assert out(second.run("cat mine; stat -c %n:%U *", cwd="/mnt/else where")) == \
        "kept\nby-call:user\nmine:user\nroots:root\n"
    second.stop()
    assert second.files.read_text("/mnt/else where/mine") == "kept\n"
    eventually(lambda: client.volumes.get("data").used_bytes > 0, "its use to be reported")

    with pytest.raises(errors.VolumeInUse, match=second.name):
        client.volumes.delete("data")
    second.volumes.detach("data")
    assert copies(cluster, volume)
    client.volumes.delete("data")
    eventually(lambda: not copies(cluster, volume), "its files to go")
    assert [event.type for event in client.events.watch(from_start=True, until_now=True) if event.volume == "data"] == \
        ["volume.created", "volume.deleted"]


def test_one_may_write_or_many_may_read(client):
    client.volumes.create("data")
    writing, reading = Mount(path="/data", volume="data"), Mount(path="/data", volume="data", read_only=True)
    writer = holder(client, writing)
    out(writer.run("echo shared >/data/file"))
    writer.stop()  # It still has the volume.
    for mount in (writing, reading):
        with pytest.raises(errors.VolumeInUse, match=writer.name):
            holder(client, mount)
        with pytest.raises(errors.VolumeInUse):
            client.run("true", mounts=[mount])
    writer.volumes.detach("data")

    for reader in [holder(client, reading), holder(client, reading)]:
        assert reader.files.read_text("/data/file") == "shared\n"
        assert "Read-only file system" in reader.run("touch /data/file", user="root").stderr
    assert out(client.run("cat /data/file", mounts=[reading])) == "shared\n"
    with pytest.raises(errors.VolumeInUse):
        writer.volumes.attach("/data", volume="data")
    assert len(list(client.workspaces.list())) == 3


def test_sandboxes_take_a_volume_in_turn(client):
    client.volumes.create("data")
    for count in range(1, 9):
        assert out(client.run("echo >>/data/runs; wc -l </data/runs", mounts=[Mount(path="/data", volume="data")])) == \
            f"{count}\n"


def test_attaching_ends_no_process_and_a_busy_volume_stays(client):
    client.volumes.create("data")
    ws = holder(client)
    bystander = ws.spawn(["sleep", "600"])
    out(ws.run("mkdir -p a/data; echo hidden >a/data/under"))
    for _ in range(2):
        ws.volumes.attach("/workspace/a/data", volume="data")
    assert ws.files.listdir("a/data") == []

    user = ws.spawn(["sleep", "600"], cwd="/workspace/a/data")
    with pytest.raises(errors.VolumeInUse, match="/workspace/a/data is in use"):
        ws.volumes.detach("data")
    assert [mount.volume for mount in ws.info().mounts] == ["data"]
    with pytest.raises(errors.VolumeInUse):
        holder(client, Mount(path="/data", volume="data"))
    user.signal(9)
    user.wait()
    out(ws.run("mv a b"))  # The mount goes along.
    ws.volumes.detach("data")
    assert ws.files.listdir("b/data") == ["under"] and not ws.info().mounts
    assert bystander.info().exited is None


def test_a_refused_resize_leaves_the_volumes_attached(client):
    client.volumes.create("data")
    ws = holder(client, Mount(path="/data", volume="data"))
    out(ws.run("head -c 40M /dev/urandom >big && sync big"))
    with pytest.raises(errors.FailedPrecondition):
        ws.update(resources=Resources(disk_bytes=16 * MIB))
    assert [mount.volume for mount in ws.info().mounts] == ["data"]


def test_a_cache_is_the_projects_and_many_write_it_at_once(client):
    pip = [Mount(path="/home/user/.cache/pip", cache="pip")]
    out(client.run("echo wheel >~/.cache/pip/a && mkdir ~/.cache/other", mounts=pip))
    ws = holder(client, *pip)
    assert out(client.run("cat ~/.cache/pip/a; touch ~/.cache/pip/b", mounts=pip)) == "wheel\n"
    assert ws.files.listdir("/home/user/.cache/pip") == ["a", "b"]
    assert out(client.run("ls ~/.cache/pip", mounts=pip, project="other")) == ""
    assert [(each.project, each.name, each.cache) for each in client.volumes.list()] == \
        [("default", "pip", True), ("other", "pip", True)]
    client.projects.delete("other")
    assert len(list(client.volumes.list())) == 1


FILL = "head -c 64M /dev/urandom >/data/big; sync"


def test_a_volume_has_a_size_and_a_full_one_can_be_emptied(client):
    client.volumes.create("data", size_bytes=32 * MIB)
    ws = holder(client, Mount(path="/data", volume="data"))
    full = ws.run(FILL + "; head -c 8M /dev/urandom >/data/more")
    assert "quota exceeded" in full.stderr and "a volume" in full.interruption.message
    assert (full.interruption.reason, full.interruption.limit_bytes) == ("DISK_FULL", 0)
    assert ws.files.stat("/data/big").size_bytes <= 32 * MIB
    out(ws.run("head -c 8M /dev/urandom >on-the-disk"))
    ws.files.remove("/data/big")
    eventually(lambda: ws.run("head -c 8M /dev/urandom >/data/again").exit_code == 0, "the room to be free")


def test_a_full_cache_is_emptied_for_its_next_user(client):
    client.volumes.create("npm", cache=True, size_bytes=32 * MIB)
    npm = [Mount(path="/data", cache="npm")]
    assert "quota exceeded" in client.run(FILL, mounts=npm).stderr
    eventually(lambda: out(client.run("ls /data", mounts=npm)) == "", "the cache to be emptied")


def test_a_volume_gives_no_way_round_its_quota(client):
    client.volumes.create("data")
    ws = holder(client, Mount(path="/data", volume="data"))
    script = """if 1:
        import fcntl, os
        SUBVOLUME_CREATE, FS_INFO, FICLONE = 0x5000940E, 0x8400941F, 0x40049409
        for request in (SUBVOLUME_CREATE, FS_INFO):
            try:
                fcntl.ioctl(os.open(".", os.O_RDONLY), request, bytearray(bytes(8) + b"sub".ljust(4088, b"\\0")))
            except OSError as error:
                print(error.errno)
        with open("a", "w+") as a, open("b", "w") as b:
            fcntl.ioctl(b, FICLONE, a.fileno())"""
    assert out(ws.run(["python3", "-c", script], cwd="/data", user="root")).split() == [str(errno.ENOTTY)] * 2
    assert ws.files.listdir("/data") == ["a", "b"]


@pytest.mark.parametrize("setup, path, error", [
    ("ln -s /proc/sys link", "/workspace/link", errors.FailedPrecondition),
    ("ln -s /dev link", "/workspace/link/new", errors.FailedPrecondition),
    ("ln -s / link", "/workspace/link", errors.FailedPrecondition),
    ("ln -s /proc/1/root link", "/workspace/link/new", errors.FailedPrecondition),
    ("touch file", "/workspace/file", errors.NotADirectory),
])
def test_a_place_that_cannot_take_a_volume_is_named_and_nothing_changes(client, setup, path, error):
    client.volumes.create("data")
    ws = holder(client)
    out(ws.run(setup))
    with pytest.raises(error, match=path):
        ws.volumes.attach(path, volume="data")
    assert not ws.info().mounts and not client.volumes.get("data").users
    assert "/volumes/" not in out(ws.run("cat /proc/self/mountinfo"))


def test_snapshots_leave_volumes_out_and_forks_keep_what_can_be_shared(client):
    for name in ("own", "shared"):
        client.volumes.create(name)
    ws = holder(client, Mount(path="/own", volume="own"), Mount(path="/shared", volume="shared", read_only=True),
                Mount(path="/cache", cache="c"))
    ws.snapshots.create("before")
    out(ws.run("touch /own/later /cache/later later"))
    ws.snapshots.restore("before")
    assert out(ws.run("ls /own/* /cache/*; ls")) == "/cache/later\n/own/later\n"
    fork = ws.fork()
    assert [mount.path for mount in fork.info().mounts] == ["/cache", "/shared"]
    assert out(fork.run("ls /own; ls /cache")) == "later\n"


def test_volumes_count_against_the_quota_of_disk(cluster):
    tenant, token = cluster.new_tenant()
    cluster.api("TenantService/Update", {"tenant": tenant, "quota": {"diskBytes": 100 * MIB}}, cluster.admin_token)
    client = cluster.client(token=token, retry_for=0)
    client.volumes.create("a", size_bytes=64 * MIB)
    assert client.volumes.create("a").size_bytes == 64 * MIB
    for refused in (lambda: client.volumes.create("b", size_bytes=64 * MIB), lambda: holder(client)):
        with pytest.raises(errors.QuotaExceeded):
            refused()
    client.volumes.delete("a")
    with pytest.raises(errors.QuotaExceeded):
        holder(client, Mount(path="/cache", cache="new"))
    assert not list(client.volumes.list())
    cluster.api("TenantService/Delete", {"tenant": tenant}, cluster.admin_token)


def test_volumes_outlast_a_nodelet_and_come_back_when_redis_has_lost_them(own_cluster, own_client):
    cluster, client = own_cluster, own_client
    kept, doomed = client.volumes.create("kept"), client.volumes.create("doomed")
    ws = holder(client, Mount(path="/data", volume="kept"), Mount(path="/doomed", volume="doomed"))
    out(ws.run("echo safe >/data/file"))
    cluster.restart("nodelet")
    assert ws.files.read_text("/data/file") == "safe\n"
    eventually(lambda: ws.info().state == "running", "the node to attach")
    for name in ("kept", "doomed"):
        ws.volumes.detach(name)
    client.volumes.delete("doomed")
    eventually(lambda: not copies(cluster, doomed), "its files to go")

    cluster.redis("DEL", "scheduler:volumes")
    cluster.restart("scheduler")

    def listed():
        with contextlib.suppress(bothy.Error):
            return [volume.id for volume in client.volumes.list()]

    assert eventually(listed, "the volume to be taken back") == [kept.id]
    assert out(client.run("cat /data/file", mounts=[Mount(path="/data", volume="kept")])) == "safe\n"
