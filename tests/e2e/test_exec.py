"""Commands in a real workspace: their start, their streams and their end."""

import base64
import random
import signal
import subprocess

import pytest
from bothy import Terminal, errors
from harness import BOTHY, SLOWNESS, ApiError, eventually, run, unique

# Leaves three processes that have got away by different means, and goes on once they are all there.
SCATTER = """setsid sleep 300 & (setsid sleep 300 &); sudo -b setsid sleep 300
until test $(cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep) -ge 3; do sleep 0.01; done; echo scattered; """


def running(cluster, workspace):
    """The names of its processes, but for this probe and init's own."""
    names = cluster.sh(workspace, 'for p in /proc/[0-9]*; do test $p = /proc/$$ || cat $p/comm; done', check=False)
    return [name for name in names.stdout.split() if name not in ("bothy-init", "bothy-keeper")]


def test_bytes_and_exit_status_pass_through(cluster, workspace):
    data = random.Random(1).randbytes(5 << 20)
    script = r"cat /dev/stdin >/dev/stdout; printf 'e\0\377' >/dev/stderr; exit 7"
    result = cluster.cli("exec", workspace, "-i", "--", "sh", "-c", script, input=data, text=False, check=False)
    assert (result.returncode, result.stderr) == (7, b"e\0\xff")
    assert result.stdout == data
    assert cluster.cli("exec", workspace, "--", "cat", input="not asked for").stdout == ""
    assert cluster.cli("exec", workspace, "-i", "--", "head", "-c3", input=data, text=False).stdout == data[:3]


def test_arguments_and_environment_are_bytes_that_no_shell_reads(cluster, make_workspace):
    workspace = make_workspace("--env", "A=workspace", "--env", "B=workspace")
    words = ["$A *", "", "caf\udce9\n"]
    printed = cluster.cli("exec", workspace, "--", "printf", "%s|", *words, text=False).stdout
    assert printed == b"$A *||caf\xe9\n|"
    printed = cluster.cli("exec", workspace, "-e", "B=\udcff", "--", "printenv", "A", "B", text=False).stdout
    assert printed == b"workspace\n\xff\n"


def test_user_and_directory_are_the_workspaces_own(cluster, workspace):
    who = "echo $(id -un) $(id -gn) $HOME $PWD $(umask)"
    assert cluster.cli("exec", workspace, "--", "sh", "-c", who).stdout == "user user /home/user /workspace 0022\n"
    cluster.sh(workspace, "sudo useradd --create-home --groups staff ada")
    answer = cluster.cli("exec", workspace, "--user", "ada:staff", "--cwd", "/tmp", "--", "sh", "-c", who)
    assert answer.stdout == "ada staff /home/ada /tmp 0022\n"
    assert cluster.sh(workspace, "id -Gn", user="ada").stdout == "ada staff\n"


def test_failure_to_start_names_what_is_missing(cluster, workspace):
    for options, program, status, named in [([], "no-such-tool", 127, "no-such-tool"),
                                            ([], "/etc/passwd", 126, "/etc/passwd"),
                                            (["-d"], "no-such-tool", 127, "no-such-tool"),
                                            (["--cwd", "/no/dir"], "true", 125, "/no/dir"),
                                            (["--user", "ghost"], "true", 125, "ghost"),
                                            (["--user", "70000"], "true", 125, "70000")]:
        result = cluster.cli("exec", workspace, *options, "--", program, check=False)
        assert (result.returncode, result.stdout) == (status, "")
        assert named in result.stderr and result.stderr.count("\n") == 1


def test_shell_is_bash_or_else_sh_whatever_the_path(cluster, ws):
    assert ws.run("echo {a,b} $0 'caf\udce9' | /bin/cat", env={"PATH": "/absent"}).stdout_data == b"a b bash caf\xe9\n"
    for line in ("no-such-tool", "-x"):
        result = ws.run(line)
        assert result.exit_code == 127 and f"{line}: command not found" in result.stderr
    refusal = cluster.refusal("ProcessService/Run", {"workspace": ws.id, "argv": ["true"], "shell": "true"})
    assert refusal.reason == "INVALID_ARGUMENT" and "`shell`" in refusal.message
    ws.run("rm /usr/bin/bash", user="root", check=True)
    assert ws.run("echo $0").stdout == "sh\n"
    ws.run("rm /usr/bin/sh", user="root", check=True)
    with pytest.raises(errors.CommandNotFound, match="/bin/sh"):
        ws.run("true")


def test_every_way_to_start_has_the_same_environment_stdin_and_errors(new_workspace):
    ws = new_workspace(env={"A": "workspace", "B": "workspace", "HOME": "/tmp"})
    image_path = ws.run(["printenv", "PATH"]).stdout.strip()
    ways = [ws.run, lambda *a, **k: ws.run(*a, unary=True, **k), lambda *a, **k: ws.run(*a, terminal=Terminal(), **k),
            lambda *a, **k: ws.spawn(*a, **k).result()]
    script = "cat; echo $A $B $HOME $PATH"
    for start in ways:
        for command in (script, ["sh", "-c", script]):
            assert start(command, env={"B": "command"}).stdout.split() == ["workspace", "command", "/tmp", image_path]
        with pytest.raises(errors.CommandNotFound, match="no-such-tool"):
            start(["no-such-tool"])
        with pytest.raises(errors.FileNotFound, match="/no/dir"):
            start("true", cwd="/no/dir")
        with pytest.raises(errors.NotADirectory, match="/etc/passwd"):
            start("true", cwd="/etc/passwd")
    assert len(list(ws.processes.list(all=True))) == 1 + 2 * len(ways)


def test_signal_in_the_stream_reaches_a_command_whose_stdin_has_ended(ws):
    with ws.exec("trap 'echo caught; exit 9' USR1; cat; echo ready; sleep 300 & wait") as command:
        assert command.read().text == "ready\n"
        command.signal(signal.SIGUSR1)
        result = command.wait()
    assert (result.stdout, result.exit_code, result.interruption) == ("caught\n", 9, None)


def test_cancel_ends_every_descendant_even_one_that_ignores_sigterm(cluster, ws):
    process = ws.spawn("trap '' TERM; " + SCATTER + "wait", grace_period=0.2)
    process.wait_for_line("scattered")
    process.cancel()
    exited = process.wait()
    assert (exited.exit_code, exited.interruption.reason) == (137, "CANCELED")
    eventually(lambda: not running(cluster, ws.name), "the command's processes to go")


def test_background_child_lives_on_and_may_write(cluster, workspace):
    script = "mkfifo go; (read x <go; seq 100000 && touch survived) & echo hi"
    assert cluster.sh(workspace, script).stdout == "hi\n"
    cluster.sh(workspace, "echo >go")
    eventually(lambda: cluster.sh(workspace, "test -e survived", check=False).returncode == 0, "the child to finish")


def test_timeout_ends_every_descendant_and_nothing_else(cluster, workspace):
    pid = cluster.cli_json("exec", workspace, "-d", "--", "tail", "-f", "/dev/null")["pid"]
    result = cluster.cli("exec", workspace, "--timeout", f"{1.5 * SLOWNESS}s", "--", "sh", "-c", SCATTER + "wait",
                         check=False)
    assert (result.returncode, result.stdout) == (124, "scattered\n")
    assert "timeout" in result.stderr
    eventually(lambda: running(cluster, workspace) == ["tail"], "only the bystander to be left")
    assert cluster.sh(workspace, f"cat /proc/{pid}/comm").stdout == "tail\n"


def test_killed_client_takes_its_command_with_it(cluster, workspace):
    with subprocess.Popen([BOTHY, "exec", workspace, "--", "sh", "-c", SCATTER + "wait"], env=cluster.env,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        first_line = client.stdout.readline()
        client.kill()
    assert first_line == b"scattered\n"
    eventually(lambda: not running(cluster, workspace), "the command's processes to end")


def test_signal_is_reported_with_the_output_so_far(cluster, workspace):
    answer = cluster.api("ProcessService/Run", {"workspace": workspace, "argv": ["sh", "-c", "echo hi; kill -SEGV $$"]})
    assert (answer["exitCode"], base64.b64decode(answer["stdout"])) == (128 + signal.SIGSEGV, b"hi\n")
    assert answer["interruption"]["reason"] == "SIGNALED" and "SIGSEGV" in answer["interruption"]["message"]


def test_root_can_neither_kill_init_nor_look_inside_it(cluster, workspace):
    born = "cut -d' ' -f22 /proc/1/stat"
    before = cluster.sh(workspace, born).stdout
    cluster.sh(workspace, "grep -qx bothy-init /proc/1/comm && kill -9 -1 1", user="root")
    assert cluster.sh(workspace, born).stdout == before
    for path in ("exe", "fd/3", "environ"):
        assert "Permission denied" in cluster.sh(workspace, f"! cat /proc/1/{path}", user="root").stderr
    assert cluster.sh(workspace, "cat /proc/self/oom_score_adj").stdout == "1000\n"


@pytest.fixture
def limited_to(cluster):
    """limited_to(16) returns a workspace with half a core and at most that many processes."""
    name = unique("ws")

    def make(processes):
        resources = {"processes": processes, "cpuMillicores": 500}
        made = cluster.api("WorkspaceService/Create", {"name": name, "resources": resources})
        assert resources.items() <= made["workspace"]["resources"].items()
        return name

    yield make
    cluster.cli("rm", name, check=False)


def test_timeout_ends_a_busy_fork_loop_that_ignores_sigterm(cluster, limited_to):
    workspace = limited_to(48)  # The time grows with the count: see "What does not hold" in docs/security.md.
    highest_priority = run("nice", "-n", "-40", "nice").stdout  # That this machine allows.
    assert cluster.sh(workspace, "nice; cut -d' ' -f19 /proc/1/stat").stdout == "0\n" + highest_priority
    # Even with no limit and no timeout, it would stop at 512 processes and after a minute.
    script = """$SIG{TERM} = "IGNORE"; my $end = time + 60;
for (1 .. 9) { my $pid; 1 until defined($pid = fork) or time > $end; setpgrp unless $pid } 1 until time > $end"""
    assert cluster.cli("exec", workspace, "--timeout", "1s", "--", "perl", "-e", script, check=False).returncode == 124
    eventually(lambda: not running(cluster, workspace), "the loop's processes to go")


def test_full_process_limit_is_named_and_a_cancellation_clears_it(cluster, limited_to):
    cramped = limited_to(16)
    script = """import subprocess, time
for _ in range(32):
    try:
        subprocess.Popen(["sleep", "300"], start_new_session=True)
    except BlockingIOError:
        break
print("full", flush=True)
time.sleep(300)"""
    with subprocess.Popen([BOTHY, "exec", cramped, "--", "python", "-c", script], env=cluster.env,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"full\n"
            with pytest.raises(ApiError) as refusal:
                cluster.api("ProcessService/Run", {"workspace": cramped, "argv": ["true"]})
            assert refusal.value.reason == "TOO_MANY_PROCESSES"
            assert "limit of processes" in cluster.cli("cp", f"{cramped}:/etc/passwd", "/dev/null", check=False).stderr
        finally:
            client.kill()
    eventually(lambda: cluster.sh(cramped, "set -- /proc/[0-9]*; echo $#", check=False).stdout == "3\n",
               "only init, a keeper and the probe to be left")
