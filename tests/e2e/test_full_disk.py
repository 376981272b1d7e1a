"""A workspace whose disk is full. Each filler is bounded, and runs once the quota has been seen from outside."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from bothy import errors
from disks import SMALL, SMALL_BYTES, quota, sh
from harness import eventually
from host import MIB

# Each write that fails leaves less room than it wanted, so the sizes fall.
TOPS_UP = """
import os
for size in (65536, 4096, 1500, 1500, 0, 0):
    for number in range(12000):
        try:
            with open(f"crumbs/{os.urandom(8).hex()}", "wb") as file:
                file.write(b"x" * size)
        except OSError:
            break
    os.system("sync -f .")
"""
FILLERS = {
    "a file of its own": "head -c 20M /dev/zero >big",
    "a file of the image": "head -c 20M /dev/zero >>/etc/issue",
    "small files": "cd crumbs; head -c 14M /dev/zero >most; head -c 6M /dev/zero | split -b 2000 -a 4",
}


def fill(cluster, ws, filler):
    assert quota(cluster, ws) == SMALL_BYTES
    sh(ws, "mkdir -p crumbs; echo precious >note")
    assert "quota exceeded" in ws.run(FILLERS[filler], user="root").stderr
    sh(ws, ["python3", "-c", TOPS_UP])
    assert_full(ws)


def assert_full(ws):
    assert "quota exceeded" in ws.run("mkdir one-more").stderr


@pytest.mark.parametrize("filler, culprit", zip(FILLERS, ["big", "/etc/issue", "crumbs"]))
def test_it_starts_and_its_files_can_be_fetched_and_removed(cluster, new_workspace, tmp_path, filler, culprit):
    ws = new_workspace(resources=SMALL)
    ws.services.create("idle", ["sleep", "600"])
    fill(cluster, ws, filler)
    ws.stop()
    assert ws.start().state == "running"
    eventually(lambda: "sleep 600" in sh(ws, r"cat /proc/[0-9]*/cmdline | tr '\0' ' '"), "the service to run")
    assert ws.files.read_text("note") == "precious\n"
    assert ws.files.download(culprit, tmp_path / "fetched").content_bytes > 8 * MIB
    with pytest.raises(errors.DiskFull):
        ws.files.write_bytes("note", bytes(MIB))
    ws.files.remove(culprit, recursive=True, user="root")
    assert not ws.files.exists(culprit)
    ws.files.write_bytes("again", bytes(8 * MIB))
    assert ws.files.read_text("note") == "precious\n"
    eventually(lambda: quota(cluster, ws) == SMALL_BYTES, "the quota to be the limit")


def test_the_images_files_can_be_removed_many_at_once_and_the_limit_stays(cluster, new_workspace):
    ws = new_workspace(resources=SMALL)
    fill(cluster, ws, "a file of its own")
    assert "quota exceeded" in ws.run("rm /usr/bin/yes", user="root").stderr
    paths = [f"/usr/bin/{name}" for name in ("yes", "tac", "nl", "od", "pr", "fmt")] + ["/usr/share/common-licenses"]
    with ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(lambda path: ws.files.remove(path, recursive=True, user="root"), paths))
    assert not any(map(ws.files.exists, paths))
    eventually(lambda: quota(cluster, ws) == SMALL_BYTES, "the loan to be repaid")
    assert "quota exceeded" in ws.run("head -c 1M /dev/zero >more").stderr


def test_it_can_be_snapshotted_forked_and_restored(cluster, new_workspace):
    ws = new_workspace(resources=SMALL)
    ws.snapshots.create("empty")
    fill(cluster, ws, "a file of the image")
    ws.snapshots.create("full")
    child = ws.fork()
    try:
        assert child.files.read_text("note") == "precious\n"
        assert_full(child)
    finally:
        child.delete()
    ws.snapshots.restore("empty")
    ws.files.write_bytes("again", bytes(8 * MIB))
    ws.snapshots.restore("full")
    assert ws.files.read_text("note") == "precious\n"
    assert_full(ws)
    ws.snapshots.delete("full")
