"""Commands on a pseudo-terminal."""

import signal

import pytest
from bothy import PIPE, Terminal, errors
from harness import eventually, unique


@pytest.fixture(scope="module")
def shared(cluster):
    workspace = cluster.client().workspaces.create(unique("ws"))
    yield workspace
    workspace.delete()


def read_until(command, text):
    heard = ""
    while text not in heard:
        chunk = command.read(timeout=30)
        assert chunk is not None, f"it ended after {heard!r}"
        heard += chunk.text
    return heard


def test_terminal_is_the_commands_own_and_carries_both_streams(shared):
    script = "test -t 0 -a -t 1 -a -t 2 && echo $TERM $(stty size) $(stat -c %U $(tty)); echo e >&2; echo t >/dev/tty"
    result = shared.run(script, terminal=Terminal(columns=100, rows=30))
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == "xterm-256color 30 100 user\r\ne\r\nt\r\n"
    assert shared.run("echo $TERM $(stty size)", terminal=Terminal(), env={"TERM": "dumb"}).stdout == "dumb 24 80\r\n"
    assert shared.run(["sh", "-c", "tty; echo ${TERM-none}"]).stdout == "not a tty\nnone\n"


def test_long_output_arrives_whole_by_every_way(client, shared):
    expected = "".join(f"{n}\r\n" for n in range(1, 200001))
    argv = ["seq", "1", "200000"]
    assert shared.run(argv, terminal=Terminal()).stdout == expected
    assert shared.spawn(argv, terminal=Terminal()).result().stdout == expected
    assert client.run(argv[:2] + ["100000"], terminal=Terminal()).stdout == expected[:expected.index("100001")]


def test_last_words_of_a_quick_command_are_never_lost(shared):
    for _ in range(30):
        assert shared.run(["printf", "%9000s", "x"], terminal=Terminal()).stdout == " " * 8999 + "x"


def test_resize_reaches_the_command_in_its_stream_and_from_another_call(shared):
    script = """import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("ready")
while signal.sigwait([signal.SIGWINCH]):
    print(*reversed(os.get_terminal_size()))"""
    with shared.exec(["python", "-c", script], terminal=Terminal()) as command:
        read_until(command, "ready")
        command.resize(120, 40)
        read_until(command, "40 120")
        process = shared.process(command.process_id)
        process.resize(50, 10)
        read_until(command, "10 50")
        assert process.info().terminal == Terminal(columns=50, rows=10)
        with pytest.raises(errors.InvalidArgument, match="65536 columns"):
            process.resize(65536, 1)
    process.wait()
    with pytest.raises(errors.ProcessEnded):
        process.resize(80, 24)
    piped = shared.spawn(["sleep", "300"])
    with pytest.raises(errors.FailedPrecondition, match="no terminal"):
        piped.resize(80, 24)
    piped.cancel()


def test_interactive_shell_has_job_control(shared):
    with shared.exec(["bash", "--norc"], terminal=Terminal(), stdin=PIPE, env={"PS1": "> "}) as command:
        command.write("sh -c 'echo $((6 * 7)); exec sleep 300'\n")
        assert "no job control" not in read_until(command, "42")
        command.write("\x1a")
        read_until(command, "Stopped")
        command.write("kill -9 %1; wait; exit 5\nexit 5\n")
        assert command.wait().exit_code == 5


def test_control_c_interrupts_and_control_z_does_not_strand_the_command(shared):
    with shared.exec("echo ready; exec sed s/^/got-/", terminal=Terminal(), stdin=PIPE) as command:
        read_until(command, "ready")
        command.write("\x1a")
        read_until(command, "^Z")
        command.write("more\n")
        read_until(command, "got-more")
        command.write("\x03")
        assert command.wait().interruption.signal == signal.SIGINT


def test_end_of_input_reaches_every_reader(shared):
    result = shared.run("cat >first; cat; printf '[%s]' \"$(cat first)\"", terminal=Terminal(), stdin="a\nunfinished",
                        timeout=30)
    assert result.exit_code == 0 and result.stdout.endswith("[a\r\nunfinished]")
    polls = "import os, select; select.select([0], [], []); assert os.read(0, 1) == b''"
    for argv in (["bash", "--norc"], ["python", "-q"], ["python", "-c", polls]):
        assert shared.run(argv, terminal=Terminal(), timeout=30).exit_code == 0


def test_background_child_lives_on_and_may_write(shared):
    script = "mkfifo go; (read x <go; seq 100000 && touch survived) & echo hi"
    assert shared.run(script, terminal=Terminal()).stdout == "hi\r\n"
    shared.run("echo >go", timeout=30, check=True)
    eventually(lambda: shared.run("test -e survived").exit_code == 0, "the child to finish")


def test_cancel_ends_the_jobs_of_an_interactive_shell_and_frees_the_terminal(ws):
    process = ws.spawn(["bash", "--norc"], terminal=Terminal(), grace_period=0.1)
    process.write("sleep 300 & (setsid sleep 300 &); echo $((6 * 7)); sleep 300\n")
    process.wait_for_line("^42$")
    process.cancel()
    assert process.wait().interruption.reason == "CANCELED"
    assert ws.run("cat /proc/[0-9]*/comm | grep -cx sleep; ls /dev/pts").stdout == "0\nptmx\n"
