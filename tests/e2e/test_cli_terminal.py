"""`bothy run -t`, `exec -t`, `shell` and `attach`, at a real pseudo-terminal."""

import signal

import pytest
from cli_tools import WAIT, Terminal, started
from harness import eventually

# The shell's `wait` returns at a trapped signal, where `sleep` in the foreground would hold the trap back.
IDLE = "echo ready; while :; do sleep 600 & wait; done"


@pytest.fixture
def dev(workspace):
    return workspace


@pytest.fixture(params=["run", "exec"])
def start(request, dev):
    return ["run"] if request.param == "run" else ["exec", dev]


def test_keys_and_sizes_reach_a_shell(cluster, start):
    with Terminal(cluster, *start, "-it", "-e", "PS1=prompt>", "bash", "--norc") as terminal:
        terminal.expect(b"prompt>")
        assert terminal.is_raw()
        terminal.type(b"stty size; sh -c 'echo $((6 * 7)); exec sleep 600'\r")
        terminal.expect(b"30 100\r\n42\r\n")
        terminal.type(b"\x03")
        terminal.expect(b"prompt>")
        terminal.resize(132, 43)
        terminal.type(b"stty size; exit 5\r")
        terminal.expect(b"43 132\r\n")
        assert terminal.finish() == 5


def test_a_terminal_without_stdin_still_gets_sizes_and_ctrl_c(cluster, start):
    script = f"trap 'stty size' WINCH; trap 'exit 9' INT; cat; {IDLE}"
    with Terminal(cluster, *start, "-t", "-c", script) as terminal:
        terminal.expect(b"ready")
        assert not terminal.is_raw()
        terminal.resize(50, 10)
        terminal.expect(b"10 50")
        terminal.type(b"\x03")
        assert terminal.finish() == 9


def test_output_under_a_terminal_is_whole_when_this_end_is_a_pipe(cluster, start):
    result = cluster.cli(*start, "-t", "--tty-size", "120x40", "-c", "stty size >&2; seq 1 200000", text=False)
    assert result.stdout == b"40 120\r\n" + b"".join(b"%d\r\n" % n for n in range(1, 200001))
    assert result.stderr == b""


def test_a_users_signal_is_passed_on_without_a_terminal_too(cluster, start):
    with started(cluster, *start, "-c", f"trap 'exit 8' USR1; {IDLE}") as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGUSR1)
        assert process.wait(WAIT) == 8


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGALRM])
def test_a_signal_that_ends_the_cli_restores_the_terminal_and_ends_the_command(cluster, dev, number):
    with Terminal(cluster, "exec", dev, "-it", "-c", f"echo $$ > pid; {IDLE}") as terminal:
        terminal.expect(b"ready")
        terminal.process.send_signal(number)
        assert terminal.finish() == -number
    eventually(lambda: cluster.sh(dev, "kill -0 $(cat pid)", check=False).returncode == 1, "the command to end")


def test_a_failure_is_told_on_a_restored_terminal(cluster, dev):
    with Terminal(cluster, "exec", dev, "-it", "no-such-program") as terminal:
        assert terminal.finish() == 127
        assert b"no-such-program" in terminal.screen and terminal.screen.endswith(b"\r\n")


def test_a_stopped_cli_gives_the_terminal_back_meanwhile(cluster, dev):
    with Terminal(cluster, "exec", dev, "-it", "-c", "echo ready; read line; stty size") as terminal:
        terminal.expect(b"ready")
        terminal.process.send_signal(signal.SIGTSTP)
        eventually(lambda: " T " in open(f"/proc/{terminal.process.pid}/stat").read(), "the CLI to stop")
        assert terminal.settings() == terminal.settings_before
        terminal.resize(60, 20)
        terminal.process.send_signal(signal.SIGCONT)
        eventually(terminal.is_raw, "raw mode")
        terminal.type(b"\r")
        terminal.expect(b"20 60")
        assert terminal.finish() == 0


def test_shell_takes_a_keyboard_or_a_script(cluster, dev):
    with Terminal(cluster, "shell", dev, "--cwd", "/etc") as terminal:
        terminal.expect(b"$ ")
        terminal.type(b"test -t 0 && echo $PWD:${BASH_VERSION:+bash}\r")
        terminal.expect(b"/etc:bash")
        terminal.expect(b"$ ")  # Before it reads again, bash would lose the key.
        terminal.type(b"\x04")
        assert terminal.finish() == 0
    result = cluster.cli("shell", dev, input="test -t 0 || echo script\nexit 4\n", check=False)
    assert (result.returncode, result.stdout) == (4, "script\n")


def test_a_detached_shell_is_joined_left_and_joined_again(cluster, dev):
    shell = cluster.cli("exec", dev, "-dt", "-e", "PS1=prompt>", "bash", "--norc").stdout.strip()
    with Terminal(cluster, "attach", dev, "-i") as terminal:
        terminal.expect(b"prompt>")
        terminal.type(b"kept=$((6 * 7)); stty size\r")
        terminal.expect(b"30 100")
        terminal.type(b"\x1d")
        assert terminal.finish() == 0 and b"detached" in terminal.screen
    cluster.cli("send", dev, shell, "--tty-size", "77x11", "stty size")
    assert "11 77" in cluster.cli("wait", dev, shell, "--line", "11 77").stdout
    with Terminal(cluster, "attach", dev, shell, "-i", "--new") as terminal:
        eventually(terminal.is_raw, "raw mode")
        terminal.type(b"exit $kept\r")
        assert terminal.finish() == 42 and b"11 77" not in terminal.screen
