"""The CLI's commands for processes and services, and its streams across breaks."""

import json
import os
import signal
import subprocess

import pytest
from cli_tools import WAIT, BreakingRelay, assert_sentence, started
from harness import BOTHY, eventually, run


@pytest.fixture
def dev(workspace):
    return workspace


def detach(cluster, workspace, script, *options):
    return cluster.cli("exec", workspace, "-d", *options, "-c", script).stdout.strip()


def test_wait_is_for_an_end_a_line_or_a_port(cluster, dev):
    script = "read go; echo up in 7 ms >&2; python3 -m http.server 8123 & read stop; kill $!; exit 3"
    process = detach(cluster, dev, script, "-i")
    assert_sentence(cluster.cli("wait", dev, "--timeout", "50ms", check=False), status=124)
    cluster.cli("send", dev, process, "go")
    assert cluster.cli("wait", dev, process, "--line", "in [0-9]+ ms").stdout == "up in 7 ms\n"
    assert cluster.cli("wait", dev, "--port", 8123).stdout == ""
    cluster.cli("send", dev, process, "--close")
    assert cluster.cli("wait", dev, check=False).returncode == 3
    result = cluster.cli("wait", dev, process, "--line", "never", "--json", check=False)
    assert (result.returncode, json.loads(result.stderr)["reason"]) == (125, "PROCESS_ENDED")


def test_send_and_attach_add_to_stdin_and_logs_starts_at_an_offset(cluster, dev):
    data = os.urandom(200_000)
    process = detach(cluster, dev, "cat; exit 6", "-i")
    cluster.cli("send", dev, process, "-n", "ab")
    cluster.cli("send", dev, process, "-i", input=data, text=False)
    joined = cluster.cli("attach", dev, process, "-i", "--stdout-offset", 1, input=b"end", text=False, check=False)
    assert (joined.returncode, joined.stdout) == (6, b"b" + data + b"end")
    assert cluster.cli("logs", dev, process, "--stdout-offset", len(data) + 2).stdout == "end"


def test_ctrl_c_on_attach_leaves_the_command_and_cancel_ends_it(cluster, dev):
    process = detach(cluster, dev, "trap '' TERM; echo here; sleep 600", "--grace", "50ms")
    assert_sentence(cluster.cli("attach", dev, "-i", check=False), "stdin is closed")
    with started(cluster, "attach", dev) as joined:
        assert joined.stdout.readline() == b"here\n"
        joined.send_signal(signal.SIGINT)
        assert joined.wait(WAIT) == -signal.SIGINT
    assert cluster.cli("wait", dev, "--timeout", "200ms", check=False).returncode == 124
    cluster.cli("kill", dev, process, "--cancel")
    assert_sentence(cluster.cli("wait", dev, process, check=False), "CANCELED", status=137)


def test_ps_has_ended_foreground_commands_only_when_asked(cluster, dev):
    cluster.cli("exec", dev, "echo", "marker")
    assert "marker" not in cluster.cli("ps", dev).stdout
    [row] = [line.split() for line in cluster.cli("ps", dev, "--all").stdout.splitlines() if "marker" in line]
    assert (row[5], cluster.cli("logs", dev, row[0]).stdout) == ("foreground", "marker\n")


def test_a_cli_that_is_killed_with_its_group_does_not_leave_its_command_for_the_window(cluster, dev):
    with started(cluster, "exec", dev, "--resume-window", "1h", "-c", "echo $$; sleep 600",
                 start_new_session=True) as process:
        pid = int(process.stdout.readline())
        os.killpg(process.pid, signal.SIGKILL)
        assert process.stdout.read() == b""
    eventually(lambda: cluster.sh(dev, f"kill -0 {pid}", check=False).returncode == 1, "the command to end")


def test_exec_and_logs_lose_and_repeat_nothing_over_a_connection_that_keeps_breaking(cluster, dev):
    data = os.urandom(12 << 20)
    with BreakingRelay(cluster, after_bytes=3 << 20) as relay:
        result = run(BOTHY, "exec", dev, "-i", "-c", "tee copy; seq 50000 >&2; exit 3", env=relay.env, input=data,
                     text=False, check=False)
        assert (result.returncode, result.stderr) == (3, b"".join(b"%d\n" % n for n in range(1, 50001)))
        assert result.stdout == data and relay.cuts >= 7
        detach(cluster, dev, "cat copy")
        relay.cuts = 0
        assert run(BOTHY, "logs", dev, "-f", env=relay.env, text=False).stdout == data and relay.cuts >= 3


def test_streams_and_waits_outlast_the_nodelet_and_the_edge(own_cluster):
    cluster = own_cluster.up()
    cluster.cli("create", "dev")
    process = detach(cluster, "dev", "cat; exit 4", "-i")
    with (started(cluster, "exec", "dev", "-i", "-c", "cat; exit 5", stdin=subprocess.PIPE, bufsize=0) as here,
          started(cluster, "logs", "dev", process, "-f") as logs, started(cluster, "wait", "dev", process) as waiter):
        for program in (None, "nodelet", "edge"):
            if program:
                cluster.restart(program)
            line = f"after {program}\n".encode()
            here.stdin.write(line)
            assert here.stdout.readline() == line
            cluster.cli("send", "dev", process, line.decode().strip())
            assert logs.stdout.readline() == line
        cluster.cli("send", "dev", process, "--close")
        ends = [(*each.communicate(timeout=WAIT), each.returncode) for each in (here, logs, waiter)]
        assert ends == [(b"", b"", 5), (b"", b"", 0), (b"", b"", 4)]


def test_a_service_from_its_definition_to_its_removal(cluster, dev):
    def state():
        return [line.split()[:2] for line in cluster.cli("service", "ls", dev).stdout.splitlines()[1:]]

    create = ("service", "create", dev, "web", "--restart", "on-failure", "--backoff", "1s", "--max-backoff", "90s",
              "--max-restarts", 4, "--ready-port", 8200, "--ready-path", "/", "--ready-line", "^hello",
              "--ready-timeout", "50s", "--grace", "3s", "--keep-log", "1M", "--cwd", "/tmp", "-u", "root", "-c",
              "echo hello $WHO; exec python3 -m http.server 8200")
    assert cluster.cli(*create, "-e", "WHO=one").stderr == "" and state() == [["web", "ready"]]
    assert "there already" in cluster.cli(*create, "-e", "WHO=one").stderr
    assert_sentence(cluster.cli(*create, "-e", "WHO=two", check=False), "web")
    spec = cluster.cli_json("service get", dev, "web")["service"]["spec"]
    assert [spec[key] for key in ("restart", "backoff", "maxBackoff", "maxRestarts", "gracePeriod", "logBytes")] == [
        "RESTART_POLICY_ON_FAILURE", "1s", "90s", 4, "3s", str(1 << 20)]
    assert spec["readiness"] == {"port": 8200, "httpPath": "/", "outputPattern": "^hello", "timeout": "50s"}
    text = cluster.cli("service", "get", dev, "web").stdout
    assert all(part in text for part in ("on-failure", "1m30s", "WHO=one", "^hello", "root", "/tmp"))

    with started(cluster, "service", "logs", dev, "web", "-f") as follower:
        assert follower.stdout.readline() == b"hello one\n"
        first = cluster.cli_json("service start", dev, "web")["service"]["processId"]
        assert cluster.cli_json("service restart", dev, "web")["service"]["processId"] != first
        cluster.cli("service", "stop", dev, "web")
        assert state() == [["web", "stopped"]]
        cluster.cli("service", "rm", dev, "web")
        assert (follower.wait(WAIT), follower.stdout.read().count(b"hello one\n"), state()) == (0, 1, [])


def test_a_service_that_is_never_ready_says_why(cluster, dev):
    create = ("service", "create", dev, "bad", "--restart", "never", "--ready-port", 1)
    assert_sentence(cluster.cli(*create, "-c", "echo no such module; exit 1", check=False), "no such module")
    made = cluster.cli_json("service create", *create[2:], "--replace", "--no-wait", "sleep", "600")
    assert made["service"]["state"] == "SERVICE_STATE_STARTING"
    cluster.cli("service", "rm", dev, "bad")
