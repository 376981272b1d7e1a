"""`bothy file`, and what all transfers share: progress, constant memory and no half files."""

import base64
import io
import json
import os
import re
import signal
import subprocess
import tarfile

import pytest
from cli_tools import WAIT, Terminal, assert_sentence, started
from harness import BOTHY, run


@pytest.fixture
def dev(workspace):
    return workspace


@pytest.fixture
def file(cluster, dev):
    return lambda verb, *argv, **options: cluster.cli("file", verb, dev, *argv, **options)


def test_a_file_is_written_and_read_by_range_under_any_name(file, tmp_path):
    name, data = os.fsdecode(b"new/odd \xff\n"), os.urandom(700_000)
    file("write", name, "--mode", "750", input=data, text=False)
    (tmp_path / "more").write_bytes(b"more")
    file("write", name, "--append", "-i", tmp_path / "more")
    assert file("cat", name, text=False).stdout == data + b"more"
    assert file("cat", name, "--offset", "1K", "--length", 3, text=False).stdout == data[1024:1027]
    assert file("cat", name, "--offset", "1G").stdout == ""
    answer = json.loads(file("cat", name, "--json", "--offset", len(data)).stdout)
    assert (base64.b64decode(answer["content"]), answer["info"]["mode"]) == (b"more", 0o750)
    file("cat", name, "-o", tmp_path / "back")
    assert ((tmp_path / "back").read_bytes(), (tmp_path / "back").stat().st_mode & 0o777) == (data + b"more", 0o750)
    assert_sentence(file("write", name, "--no-clobber", input="x", check=False), "odd")
    assert_sentence(file("cat", "absent", "-o", tmp_path / "absent", check=False), "absent")
    assert_sentence(file("cat", name, "-o", tmp_path, check=False), "is a directory")
    file("write", "empty")
    file("cat", "empty", "-o", tmp_path / "back")
    assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == {"back": 0, "more": 4}


def test_names_are_made_listed_moved_and_removed(cluster, dev, file):
    file("mkdir", "tree/a/deep", "tree/b", "--mode", "700")
    file("write", "tree/file", "-u", "root", input="12345")
    cluster.sh(dev, "ln -s file tree/link")
    rows = [line.split() for line in file("ls", "tree").stdout.splitlines()[2:]]
    assert [(row[0], row[1], " ".join(row[5:])) for row in rows] == [
        ("drwx------", "user", "b"), ("-rw-r--r--", "root", "file"), ("lrwxrwxrwx", "user", "link -> file")]
    assert file("ls", "tree/file").stdout.splitlines()[1].split() == rows[1]
    assert [info["name"] for info in json.loads(file("ls", "tree/file", "--json").stdout)["files"]] == ["file"]
    assert re.search(r"type: +symlink\ntarget: +file\n", file("stat", "tree/link").stdout)
    assert re.search(r"type: +regular\nbytes: +5\n", file("stat", "tree/link", "-L").stdout)
    assert_sentence(file("mv", "tree/link", "tree/file", "-n", check=False), "file")
    file("mv", "tree/file", "tree/b/moved")
    assert file("cat", "tree/b/moved").stdout == "12345"
    assert_sentence(file("rm", "tree/a", check=False), "tree/a")
    assert_sentence(file("rm", "", "-r", check=False), "empty")
    assert_sentence(file("rm", "absent", "tree/link", check=False), "absent")
    file("rm", "-rf", "absent", "tree/a")
    assert [info["name"] for info in json.loads(file("ls", "tree", "--json").stdout)["files"]] == ["b"]


def test_search_prints_and_exits_as_grep_does(cluster, dev, file):
    cluster.sh(dev, r"mkdir -p src/skip; printf 'one\n\tA.b\n' | tee src/skip/x.py src/y.txt > src/x.py")
    found = file("search", "a.B", "-Fi", "--in", "src", "--include", "*.py", "--exclude", "skip")
    assert found.stdout == "/workspace/src/x.py:2:\tA.b\n"
    assert file("search", "--in", "src", "--include", "*.txt").stdout == "/workspace/src/y.txt\n"
    assert file("search", "o.e", "-F", "--in", "src", check=False).returncode == 1
    assert "more than these 2" in file("search", "o.e", "--in", "src", "--max", 2).stderr
    lines = [*map(json.loads, file("search", "one", "--in", "src", "--max", 1, "--json").stdout.splitlines())]
    assert (lines[0]["lineNumber"], lines[1:]) == ("1", [{"truncated": True}])


def test_watch_says_when_it_is_in_place(cluster, dev, file):
    file("mkdir", "seen/inner", "seen/skip")
    with started(cluster, "file", "watch", dev, "seen", "-r", "--exclude", "skip") as watcher:
        assert watcher.stderr.readline() == b"bothy: watching\n"
        cluster.sh(dev, "cd seen; touch skip/no; ln -s x inner/a; mv inner/a b; rmdir inner")
        assert [watcher.stdout.readline() for _ in range(3)] == [
            b"created /workspace/seen/inner/a\n", b"moved /workspace/seen/inner/a -> /workspace/seen/b\n",
            b"removed /workspace/seen/inner/\n"]


def test_a_tree_goes_out_and_in_as_tar(cluster, dev, file, tmp_path):
    cluster.sh(dev, "mkdir -p app/bin; echo hi > app/bin/run")
    archive = file("tar", "app", text=False).stdout
    assert tarfile.open(fileobj=io.BytesIO(archive), mode="r:").extractfile("app/bin/run").read() == b"hi\n"
    file("untar", "plain", input=archive, text=False)
    file("tar", "app/.", "-z", "-o", tmp_path / "app.tgz")
    assert (tmp_path / "app.tgz").read_bytes()[:2] == b"\x1f\x8b"
    assert json.loads(file("untar", "zipped", "-i", tmp_path / "app.tgz", "--json").stdout)["contentBytes"] == "3"
    assert cluster.sh(dev, "cat plain/app/bin/run zipped/bin/run").stdout == "hi\nhi\n"
    assert "--output" in json.loads(file("tar", "--json", check=False).stderr)["message"]
    for verb, option in (("tar", b"--output"), ("untar", b"--input")):
        with Terminal(cluster, "file", verb, dev) as terminal:
            assert terminal.finish() == 125 and option in terminal.screen


def test_progress_shows_only_at_a_terminal_and_is_taken_away(cluster, dev, tmp_path):
    (tmp_path / "big").write_bytes(bytes(3 << 20))
    for argv in (("cp", tmp_path / "big", f"{dev}:"), ("cp", f"{dev}:big", tmp_path / "back"),
                 ("file", "write", dev, "big", "-i", tmp_path / "big"),
                 ("file", "cat", dev, "big", "-o", tmp_path / "back")):
        with Terminal(cluster, *argv) as terminal:
            assert terminal.finish() == 0
            assert re.fullmatch(rb"(\r[^\r]* of 3 MiB \(\d+%\)[^\r]*)+\r\x1b\[K", terminal.screen), argv
        assert cluster.cli(*argv).stderr == ""


def test_a_transfer_is_twice_the_memory_that_the_cli_may_have(cluster, dev):
    if b"__asan_init" in BOTHY.read_bytes():
        pytest.skip("AddressSanitizer maps more than any such limit")
    script = """ulimit -d 49152; head -c 100M /dev/zero | "$0" file write "$1" huge &&
                "$0" file cat "$1" huge | "$0" exec "$1" -i wc -c && "$0" file tar "$1" huge | tar -xO | wc -c"""
    assert run("sh", "-c", script, BOTHY, dev, env=cluster.env).stdout.split() == [str(100 << 20)] * 2
    assert "range" in cluster.cli("file", "cat", dev, "huge", "--json", check=False).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_write_changes_nothing(cluster, dev, file, number):
    file("write", "kept", input="old")
    with started(cluster, "file", "write", dev, "kept", stdin=subprocess.PIPE, bufsize=0) as writer:
        for _ in range(64):  # More than fits on the way, so some has arrived.
            writer.stdin.write(bytes(1 << 16))
        writer.send_signal(number)
        writer.stdin.close()
        assert writer.wait(WAIT) == -number
    assert file("cat", "kept").stdout == "old"
