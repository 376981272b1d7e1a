"""SnapshotService/Export and Import, and the confinement of the program behind them."""

import concurrent.futures
import contextlib
import json
import os
import signal
import struct
import tarfile
import threading
from pathlib import Path

import bothy
import pytest
from archives import (children, compress, entry, export, keepers, make_tar, manifest_of, peak_resident_bytes,
                      python, status)
from furniture import FURNISH, SURVEY, acl
from harness import BUILD, eventually, run, unique
from host import pool_of, read

MIB = 1 << 20
SMALL_DISK = bothy.Resources(disk_bytes=16 * MIB)


@pytest.fixture(scope="module")
def furnished(client):
    with client.sandbox() as workspace:
        python(workspace, FURNISH)
        workspace.snapshots.create("furnished")
        yield workspace


@pytest.fixture(scope="module")
def small(client):
    with client.sandbox(resources=SMALL_DISK) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def manifest(small):
    return manifest_of(small)


def assert_nothing_is_left(cluster, workspace):
    node = workspace.info().node
    assert list(workspace.snapshots.list()) == []
    eventually(lambda: not list(pool_of(cluster, node).glob(f"s*/{workspace.id}*/**/upper")), "the draft to go")
    assert keepers(cluster, workspace) == []


def test_a_disk_arrives_on_another_node_as_it_was(furnished, new_workspace):
    # A workspace goes to the emptier node.
    others = (new_workspace() for _ in range(8))
    other = next(each for each in others if each.info().node != furnished.info().node)
    archive = export(furnished, "furnished")
    assert len(archive) < MIB
    made = other.snapshots.import_archive(archive, "copy", labels={"from": "afar"}, keep=True)
    assert (made.name, made.labels, made.keep, made.workspace_id) == ("copy", {"from": "afar"}, True, other.id)
    other.snapshots.restore("copy")
    assert python(other, SURVEY).splitlines() == python(furnished, SURVEY).splitlines()
    assert other.run("ls -A /etc/skel; ls /etc/debian_version /etc/profile.d").stdout == "only\n"
    assert export(other, "copy") == archive


def test_an_export_can_be_piped_into_an_import_and_forked(furnished, ws):
    ws.snapshots.import_archive(furnished.snapshots.export_archive(), "piped")
    fork = ws.fork(unique("fork"), snapshot="piped")
    try:
        assert python(fork, SURVEY) == python(furnished, SURVEY)
    finally:
        fork.delete()
    furnished.snapshots.import_archive(export(ws, "piped"), "back")
    assert list(furnished.snapshots.diff("furnished", "back")) == []


def test_gnu_tar_reads_an_export_and_can_make_an_import(furnished, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "disk.tar.zst").write_bytes(export(furnished))
    said = run("tar", "-xf", "../disk.tar.zst", "--xattrs", "--xattrs-include=user.*", "--warning=no-timestamp",
               cwd=tmp_path / "out").stderr
    assert all("hdrcharset" in line for line in said.splitlines()) and len(said.splitlines()) <= 5
    digest = Path("/var/lib/bothy-images/names/default").read_text().strip()
    assert json.loads((tmp_path / "out/manifest.json").read_text()) == {
        "format": "bothy-snapshot", "version": 1, "image": {"name": "default", "digest": digest}}
    root = tmp_path / "out/root"
    assert {".wh.debian_version", ".wh.profile.d", "shells", "skel"} <= set(os.listdir(root / "etc"))
    assert sorted(os.listdir(root / "etc/skel")) == [".wh..wh..opq", "only"]
    setuid, plain, sparse = ((root / "workspace" / name).stat() for name in ("setuid", "plain", "sparse"))
    assert (setuid.st_mode, setuid.st_uid, setuid.st_gid) == (0o106755, 65535, 4242)
    assert (plain.st_nlink, plain.st_mtime_ns) == (3, 1234567890_123456789)
    assert sparse.st_size == 1 << 36 and sparse.st_blocks < 1000
    assert os.getxattr(root / "workspace/plain", "user.plain") == b"1"
    for name in (b"raw\xff\xfe", "café".encode(), b"\xed\xa0\xbd\xed\xb8\x80"):
        assert (root / "workspace" / os.fsdecode(name)).read_bytes() == name

    (root / "workspace/third").write_text("edited")
    remade = run("tar", "--zstd", "--sparse", "-c", "./manifest.json", "./root", cwd=tmp_path / "out", text=False)
    furnished.snapshots.import_archive(remade.stdout, "remade")
    assert [change.path for change in furnished.snapshots.diff("furnished", "remade")] == [
        "/workspace/plain", "/workspace/sticky/second", "/workspace/third"]


def test_a_socket_is_left_out_and_still_hides_what_it_replaced(ws):
    python(ws, """import os, socket
os.remove("/etc/shells"); os.mkdir("new")
for path in "/etc/shells", "new/socket": socket.socket(socket.AF_UNIX).bind(path)""")
    ws.snapshots.restore(ws.snapshots.import_archive(export(ws)))
    assert python(ws, "import os; print(os.listdir('new'), os.path.lexists('/etc/shells'))") == "[] False\n"


def test_an_archive_may_omit_parents_and_come_in_any_order(ws, manifest):
    tar = make_tar(manifest, entry("root/workspace/a/one", b"1", uid=1000), entry("root/etc/.wh.shells"),
                   entry("root/workspace/a", type=tarfile.DIRTYPE, mode=0o500, mtime=77), entry("root/new/.wh.nothing"),
                   entry("root/workspace/a/two", b"2", pax_headers={"SCHILY.xattr.security.selinux": "label"}))
    two_frames = compress(tar[:2000]) + compress(tar[2000:])
    ws.snapshots.restore(ws.snapshots.import_archive(bytes([byte]) for byte in two_frames))
    seen = ws.run("stat -c '%n %u %a' . /new; stat -c '%a %Y' a; cat a/*; ls -A /new /etc/shells", user="root").stdout
    assert seen == ". 1000 755\n/new 0 755\n500 77\n12/new:\n"


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=target)


def with_xattr(name, value, **fields):
    headers = {f"SCHILY.xattr.{name}": value.decode(errors="surrogateescape")}
    return entry("root/etc", **{"type": tarfile.DIRTYPE, **fields}, pax_headers=headers)


BAD_ENTRIES = {
    "climbs": ([entry("root/../escaped")], "could lead outside"),
    "is absolute": ([entry("/root/escaped")], "outside root/"),
    "is beside the root": ([entry("work/escaped")], "outside root/"),
    "goes through a link": ([link("root/up", ".."), entry("root/up/escaped")], "/up as a directory"),
    "overwrites a link": ([link("root/up", "../escaped"), entry("root/up", b"x")], "/up twice"),
    "changes a link's target's mode": ([link("root/up", ".."), entry("root/up", type=tarfile.DIRTYPE)], "/up as a"),
    "hard link climbs": ([link("root/x", "root/../layer0/etc/shadow", tarfile.LNKTYPE)], "could lead outside"),
    "hard link through a link": ([link("root/up", "/layer0/etc"), link("root/x", "root/up/shadow", tarfile.LNKTYPE)],
                                 "no earlier file"),
    "hard link to a whiteout": ([entry("root/etc/.wh.shells"), link("root/x", "root/etc/shells", tarfile.LNKTYPE)],
                                "no earlier file"),
    "block device": ([entry("root/disk", type=tarfile.BLKTYPE, devmajor=7)], "device /disk"),
    "overlay's own whiteout": ([entry("root/etc", type=tarfile.CHRTYPE)], "device /etc"),
    "redirect": ([with_xattr("trusted.overlay.redirect", b"/root")], "trusted.overlay.redirect"),
    "escaped attribute": ([with_xattr("%74rusted.overlay.metacopy", b"")], "trusted.overlay.metacopy"),
    "uid": ([entry("root/x", uid=65536)], "ids from 0 to 65535"),
    "gid that wraps": ([entry("root/x", gid=1 << 32)], "ids from 0 to 65535"),
    "uid in an ACL": ([with_xattr("system.posix_acl_access", acl(65536))], "posix_acl_access"),
    "uid in a default ACL": ([with_xattr("system.posix_acl_default", acl(65536))], "posix_acl_default"),
    "another root's capability": ([with_xattr("security.capability", struct.pack("<6I", 3 << 24, 1, 0, 0, 0, 70000),
                                              type=tarfile.REGTYPE)], "security.capability"),
    "mount point": ([link("root/proc", "/etc")], "directory /proc"),
    "hidden mount point": ([entry("root/.wh.dev")], "directory /dev"),
    "root is a file": ([entry("root")], "directory /;"),
    "opaque root": ([entry("root/.wh..wh..opq")], "whole image"),
    "whiteout of the parent": ([entry("root/etc/.wh...")], "no possible path"),
    "long name": ([entry("root/" + "n" * 256)], "no possible path"),
}


@pytest.mark.parametrize("case", BAD_ENTRIES)
def test_an_archive_gets_no_more_than_its_tenant_had(small, manifest, case):
    entries, words = BAD_ENTRIES[case]
    with pytest.raises(bothy.errors.BadArchive, match=words):
        small.snapshots.import_archive(compress(make_tar(manifest, entry("root/fine", b"1"), *entries)), "bad")
    assert list(small.snapshots.list()) == []


def test_a_damaged_archive_is_refused_whole(cluster, small, manifest):
    tar = make_tar(manifest, entry("root/one", os.urandom(300_000)), entry("root/two", b"2"))
    whole, second = compress(tar), tar.index(b"root/two")
    for archive, words in [
            (b"", "is empty"), (tar, "not compressed with zstd"), (whole[:200_000], "cut short"),
            (whole[:-1], "cut short"), (whole + b"junk and more", "corrupt"),
            (whole[:150_000] + bytes([whole[150_000] ^ 1]) + whole[150_001:], "corrupt"),
            (compress(tar[:second]), "cut short"), (compress(tar[:200_000]), "no sound tar"),
            (compress(tar.replace(b"root/two", b"root/twi")), "no sound tar"), (whole + whole, "goes on after its end"),
            (compress(tar, "--long=30"), "without --long"), (compress(b"words" * 999), "no sound tar"),
            (compress(make_tar(None, entry("root/one"))), "does not start with manifest.json"),
            (compress(make_tar({"format": "bothy-snapshot", "version": 1})), "bad manifest.json")]:
        with pytest.raises(bothy.errors.BadArchive, match=words):
            small.snapshots.import_archive(archive, "damaged")
    with pytest.raises(bothy.errors.UnsupportedVersion, match="version 2"):
        small.snapshots.import_archive(compress(make_tar({**manifest, "version": 2})))
    assert_nothing_is_left(cluster, small)


def test_an_import_stays_within_the_disk(cluster, small, manifest):
    note = {"SCHILY.xattr.user.note": "n" * 12000}
    padding = compress(bytes(64 * MIB))
    for archive, error, words in [
            (compress(make_tar(manifest, entry("root/zeros", bytes(17 * MIB)))), bothy.errors.DiskFull, "16 MiB"),
            (compress(make_tar(manifest, *(entry(f"root/{n}", pax_headers=note) for n in range(3000)))),
             bothy.errors.DiskFull, "16 MiB"),
            (compress(make_tar(manifest)) + padding * 5, bothy.errors.TooBig, "expands to over 256 MiB"),
            (compress(make_tar(manifest, entry("root/" + "d/" * 256 + "file"))), bothy.errors.TooBig, "256 levels")]:
        with pytest.raises(error, match=words):
            small.snapshots.import_archive(archive)
    assert_nothing_is_left(cluster, small)


def test_a_full_disk_can_be_exported_and_imported_again(new_workspace):
    full = new_workspace(resources=SMALL_DISK)
    assert "quota" in full.run("head -c 20M /dev/urandom > filler").stderr
    before = full.run("sha256sum filler").stdout
    full.stop()
    full.snapshots.restore(full.snapshots.import_archive(export(full)))
    assert full.info().state == "stopped"
    assert full.run("sha256sum filler && rm filler", check=True).stdout == before


def test_another_image_must_be_allowed_and_a_name_must_be_free(ws, manifest):
    other = {**manifest, "image": {"name": "elsewhere", "digest": "sha256:" + "0" * 64}}
    archive = compress(make_tar(other, entry("root/workspace/file", b"1")))
    with pytest.raises(bothy.errors.ImageMismatch, match="elsewhere.*default"):
        ws.snapshots.import_archive(archive, "it")
    first = ws.snapshots.import_archive(archive, "it", allow_other_image=True)
    with pytest.raises(bothy.errors.AlreadyExists):
        ws.snapshots.import_archive(archive, "it", allow_other_image=True)
    with pytest.raises(bothy.errors.BadArchive):
        ws.snapshots.import_archive(archive[:-1], "it", allow_other_image=True, replace=True)
    assert [each.id for each in ws.snapshots.list()] == [first.id]
    second = ws.snapshots.import_archive(archive, "it", allow_other_image=True, replace=True)
    assert [each.id for each in ws.snapshots.list()] == [second.id]
    with pytest.raises(bothy.errors.SnapshotNotFound):
        export(ws, first.id)


@contextlib.contextmanager
def held_imports(workspace, archive, count=1):
    """Imports that have sent all but their last byte. Gives a function that sends it and returns their futures."""
    go = threading.Event()

    def pieces():
        yield archive[:-1]
        go.wait()
        yield archive[-1:]

    def release():
        go.set()
        return futures

    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(workspace.snapshots.import_archive, pieces()) for _ in range(count)]
        try:
            yield release
        finally:
            go.set()


def confined_pair(cluster, workspace):
    """The keeper and the worker of the only run, once both are confined."""
    [keeper] = eventually(lambda: keepers(cluster, workspace), "bothy-tree")
    return eventually(lambda: next(((keeper, pid) for pid in children(keeper) if all(
        "NoNewPrivs:\t1" in read(f"/proc/{each}/status") for each in (keeper, pid))), None), "its worker")


def test_the_program_is_confined(cluster, ws, manifest):
    with held_imports(ws, compress(make_tar(manifest))) as release:
        keeper, worker = confined_pair(cluster, ws)
        nodelet = status(keeper)["PPid"]
        for kind in ("user", "pid", "mnt", "net", "ipc", "uts", "cgroup"):
            assert os.readlink(f"/proc/{worker}/ns/{kind}") != os.readlink(f"/proc/{nodelet}/ns/{kind}")
        assert sorted(os.listdir(f"/proc/{worker}/root")) == ["disk0", "layer0", "own"]
        mounts = [line.split() for line in read(f"/proc/{worker}/mountinfo").splitlines()]
        assert [mount[4] for mount in mounts if not mount[5].startswith("ro,")] == ["/disk0"] and len(mounts) == 4
        for pid, capabilities in [(keeper, 1 << 21), (worker, 0x8000001B)]:
            facts = status(pid)
            assert set(facts["Uid"].split() + facts["Gid"].split()) == {str(0x7FFF0000)}
            assert (int(facts["CapPrm"], 16), facts["Seccomp"]) == (capabilities, "2")
        held = [os.readlink(link) for link in Path(f"/proc/{worker}/fd").iterdir()]
        assert sorted(path for path in held if path[0] == "/" and path != "/dev/null" and "nodelet" not in path) == [
            "/disk0", "/layer0", "/own"]
        limits = {line[:26].strip(): line[26:].split()[0] for line in read(f"/proc/{worker}/limits").splitlines()}
        assert limits["Max cpu time"] == str(60 + 4096 // 8)
        assert "asan" in BUILD.name or limits["Max address space"] == str(512 * MIB)
        assert release()[0].result().workspace_id == ws.id


def test_calls_beyond_a_tenants_share_wait_their_turn(cluster, ws, manifest):
    share = 4
    with held_imports(ws, compress(make_tar(manifest)), share + 2) as release:
        eventually(lambda: len(keepers(cluster, ws)) == share, "a full share")
        assert not any(len(keepers(cluster, ws)) > share for _ in range(5))
        assert len({future.result().id for future in release()}) == share + 2


@pytest.mark.parametrize("victim, signal_number, error", [
    (0, signal.SIGKILL, "Unavailable"), (1, signal.SIGKILL, "Unavailable"), (1, signal.SIGXCPU, "CpuTimeExceeded")],
    ids=["keeper", "worker", "cpu"])
def test_an_import_whose_program_dies_makes_nothing(cluster, small, manifest, victim, signal_number, error):
    impatient = cluster.client(retry_for=0).workspace(small.id)
    with held_imports(impatient, compress(make_tar(manifest, entry("root/file", b"1")))) as release:
        pair = confined_pair(cluster, small)
        os.kill(pair[victim], signal_number)
        eventually(lambda: not any(read(f"/proc/{pid}/cmdline") for pid in pair), "both to end")
        with pytest.raises(getattr(bothy.errors, error)):
            release()[0].result()
    assert_nothing_is_left(cluster, small)


def test_a_slow_reader_holds_an_export_back_and_may_leave(cluster, ws):
    ws.run("head -c 150M /dev/urandom > large", check=True)
    stream = ws.snapshots.export_archive()
    next(stream)
    _, worker = confined_pair(cluster, ws)
    written = [None]
    eventually(lambda: written.append(read(f"/proc/{worker}/io")) or len(set(written[-5:])) == 1, "it to wait")
    assert int(written[-1].split()[3]) < 64 * MIB
    assert "asan" in BUILD.name or peak_resident_bytes(worker) < 64 * MIB
    stream.close()
    eventually(lambda: not keepers(cluster, ws), "the program to end")
    assert_nothing_is_left(cluster, ws)

    stream = ws.snapshots.export_archive()
    next(stream)
    pair = confined_pair(cluster, ws)
    ws.delete()
    eventually(lambda: not any(read(f"/proc/{pid}/cmdline") for pid in pair), "the program to end")
    with pytest.raises(bothy.errors.WorkspaceNotFound):
        list(stream)


def test_the_program_dies_with_its_nodelet(own_cluster, manifest):
    client = own_cluster.up().client(retry_for=0)
    workspace = client.workspaces.create("importer")
    archive = compress(make_tar(manifest, entry("root/file", b"1")))
    with held_imports(workspace, archive) as release:
        pair = confined_pair(own_cluster, workspace)
        own_cluster.restart("nodelet")
        eventually(lambda: not any(read(f"/proc/{pid}/cmdline") for pid in pair), "both to end")
        with pytest.raises(bothy.errors.Unavailable):
            release()[0].result()
    workspace = own_cluster.client().workspace("importer")
    eventually(lambda: workspace.info().state == "running", "the node to return")
    assert_nothing_is_left(own_cluster, workspace)
    assert workspace.snapshots.import_archive(archive, "again").name == "again"
