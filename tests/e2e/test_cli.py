"""The `bothy` command, as people and scripts use it."""

import base64
import csv
import json
import os
import pty
import signal
import stat
from pathlib import Path

import pytest
from cli_tools import WAIT, assert_sentence, started
from harness import BOTHY, ROOT, eventually, free_port, run, unique


@pytest.fixture(scope="module")
def dev(cluster):
    name = cluster.cli("create", unique("cli"), "--env", "PLACE=workspace", "--label", "team=blue").stdout.strip()
    yield name
    cluster.cli("rm", name)


def contents(root):
    return {path.relative_to(root): (stat.S_IMODE(path.lstat().st_mode), os.readlink(path) if path.is_symlink() else
                                     path.is_dir() or path.read_bytes()) for path in root.rglob("*")}


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    (root / "empty").mkdir(parents=True)
    (root / "large").write_bytes(os.urandom(9 << 20))  # Over what one request may hold.
    (root / os.fsdecode(b"odd \xff\nname")).write_text("odd")
    (root / "script").write_text("#!/bin/sh\n")
    (root / "script").chmod(0o755)
    (root / "link").symlink_to("script")
    return root


def test_every_command_has_help_and_json_and_is_in_the_manual():
    commands = json.loads(run(BOTHY, "help", "--json").stdout)["commands"]
    assert {"run", "up", "usage export", "admin token create"} <= {command["name"] for command in commands}
    manual = (ROOT / "docs/cli.md").read_text() + (ROOT / "docs/local-cluster.md").read_text()
    for command in commands:
        words = command["name"].split()
        text = run(BOTHY, *words, "--help").stdout
        assert f"Usage: bothy {command['name']}" in text and "--json" in text
        refused = run(BOTHY, *words, "--json", "--no-such-option", check=False)
        assert (refused.returncode, json.loads(refused.stderr)["reason"]) == (125, "INVALID_ARGUMENT")
        for part in (f"bothy {command['name']}", *(f"--{option['name']}" for option in command["options"])):
            assert part in manual
    assert run(BOTHY, "--version").stdout == f"bothy {json.loads(run(BOTHY, 'version', '--json').stdout)['version']}\n"


@pytest.mark.parametrize("argv, part", [
    ("rnu", "did you mean `bothy run`?"),
    ("create a --memroy 1G", "did you mean --memory?"),
    ("create a --memory lots", "--memory"),
    ("create a --cpu 0", "--cpu"),
    ("run --env NOVALUE true", "KEY=VALUE"),
    ("run --input /absent:in true", "/absent"),
    ("run --output a:out --output b:out/b true", "overlap"),
    ("run --output a:/etc/passwd/a true", "Not a directory"),
    ("exec a -c ls -l", "no option -l"),
    ("exec a -c ls /tmp", "quote it"),
    ("exec a --tty-size 80x24 true", "add -t"),
    ("exec a -t --tty-size 80 true", "COLUMNSxROWS"),
    ("create a --idle 0", "`never`"),
    ("create a --volume data", "absolute path"),
    ("update a", "nothing to change"),
    ("fork a b --count 2", "leave out"),
    ("send a b", "TEXT or -i"),
    ("kill a --all --cancel", "one command"),
    ("file write a b --mode 999", "octal"),
    ("file write a b -i /absent", "/absent"),
    ("service create a b --restart sometimes true", "on-failure"),
    ("cp a b", "NAME:PATH"),
    ("expose a 70000", "65535"),
    ("usage export --from yesterday", "--from"),
    ("usage export --from 1m --to 1h", "before --from"),
    ("usage export --by week", "day or month"),
    ("admin token create", "--tenant NAME or --operator"),
    ("admin token create --tenant default --operator", "--tenant NAME or --operator"),
    ("admin tenant create", "--external-id"),
    ("admin tenant create t --workspaces 0", "`unlimited`"),
    ("admin tenant create t --sandboxes 4294967296", "--sandboxes"),
    ("admin tenant update default", "nothing to change"),
    ("admin tenant rm default", "--yes"),
    ("principal create a", "--role"),
    ("principal create a --role boss", "reviewer or finance"),
    ("token mint --workspace=", "--workspace needs a value"),
    ("ls --tenant default --all-tenants", "leave out"),
    ("ls --tenant caf\u00e9", "not a tenant's name"),
    ("events --cursor a --from-start", "leave out"),
    ("resize a", "nothing to change"),
    ("kill a", "--all"),
    ("kill a b --signal NOPE", "not a signal"),
    ("get absent", "absent"),
    ("run --image absent true", "absent"),
])
def test_a_mistake_gets_one_sentence(cluster, argv, part):
    assert_sentence(cluster.cli(*argv.split(), check=False), part)


def test_trouble_reaching_the_cluster_gets_its_cause_and_remedy(cluster, tmp_path):
    def ls(**changes):
        return run(BOTHY, "ls", env={**cluster.env, "XDG_CONFIG_HOME": str(tmp_path), **changes}, check=False)

    assert_sentence(ls(BOTHY_TOKEN="bothy_wrong"), "came from BOTHY_TOKEN", "set BOTHY_TOKEN")
    assert_sentence(run(BOTHY, "admin", "node", "ls", env={**cluster.env, "BOTHY_ADMIN_TOKEN": "x"}, check=False),
                    "set BOTHY_ADMIN_TOKEN")
    assert_sentence(ls(BOTHY_TOKEN=""), "no token", "set BOTHY_TOKEN")
    assert_sentence(ls(BOTHY_URL=f"https://localhost:{free_port()}"), "nothing listens", "bothy up")
    assert_sentence(ls(BOTHY_URL=""), "no cluster", "bothy up")
    assert_sentence(ls(BOTHY_CA=""), "not trusted", "set BOTHY_CA")
    assert_sentence(ls(BOTHY_CA="/absent"), "/absent", "set BOTHY_CA")


def test_an_unknown_image_has_the_apis_own_error(cluster):
    result = cluster.cli("run", "--json", "--image", "absent", "true", check=False)
    error = json.loads(result.stderr)
    assert (result.returncode, error["code"], error["reason"]) == (125, "not_found", "IMAGE_NOT_FOUND")
    assert "absent" in error["message"] and ";" in error["message"]


def test_the_saved_profile_is_enough(cluster, dev):
    env = {name: value for name, value in cluster.env.items() if not name.startswith("BOTHY_")}
    assert dev in run(BOTHY, "ls", env=env).stdout
    assert stat.S_IMODE(Path(env["XDG_CONFIG_HOME"], "bothy/profile.json").stat().st_mode) == 0o600


@pytest.fixture(params=["run", "exec"])
def start(request, dev):
    return ["run"] if request.param == "run" else ["exec", dev]


def test_bytes_and_exit_status_pass_through(cluster, start):
    odd = b"\xff\xee\xbc\x80 \n"
    script = 'printf %s "$1"; printf %s "$ODD" >&2; exit 7'
    result = cluster.cli(*start, "--env", "ODD=" + os.fsdecode(odd), "--", "sh", "-c", script, "sh", os.fsdecode(odd),
                         text=False, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (7, odd, odd)


def test_each_way_not_to_finish_has_its_status(cluster, start):
    assert_sentence(cluster.cli(*start, "--timeout", "200ms", "sleep", "600", check=False), status=124)
    assert_sentence(cluster.cli(*start, "--cpu-time", "100ms", "--grace", "100ms", "--timeout", "20s", "sh", "-c",
                                "trap '' TERM; while :; do :; done", check=False), "CPU_TIME_EXCEEDED: ", status=124)
    assert_sentence(cluster.cli(*start, "/etc/passwd", check=False), "/etc/passwd", status=126)
    assert_sentence(cluster.cli(*start, "no-such-program", check=False), "no-such-program", status=127)
    assert_sentence(cluster.cli(*start, "sh", "-c", "kill -9 $$", check=False), status=137)


def test_json_holds_the_result(cluster, start):
    result = cluster.cli(*start, "--json", "--user", "root", "--cwd", "/etc", "sh", "-c", "id -u; pwd; exit 2",
                         check=False)
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["exitCode"], base64.b64decode(answer["stdout"])) == (2, 2, b"0\n/etc\n")


def test_stdin_is_passed_only_when_asked(cluster, start, tmp_path):
    data = os.urandom(3 << 20)
    assert cluster.cli(*start, "cat", input=data[:10], text=False).stdout == b""
    assert cluster.cli(*start, "-i", "cat", input=data, text=False).stdout == data
    (tmp_path / "data").write_bytes(data)
    with open(tmp_path / "data") as file:
        assert cluster.cli(*start, "-i", "head", "-c", "5", stdin=file, text=False).stdout == data[:5]


def test_a_terminal_is_read_line_by_line_and_stays_blocking(cluster, dev):
    keyboard, terminal = pty.openpty()
    with started(cluster, "exec", dev, "-i", "cat", stdin=terminal) as process:
        os.write(keyboard, b"typed\n")
        assert process.stdout.readline() == b"typed\n"
        assert os.get_blocking(terminal)
        os.write(keyboard, b"\x04")
        assert process.wait(WAIT) == 0
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("script, stop, status", [
    ("echo $$; exec sleep 600", lambda process: process.send_signal(signal.SIGINT), -signal.SIGINT),
    ("echo $$; exec yes", lambda process: process.send_signal(signal.SIGTERM), -signal.SIGTERM),
    ("echo $$; exec yes", lambda process: process.stdout.close(), 141),
], ids=["ctrl-c", "signal while stdout is full", "closed stdout"])
def test_giving_up_cancels_the_command(cluster, dev, script, stop, status):
    # A shell leaves SIGINT ignored for what it starts in the background, such as a test run.
    with started(cluster, "exec", dev, "sh", "-c", script,
                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        pid = int(process.stdout.readline())
        stop(process)
        assert (process.wait(WAIT), process.stderr.read()) == (status, b"")
    eventually(lambda: cluster.sh(dev, f"kill -0 {pid}", check=False).returncode == 1, "the command to end")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("command", ["run echo", "ls", "usage export", "events --follow", "audit"])
def test_output_that_cannot_be_written_is_a_failure(cluster, command, redirection):
    assert_sentence(run("sh", "-c", f'"$0" {command} {redirection}', BOTHY, env=cluster.env, check=False), "stdout")


def test_a_detached_command_goes_on(cluster, dev):
    assert_sentence(cluster.cli("logs", dev, check=False), "no detached command")
    first = cluster.cli("exec", dev, "-d", "sh", "-c", "echo out; echo err >&2; exec sleep 600").stdout.strip()
    second = cluster.cli("exec", dev, "-d", "echo", "newest").stdout.strip()
    assert cluster.cli("logs", dev, "-f").stdout == "newest\n"
    with started(cluster, "logs", dev, first, "--follow") as follower:
        assert (follower.stdout.readline(), follower.stderr.readline()) == (b"out\n", b"err\n")
        rows = [line.split() for line in cluster.cli("ps", dev).stdout.splitlines() if " detached " in line]
        assert [(row[0], row[2], row[3]) for row in rows] == [(first, "running", "-"), (second, "exited", "0")]
        cluster.cli("kill", dev, first, "--signal", "int")
        assert follower.wait(WAIT) == 0 and follower.stderr.read().startswith(b"bothy: SIGNALED: ")
    assert json.loads(cluster.cli("logs", dev, first, "--json").stdout.splitlines()[-1])["exited"]["exitCode"] == 130


def test_logs_tells_of_output_that_is_no_longer_kept(cluster, make_workspace):
    name = make_workspace("--keep-output", "1M")
    cluster.cli("exec", name, "-d", "sh", "-c", "head -c 3000000 /dev/zero; exec sleep 600")
    eventually(lambda: cluster.cli_json("ps", name)["processes"][0]["stdoutBytes"] == "3000000", "all the output")
    cluster.cli("kill", name, "--all")
    result = cluster.cli("logs", name, "-f")
    assert 0 < len(result.stdout) < 3000000 and "of its stdout is no longer kept" in result.stderr


def test_resize_changes_only_what_is_given(cluster, make_workspace):
    name = make_workspace("--memory", "128M", "--shm", "16M", "--cpu", "0.5")
    assert "256 MiB" in cluster.cli("resize", name, "--memory", "256M", "--processes", 99).stdout
    resources = cluster.cli_json("get", name)["workspace"]["resources"]
    assert [resources[key] for key in ("memoryBytes", "processes", "shmBytes", "cpuMillicores")] == [
        str(256 << 20), 99, str(16 << 20), 500]


def test_a_sandbox_takes_a_tree_and_returns_only_what_was_declared(cluster, tree, tmp_path):
    cluster.cli("run", "--input", "tree:/in", "--input", "tree/script", "--output", "copy/:result", "--output",
                "/tmp/note:notes/", "sh", "-c", "cp -a /in copy; cp script /tmp/note; touch undeclared", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["notes", "result", "tree"]
    assert contents(tmp_path / "result") == contents(tree)
    assert (tmp_path / "notes/note").read_text() == "#!/bin/sh\n"


def test_a_missing_output_fails_a_run_that_otherwise_succeeded(cluster, tmp_path):
    assert_sentence(cluster.cli("run", "--output", "gone", "true", cwd=tmp_path, check=False), "no output gone")
    assert_sentence(cluster.cli("run", "--output", "gone", "false", cwd=tmp_path, check=False), "gone", status=1)


def test_cp_takes_a_tree_there_and_back(cluster, dev, tree, tmp_path):
    there = cluster.cli_json("cp", tree, f"{dev}:")
    back = cluster.cli_json("cp", f"{dev}:tree", tmp_path / "back")
    assert there == back and int(back["fileCount"]) == 6
    assert contents(tmp_path / "back") == contents(tree)
    assert_sentence(cluster.cli("cp", f"{dev}:absent", tmp_path, check=False), "absent")
    assert_sentence(cluster.cli("cp", tree, f"{dev}:/etc", check=False), "/etc")


def test_get_shows_a_route_until_it_is_withdrawn(cluster, dev):
    url = cluster.cli("expose", dev, 8000, "--public").stdout
    shown = cluster.cli_json("get", dev)
    assert url == f"https://8000-{shown['workspace']['id']}.bothy.localhost:{cluster.port}\n"
    assert [(route["url"], route["public"]) for route in shown["routes"]] == [(url.strip(), True)]
    text = cluster.cli("get", dev).stdout
    assert all(part in text for part in (f"{url.strip()} (public)", "team=blue", "PLACE=workspace", "running"))
    cluster.cli("unexpose", dev, 8000)
    assert cluster.cli_json("get", dev)["routes"] == []


def test_a_new_tenant_creates_lists_and_removes(cluster):
    tenant = unique("tenant")
    assert cluster.cli_json("admin tenant create", tenant)["created"]
    assert tenant in cluster.cli("admin", "tenant", "ls").stdout
    token = cluster.cli("admin", "token", "create", "--tenant", tenant).stdout.removesuffix("\n")
    cluster.cli("create", "a", "--cpu", "0.5", "--memory", "64M", "--disk", "1G", "--processes", 50, "--project", "p",
                token=token)
    cluster.cli("create", "b", token=token)
    [workspace] = cluster.cli_json("ls", "--project", "p", token=token)["workspaces"]
    assert workspace["resources"] == {"cpuMillicores": 500, "memoryBytes": str(64 << 20), "diskBytes": str(1 << 30),
                                      "processes": 50, "shmBytes": str(32 << 20), "outputBytes": str(64 << 20)}
    rows = [line.split() for line in cluster.cli("ls", token=token).stdout.splitlines()]
    assert [row[:2] for row in rows] == [["NAME", "STATE"], ["a", "running"], ["b", "running"]]
    assert_sentence(cluster.cli("rm", "a", "absent", "b", token=token, check=False), "absent")
    assert cluster.cli_json("ls", token=token)["workspaces"] == []


def test_the_operator_sees_the_nodes(cluster):
    rows = [line.split()[:2] for line in cluster.cli("admin", "node", "ls").stdout.splitlines()]
    assert rows == [["NAME", "STATE"], ["n1", "ready"], ["n2", "ready"]]


def test_usage_is_exported_between_two_times(cluster, dev):
    def rows(*options):
        return list(csv.DictReader(cluster.cli("usage", "export", "--workspace", dev, *options).stdout.splitlines()))

    first, second = eventually(lambda: (found := rows("--from", "1h"))[1:] and found[:2], "two rows of usage")
    assert rows("--from", first["time"][:10], "--to", second["time"]) == [first]
    assert rows("--to", "1h") == []
    line = cluster.cli("usage", "export", "--json", "--tenant", "default", "--workspace", dev).stdout.splitlines()[0]
    assert json.loads(line)["time"] == first["time"]
