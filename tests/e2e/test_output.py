"""A command's kept output and open input: through breaks, stops and a full disk."""

import base64
import hashlib
import itertools
import os
import queue
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest
from bothy import PIPE, Resources, errors
from bothy.v1 import process_pb2
from harness import eventually
from host import init_of

MIB = 1 << 20
SEQUENCE = "".join(f"{n}\n" for n in range(1, 400001)).encode()


def test_foreground_command_is_listed_and_can_be_read_by_others(ws):
    with ws.exec("seq 400000; echo e >&2; cat", stdin=PIPE) as command:
        process = ws.process(command.process_id)
        (listed,) = ws.processes.list()
        assert (listed.id, listed.kind, listed.stdin_open) == (process.id, "foreground", True)
        with ThreadPoolExecutor(5) as pool:
            readers = [pool.submit(process.result) for _ in range(5)]
            command.close_stdin()
            results = [command.wait(), *(reader.result() for reader in readers)]
    assert {(each.stdout_data, each.stderr, each.exit_code) for each in results} == {(SEQUENCE, "e\n", 0)}
    assert list(ws.processes.list()) == []
    (listed,) = ws.processes.list(all=True)
    assert (listed.stdout_bytes, listed.stderr_bytes, listed.stdin_open) == (len(SEQUENCE), 2, False)


def test_exec_is_exact_past_the_spool_and_spares_older_output(new_workspace):
    ws = new_workspace(resources=Resources(output_bytes=16 * MIB))
    earlier = ws.spawn("echo earlier")
    earlier.wait()
    result = ws.run("head -c 20M /dev/urandom | tee data")
    assert hashlib.sha256(result.stdout_data).hexdigest() == ws.run("sha256sum <data").stdout[:64]
    assert earlier.result().stdout == "earlier\n"
    kept = ws.process(result.process_id).result()
    assert 8 * MIB <= len(kept.stdout_data) < 9 * MIB
    assert kept.stdout_data == result.stdout_data[kept.stdout_dropped_bytes:]


def test_many_foreground_commands_do_not_push_out_a_detached_one(ws, stubs):
    build = ws.spawn("echo built")
    build.wait()
    for _ in range(260):
        stubs.process.Run(process_pb2.ProcessServiceRunRequest(workspace=ws.id, argv=["true"]))
    assert build.result().stdout == "built\n"
    assert len(list(ws.processes.list(all=True))) == 257


def test_open_stdin_takes_writes_and_attached_clients_in_order(ws):
    data = random.Random(1).randbytes(3 * MIB)
    process = ws.spawn("sleep 0.2; sha256sum", open_stdin=True)
    for at in range(0, 2 * MIB, MIB // 2):
        process.write(data[at:at + MIB // 2])
    assert process.info().stdin_bytes == 2 * MIB
    attached = process.attach()
    attached.write(data[2 * MIB:])
    attached.close_stdin()
    assert attached.wait().stdout[:64] == hashlib.sha256(data).hexdigest()
    with pytest.raises(errors.ProcessEnded):
        process.write(b"late")
    with pytest.raises(errors.FailedPrecondition, match="open_stdin"):
        ws.spawn(["sleep", "300"]).write(b"unasked")


def test_records_and_output_outlast_a_stop_and_reading_them_starts_nothing(ws):
    front = ws.run("echo front; exit 3")
    server = ws.spawn("trap 'echo bye >&2; exit 0' TERM; seq 400000; sleep 300 & wait")
    server.wait_for_line("^400000$")
    with ws.exec("echo open; exec sleep 300") as command:
        assert command.read().text == "open\n"
        ws.stop()
        assert command.wait().interruption.reason == "WORKSPACE_STOPPED"

    def check():
        stopped = server.result()
        assert (stopped.stdout_data, stopped.stderr) == (SEQUENCE, "bye\n")
        assert (stopped.exit_code, stopped.interruption.reason) == (143, "WORKSPACE_STOPPED")
        again = ws.process(front.process_id).result()
        assert (again.stdout, again.exit_code, again.interruption) == ("front\n", 3, None)
        return [each.id for each in ws.processes.list(all=True)]

    ids = check()
    assert ids == [front.process_id, server.id, command.process_id] and ws.info().state == "stopped"
    ids.append(ws.run("seq 100000").process_id)
    assert check() == ids


def test_output_outlasts_the_death_of_init(ws):
    server = ws.spawn("seq 400000; sleep 300")
    server.wait_for_line("^400000$")
    marker = ws.spawn(["true"])
    marker.wait()
    init = init_of(ws.id)

    def is_indexed():
        with open(f"/proc/{init}/fd/1", "rb") as spool:
            return marker.id.encode() in spool.read(8 * MIB)

    eventually(is_indexed, "the index to be written")
    os.kill(init, signal.SIGKILL)
    result = server.result()
    assert (result.stdout_data, result.exit_code, result.interruption.reason) == (SEQUENCE, 137, "WORKSPACE_STOPPED")


def test_full_disk_stops_neither_commands_nor_their_kept_output(new_workspace):
    ws = new_workspace(resources=Resources(disk_bytes=64 * MIB))
    assert ws.info().resources.disk_bytes == 64 * MIB
    assert ws.run("head -c 100M /dev/urandom >filler").interruption.reason == "DISK_FULL"
    process = ws.spawn("seq 400000")
    assert process.result().stdout_data == SEQUENCE
    ws.stop()
    assert ws.run("echo $((6 * 7))").stdout == "42\n"
    assert process.result().stdout_data == SEQUENCE


def open_exec(stubs, ws, script):
    """The call, after its `started`, and the id. Its stdin stays open."""
    requests = queue.Queue()
    requests.put(process_pb2.ProcessServiceExecRequest(workspace=ws.id, shell=script))
    call = stubs.process.Exec(iter(requests.get, None))
    call.add_callback(lambda: requests.put(None))
    return call, next(call).started.process_id


def test_cancel_kills_at_once_and_the_end_of_a_nodelet_or_edge_kills_nothing(own_cluster, own_client):
    ws = own_client.workspaces.create()
    call, cancelled = open_exec(own_cluster.stubs(), ws, "sleep 300")
    call.cancel()
    assert ws.process(cancelled).wait(timeout=20).interruption.reason == "CANCELED"

    for program, how in itertools.product(("nodelet", "edge"), (signal.SIGKILL, signal.SIGTERM)):
        name = f"{program}-{how.name}"
        call, process_id = open_exec(own_cluster.stubs(), ws, "seq 400000; cat")
        heard = next(call).stdout
        with ThreadPoolExecutor() as pool:
            script = f"echo >>{name}; until test -e {name}-go; do sleep 0.02; done; wc -l <{name}"
            run = partial(own_cluster.api, "ProcessService/Run", {"workspace": ws.id, "shell": script},
                          headers={"Idempotency-Key": name})
            unary = pool.submit(run)
            eventually(lambda: ws.run(["test", "-e", name]).exit_code == 0, "the Run to start")
            old = own_cluster.pid(program)
            os.kill(old, how)
            eventually(lambda: own_cluster.pid(program) not in (None, old), f"a new {program}")
            with pytest.raises(grpc.RpcError) as broken:
                for event in call:
                    assert event.WhichOneof("event") == "stdout"
                    heard += event.stdout
            assert broken.value.code() == grpc.StatusCode.UNAVAILABLE
            assert unary.exception() is not None
        assert [each.exited for each in ws.processes.list()] == [None, None]
        ws.run(["touch", f"{name}-go"])
        assert base64.b64decode(run()["stdout"]) == b"1\n"
        rest = ws.process(process_id).attach(stdout_offset_bytes=len(heard))
        rest.write("typed")
        rest.close_stdin()
        result = rest.wait()
        assert (heard + result.stdout_data, result.exit_code) == (SEQUENCE + b"typed", 0)
