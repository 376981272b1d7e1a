"""The CLI's commands for what lasts: sleep and stop, snapshots, forks and volumes."""

import json
import re

import pytest
from cli_tools import assert_sentence
from harness import run, unique


@pytest.fixture
def cli(cluster):
    """The CLI of a new tenant, so that names can be plain."""
    tenant, token = cluster.new_tenant()
    yield lambda *argv, **options: cluster.cli(*argv, token=token, **options)
    cluster.cli("admin", "tenant", "rm", tenant, "--yes")


def shown(cli, *argv):
    return dict(re.findall(r"^([^:]+): +(.*)$", cli(*argv).stdout, re.MULTILINE))


def names(result):
    return [line.split()[0] for line in result.stdout.splitlines()[1:]]


def test_get_shows_the_deadline_and_what_last_moved_it(cli):
    cli("create", "dev", "--idle", "10m", "--stop-after", "1h30m", "--keep-snapshots", 3)
    cli("file", "write", "dev", "a")
    fields = shown(cli, "get", "dev")
    assert [fields[key] for key in ("sleep after", "stop after", "expire after")] == ["10m", "1h30m", "never"]
    assert re.fullmatch(r"sleep at \S+Z \(in (9|10)m\)", fields["deadline"])
    assert fields["last active"].endswith("by CALL: FileService/Write")
    options = ("--idle", "off", "--expire-after", "30d", "--snapshots-expire-after", "2d", "--memory", "300M")
    changed = json.loads(cli("update", "dev", *options, "--json").stdout)["workspace"]
    assert (changed["retention"], changed["idle"]["expireAfter"]) == ({"maxCount": 3, "maxAge": "172800s"}, "2592000s")
    fields = shown(cli, "update", "dev", "--stop-after", "never", "--keep-snapshots", "all")
    assert (fields["sleep after"], fields["memory"], fields["snapshots"]) == ("never", "300 MiB", "each is kept for 2d")
    assert shown(cli, "get", "dev")["deadline"].startswith("expire at ")


def test_workspaces_sleep_stop_and_start(cli):
    def states():
        return [shown(cli, "get", name)["state"].split()[0] for name in "ab"]

    for name in "ab":
        cli("create", name)
    cli("exec", "a", "-d", "-c", "echo last words; sleep 600")
    cli("wait", "a", "--line", "words")
    assert_sentence(cli("sleep", "a", "absent", "b", check=False), "absent")
    assert states() == ["asleep", "asleep"]
    cli("stop", "a", "--stay-stopped", "--grace", "1s")
    assert cli("logs", "a").stdout == "last words\n" and states() == ["stopped", "asleep"]
    assert_sentence(cli("exec", "a", "true", check=False), "start")
    started = [json.loads(line)["workspace"]["state"] for line in cli("start", "a", "b", "--json").stdout.splitlines()]
    assert started == ["WORKSPACE_STATE_RUNNING"] * 2


def test_a_snapshot_is_compared_forked_restored_and_deleted(cli, tmp_path):
    cli("create", "dev")
    cli("exec", "dev", "-c", "echo one > a; echo x > gone; touch tool")
    assert cli("snapshot", "dev", "clean", "--keep", "--label", "k=v").stdout == "clean\n"
    assert_sentence(cli("snapshot", "dev", "clean", check=False), "clean")
    cli("exec", "dev", "-c", r"echo two > a; rm gone; chmod 755 tool; mkdir new; printf '\0' > new/bin")
    assert cli("diff", "dev", "clean", ".", "--brief").stdout.splitlines() == [
        "M /workspace/a", "D /workspace/gone", "A /workspace/new/", "A /workspace/new/bin",
        "M /workspace/tool (mode 644 -> 755)"]
    later = cli("snapshot", "create", "dev").stdout.strip()
    patch = cli("diff", "dev", "clean", "--to", later, "/workspace").stdout
    assert "A /workspace/new/bin (binary)\n" in patch
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/a").write_text("one\n")
    (tmp_path / "workspace/gone").write_text("x\n")
    run("patch", "-p1", input=patch, cwd=tmp_path)
    assert {path.name: path.read_text() for path in (tmp_path / "workspace").iterdir()} == {"a": "two\n"}

    assert cli("fork", "dev", "x", "y", "-e", "WHO=fork", "--label", "a=b").stdout == "x\ny\n"
    assert cli("exec", "y", "-c", "cat a; echo $WHO").stdout == "two\nfork\n"
    many = cli("fork", "dev", "--count", 2, "--snapshot", "clean").stdout.split()
    assert [cli("file", "cat", name, "a").stdout for name in many] == ["one\n"] * 2
    assert shown(cli, "get", many[0])["fork of"].startswith(shown(cli, "get", "dev")["id"] + " at ")
    cli("restore", "dev", "clean")
    assert cli("file", "cat", "dev", "a").stdout == "one\n"
    listed = cli("snapshot", "ls", "dev")
    assert names(listed) == ["clean", later] and re.search(r"^clean .* kept .* k=v$", listed.stdout, re.MULTILINE)
    assert_sentence(cli("snapshot", "rm", "dev", "absent", later, check=False), "absent")
    assert names(cli("snapshot", "ls", "dev")) == ["clean"]


def test_an_export_is_imported_elsewhere(cli, tmp_path):
    for name in ("dev", "ls"):
        cli("create", name)
    cli("file", "write", "dev", "a", input="saved")
    cli("snapshot", "dev", "s")
    cli("file", "write", "dev", "a", input="now")
    cli("snapshot", "export", "dev", "s", "-o", tmp_path / "s.tar.zst")
    assert (tmp_path / "s.tar.zst").stat().st_mode & 0o777 == 0o600
    assert cli("snapshot", "import", "ls", "copy", "-i", tmp_path / "s.tar.zst").stdout == "copy\n"
    cli("restore", "ls", "copy")
    assert cli("file", "cat", "ls", "a").stdout == "saved"
    archive = cli("snapshot", "export", "dev", text=False).stdout
    assert cli("snapshot", "import", "ls", "half", input=archive[:-20], text=False, check=False).returncode == 125
    cli("snapshot", "import", "ls", "copy", "--replace", "--allow-other-image", input=archive, text=False)
    cli("restore", "ls", "copy")
    assert (cli("file", "cat", "ls", "a").stdout, names(cli("snapshot", "ls", "ls"))) == ("now", ["copy"])


def test_volumes_and_caches_outlive_what_mounts_them(cli):
    project = ("--project", unique("p"))
    assert cli("volume", "create", "data", "--size", "64M", "--label", "k=v", *project).stdout == "data\n"
    cli("run", *project, "-v", "data:/data", "--cache", "pip:/pip", "-c", "echo d > /data/f; echo c > /pip/f")
    cli("create", "dev", *project, "--volume", "data:/in:ro")
    cli("volume", "attach", "dev", "pip:/cache", "--cache")
    assert cli("exec", "dev", "-c", "cat /in/f /cache/f; ! touch /in/g").stdout == "d\nc\n"
    assert [shown(cli, "get", "dev")[key] for key in ("volume", "cache")] == ["data:/in:ro", "pip:/cache"]
    fields = shown(cli, "volume", "get", "data", *project)
    assert (fields["mounted"], fields["label"], fields["used"].endswith("of 64 MiB")) == ("dev:/in:ro", "k=v", True)
    rows = [line.split() for line in cli("volume", "ls").stdout.splitlines()[1:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [("data", "volume", "dev"), ("pip", "cache", "dev")]
    assert_sentence(cli("volume", "rm", "data", *project, check=False), "dev")
    cli("volume", "detach", "dev", "data")
    cli("volume", "rm", "data", *project)
    assert names(cli("volume", "ls", *project)) == ["pip"]
