"""Waiting for a command's end, for a port, and for a line of output."""

import pytest
from bothy import Resources, errors
from bothy.v1 import process_pb2
from harness import eventually

LISTEN = """import socket, sys, time
sys.stdin.read()
server = socket.create_server((sys.argv[1], 8123), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
print("listening", flush=True)
time.sleep(300)"""


def test_wait_for_the_end_gives_up_without_harm_and_explains_a_failure(new_workspace):
    ws = new_workspace(resources=Resources(shm_bytes=1 << 20))
    process = ws.spawn("cat; sleep 0.1; head -c 2M /dev/zero >/dev/shm/big", open_stdin=True)
    with pytest.raises(errors.DeadlineExceeded, match=process.id):
        process.wait(timeout=0.05)
    process.close_stdin()
    for _ in range(2):
        exited = process.wait()
        assert (exited.exit_code, exited.interruption.reason) == (1, "SHM_FULL")


def test_port_counts_on_either_loopback_address_and_only_once_it_listens(ws, stubs):
    for address in ("127.0.0.1", "::1"):
        server = ws.spawn(["python", "-c", LISTEN, address], open_stdin=True)
        with pytest.raises(errors.DeadlineExceeded, match="port 8123"):
            server.wait_for_port(8123, timeout=0.1)
        server.close_stdin()
        both = process_pb2.ProcessServiceWaitRequest(workspace=ws.id, process_id=server.id, port=8123,
                                                     output_pattern="^l")
        assert stubs.process.Wait(both).line == b"listening"
        ws.wait_for_port(8123)
        server.cancel()
        server.wait()
    with pytest.raises(errors.ProcessEnded, match="exit code 7 before port 8123"):
        ws.spawn("sleep 0.1; exit 7").wait_for_port(8123)


def test_line_is_matched_whole_on_either_stream_from_the_beginning(ws):
    process = ws.spawn(r"""seq 300000; printf 'port 80'; echo noise >&2; cat; printf '80\r\n'
                           printf 'a\0b \377 warning\n' >&2; printf '1%%\r2%%\rlast'""", open_stdin=True)
    assert process.wait_for_line("^29999[0-9]$") == "299990"
    with pytest.raises(errors.DeadlineExceeded, match="port"):
        process.wait_for_line("port [0-9]+", timeout=0.2)
    process.close_stdin()
    assert process.wait_for_line("port [0-9]+$") == "port 8080"
    assert process.wait_for_line("warning$").startswith("a\0b ")
    assert [process.wait_for_line(pattern) for pattern in ("^2%", "^last$", "^1$")] == ["2%", "last", "1"]
    with pytest.raises(errors.ProcessEnded, match="absent"):
        process.wait_for_line("absent")


def test_costly_pattern_holds_up_nothing_else_and_leaves_nothing_behind(ws):
    process = ws.spawn("printf '%03000d\\n' 0; sleep 300")
    with pytest.raises((errors.DeadlineExceeded, errors.Aborted)):
        process.wait_for_line(r"(0*)(0*)(0*)(0*)\1\2\3\4x", timeout=0.3)
    with pytest.raises(errors.InvalidArgument):
        process.wait_for_line("((a{1000}){1000}){1000}")
    eventually(lambda: ws.run("grep -x bothy-match /proc/[0-9]*/comm").stdout == "", "the matchers to go")
    assert process.info().exited is None


def test_bad_waits_are_named(cluster, ws):
    process = ws.spawn(["sleep", "300"]).id
    for fields, named in [({}, "`process_id`"), ({"port": 1, "outputPattern": "x"}, "`process_id`"),
                          ({"port": 65536}, "65536"), ({"processId": process, "outputPattern": "("}, '"("'),
                          ({"processId": process, "outputPattern": "x" * 4097}, "`output_pattern`"),
                          ({"processId": process, "timeout": "86401s"}, "`timeout`")]:
        refusal = cluster.refusal("ProcessService/Wait", {"workspace": ws.id, **fields})
        assert refusal.reason == "INVALID_ARGUMENT" and named in refusal.message
    with pytest.raises(errors.ProcessNotFound):
        ws.process("p0").wait()
