"""Files and trees into and out of a real workspace."""

import hashlib
import json
import os
import random
import stat
import struct
import subprocess

import pytest
from bothy import Resources, errors
from bothy.v1 import file_pb2
from harness import BOTHY, eventually

MIB = 1 << 20


def describe(root):
    """All that a copy must keep."""
    def entry(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return status.st_mode, status.st_mtime_ns, content, path.is_file() and status.st_nlink

    return {str(path.relative_to(root)): entry(path) for path in [root, *root.rglob("*")]}


def upload(cluster, *messages):
    """FileService/Upload as a Connect stream of JSON. Returns the response, or the error."""
    body = b"".join(struct.pack(">BI", 0, len(text)) + text for text in (json.dumps(m).encode() for m in messages))
    answer = cluster.curl("--oauth2-bearer", cluster.token, "-H", "Content-Type: application/connect+json",
                          "--data-binary", "@-", f"{cluster.url}/bothy.v1.FileService/Upload", input=body,
                          text=False).stdout
    first = json.loads(answer[5:5 + struct.unpack(">I", answer[1:5])[0]])
    return first.get("error", first)


def test_tree_comes_back_as_it_went(cluster, workspace, tmp_path):
    tree = tmp_path / "tree"
    for name in ("empty", "locked/deep"):
        (tree / name).mkdir(parents=True)
    files = {"locked/deep/tool": (b"#!/bin/sh\necho ran\n", 0o755), "caf\udce9 *\n": (b"", 0o600),
             "large": (random.Random(1).randbytes(9 * MIB + 1), 0o444), **{f"f{n}": (b"x", 0o644) for n in range(300)}}
    for name, (content, mode) in files.items():
        (tree / name).write_bytes(content)
        (tree / name).chmod(mode)
    (tree / "link").symlink_to("/etc/passwd")
    os.link(tree / "large", tree / "locked/twin")
    (tree / "locked").chmod(0o555)

    cluster.cli("cp", tree, f"{workspace}:new/place")
    assert cluster.sh(workspace, "find new ! -user user; new/place/locked/deep/tool").stdout == "ran\n"
    cluster.cli("cp", f"{workspace}:new/place", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(tree)


def test_destination_is_read_as_cp_reads_it(cluster, workspace, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("x")
    for source, destination in [("d", ""), ("d", "named"), ("d", "named"), ("d/.", "flat"), ("d/f", "slash/")]:
        cluster.cli("cp", f"{tmp_path}/{source}", f"{workspace}:{destination}")
    found = cluster.sh(workspace, "find * -type f").stdout.split()
    assert sorted(found) == ["d/f", "flat/f", "named/d/f", "named/f", "slash/f"]
    cluster.cli("cp", f"{workspace}:flat", tmp_path / "d")
    cluster.cli("cp", f"{workspace}:named/.", tmp_path / "d")
    assert sorted(describe(tmp_path / "d")) == [".", "d", "d/f", "f", "flat", "flat/f"]
    assert cluster.cli("cp", f"{workspace}:d/f", "/dev/stdout").stdout == "x"


def test_permissions_are_those_of_the_calling_user(cluster, workspace, tmp_path):
    (tmp_path / "f").write_text("x")
    for source, destination, words in [(tmp_path / "f", f"{workspace}:/etc/f", "/etc/f: Permission denied"),
                                       (f"{workspace}:/etc/shadow", tmp_path, "/etc/shadow: Permission denied"),
                                       (f"{workspace}:absent", tmp_path, "/workspace/absent: No such file")]:
        result = cluster.cli("cp", source, destination, check=False)
        assert result.returncode != 0 and words in result.stderr
    assert os.listdir(tmp_path) == ["f"]
    cluster.cli("cp", "--user", "root", tmp_path / "f", f"{workspace}:/etc/f")
    assert cluster.sh(workspace, "stat -c %U /etc/f").stdout == "root\n"


def test_download_brings_no_setuid_bit_or_pipe_and_follows_no_earlier_link(cluster, workspace, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    cluster.sh(workspace, f"mkdir t; cd t; touch tool; chmod 6755 tool; mkfifo pipe; ln -s {outside} door")
    cluster.cli("cp", f"{workspace}:t", tmp_path)
    assert sorted(os.listdir(tmp_path / "t")) == ["door", "tool"]
    assert stat.S_IMODE((tmp_path / "t/tool").stat().st_mode) == 0o755
    cluster.sh(workspace, "cd t; rm door; mkdir door; touch door/f")
    result = cluster.cli("cp", f"{workspace}:t", tmp_path, check=False)
    assert result.returncode != 0 and "symbolic link" in result.stderr
    assert os.listdir(outside) == []


def test_api_puts_files_at_their_own_paths_in_parts(cluster, workspace):
    first = {"workspace": workspace, "files": [{"path": "/tmp/a/b", "content": "YQ==", "mode": 0o700},
                                               {"path": "c", "content": "Yg==", "more": True}]}
    assert upload(cluster, first, {"files": [{"content": "Yw=="}]}) == {"fileCount": "2", "contentBytes": "3"}
    assert cluster.sh(workspace, "cat /tmp/a/b c; stat -c ' %a' /tmp/a/b c").stdout == "abc 700\n 644\n"
    assert "c was not written" in upload(cluster, first)["message"]
    assert cluster.sh(workspace, "ls -A; cat c").stdout == "c\nbc"


def test_file_larger_than_the_workspaces_memory_goes_both_ways(cluster, make_workspace, tmp_path):
    workspace = make_workspace("--memory", "32M")
    content = random.Random(2).randbytes(MIB) * 96
    (tmp_path / "large").write_bytes(content)
    cluster.cli("cp", tmp_path / "large", f"{workspace}:")
    (tmp_path / "large").unlink()
    cluster.cli("cp", f"{workspace}:large", tmp_path)
    assert hashlib.sha256((tmp_path / "large").read_bytes()).digest() == hashlib.sha256(content).digest()


def test_every_call_that_moves_content_fits_the_smallest_workspace(new_workspace):
    ws = new_workspace(resources=Resources(memory_bytes=16 * MIB))
    assert ws.info().resources.memory_bytes == 16 * MIB
    part = random.Random(3).randbytes(MIB // 2).hex().encode()
    digest = hashlib.sha256(part * 40).hexdigest()
    ws.files.write_bytes("/etc/apt/large", [part] * 40, user="root")
    ws.files.move("/etc/apt", "/etc/moved", user="root")
    ws.files.upload_tar(list(ws.files.download_tar("/etc/moved/large")), "unpacked")
    assert hashlib.sha256(ws.files.read_bytes("unpacked/large")).hexdigest() == digest
    assert [match.line for match in ws.files.search(part[-40:].decode(), path="unpacked")] == [part[:1024]]


def test_download_is_measured_on_request(ws, stubs):
    ws.run("mkdir -p t/d; head -c 1000000 /dev/zero >t/f; ln t/f t/d/twin; echo >t/d/g; ln -s f t/link", check=True)
    for measure, total in [(True, 1000001), (False, 0)]:
        request = file_pb2.FileServiceDownloadRequest(workspace=ws.name, path="t", measure=measure)
        first, *rest = stubs.file.Download(request)
        assert first.total_bytes == total and {message.total_bytes for message in rest} == {0}
        assert sum(len(file.content) for message in [first, *rest] for file in message.files) == 1000001


def test_trees_cross_a_volumes_border(client, ws, tmp_path):
    volume = client.volumes.create(ws.name, size_bytes=64 * MIB)
    ws.volumes.attach("/workspace/t/data", volume=volume.name)
    try:
        (tmp_path / "t/data").mkdir(parents=True)
        (tmp_path / "t/f").write_text("x")
        os.link(tmp_path / "t/f", tmp_path / "t/data/twin")
        ws.files.upload(tmp_path / "t", ".", user="root")
        ws.run("mkdir d; echo y >d/g; ln d/g d/h", check=True)
        ws.files.move("d", "t/data/d")
        assert ws.run("ls; cd t; cat f data/twin data/d/g; stat -c %h data/d/h").stdout == "t\nxxy\n2\n"
        for call in (lambda: ws.files.move("t", "/dev/shm/t", user="root"),
                     lambda: ws.files.remove("t", recursive=True, user="root")):
            with pytest.raises(errors.FailedPrecondition, match="/workspace/t/data: something is mounted there"):
                call()
        ws.files.move("t/data/d", "back")
        assert ws.run("ls -A /dev/shm; ls t/data; cat back/h").stdout == "twin\ny\n"
    finally:
        ws.delete()
        client.volumes.delete(volume.name)


def test_stop_in_the_middle_of_a_write_leaves_the_old_file(ws):
    ws.files.write_text("f", "old")

    def content():
        yield from [bytes(MIB)] * 24  # More than the buffers on the way can hold.
        ws.stop()
        yield b"the rest"

    with pytest.raises((errors.Aborted, errors.Unavailable)):
        ws.files.write_bytes("f", content())
    assert ws.run("ls -A; cat f").stdout == "f\nold"


@pytest.fixture
def sparse_file(tmp_path):
    def make(size):
        with open(tmp_path / "f", "wb") as file:
            file.truncate(size)
        return tmp_path / "f"

    return make


def test_full_disk_is_named_and_the_old_file_stays(cluster, make_workspace, sparse_file):
    workspace = make_workspace("--disk", "64M")
    resources = cluster.api("WorkspaceService/Get", {"workspace": workspace})["workspace"]["resources"]
    assert int(resources["diskBytes"]) == 64 * MIB
    cluster.sh(workspace, "echo old >f")
    result = cluster.cli("cp", sparse_file(96 * MIB), f"{workspace}:f", check=False)
    assert result.returncode != 0 and "/workspace/f" in result.stderr and "larger disk" in result.stderr
    assert cluster.sh(workspace, "ls -A; cat f").stdout == "f\nold\n"


def test_interrupted_upload_leaves_nothing(cluster, workspace, sparse_file):
    with subprocess.Popen([BOTHY, "cp", sparse_file(2048 * MIB), f"{workspace}:in/"], env=cluster.env) as client:
        try:
            eventually(lambda: cluster.sh(workspace, "test -d in", check=False).returncode == 0, "the upload to begin")
        finally:
            client.kill()
    gone = "! grep -qsx bothy-files /proc/[0-9]*/comm"
    eventually(lambda: cluster.sh(workspace, gone, check=False).returncode == 0, "the transfer to end")
    assert cluster.sh(workspace, "ls -A in").stdout == ""
