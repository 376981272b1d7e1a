"""Detached commands and their kept output, and the nodelet's watch over a workspace's calls."""

import base64
import json
import signal
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import MIB, limited
from harness import BOTHY, SLOWNESS, eventually
from host import init_of

INDEX_BYTES = 16 << 10  # Ample for a few records.
SEQUENCE = "".join(f"{n}\n" for n in range(1, 400001)).encode()


@pytest.fixture
def box(cluster):
    with limited(cluster) as workspace:
        yield workspace


def read(workspace, process_id, **fields):
    """The events of a Read, then the end of the stream."""
    cluster = workspace.cluster
    body = json.dumps({"workspace": workspace.name, "processId": process_id, **fields}).encode()
    rest = cluster.curl("-H", f"Authorization: Bearer {cluster.token}", "-H", "Content-Type: application/connect+json",
                        "--data-binary", "@-", f"{cluster.url}/bothy.v1.ProcessService/Read",
                        input=struct.pack(">BI", 0, len(body)) + body, text=False).stdout
    events = []
    while rest:
        end = 5 + struct.unpack(">I", rest[1:5])[0]
        events.append(json.loads(rest[5:end]))
        rest = rest[end:]
    return events


def stream(events, name):
    """How much was dropped, and the content."""
    parts = [event[name] for event in events if name in event]
    return (sum(int(part.get("droppedBytes", 0)) for part in parts),
            b"".join(base64.b64decode(part.get("content", "")) for part in parts))


def test_output_is_read_by_offset_while_it_runs_and_followed_to_its_exit(box):
    box.run("mkfifo go")
    process = box.start(r"cat; seq 400000; printf 'e\0\377' >&2; read x <go; echo last; exit 4")
    eventually(lambda: int(box.process(process).get("stderrBytes", 0)) == 3, "the first output")
    events = read(box, process, stdoutOffsetBytes=100001, stderrOffsetBytes=1)
    assert (stream(events, "stdout"), stream(events, "stderr")) == ((0, SEQUENCE[100001:]), (0, b"\0\xff"))
    assert not any("exited" in event or "error" in event for event in events)
    with subprocess.Popen([BOTHY, "logs", box.name, process, "-f"], env=box.cluster.env, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as follower:
        first = follower.stdout.read(len(SEQUENCE))
        box.run("echo >go")
        assert first + follower.stdout.read() == SEQUENCE + b"last\n"
    events = read(box, process, stdoutOffsetBytes=len(SEQUENCE), stderrOffsetBytes=3, follow=True)
    assert stream(events, "stdout") == (0, b"last\n") and events[-2]["exited"]["exitCode"] == 4
    assert read(box, process, stderrOffsetBytes=4)[-1]["error"]["code"] == "out_of_range"
    assert read(box, "p0")[-1]["error"]["code"] == "not_found"


def test_follower_is_told_why_the_command_failed(cluster):
    with limited(cluster, shmBytes=MIB) as box:
        process = box.start("sleep 0.3; head -c 2M /dev/zero >/dev/shm/big")
        assert read(box, process, follow=True)[-2]["exited"]["interruption"]["reason"] == "SHM_FULL"


def test_oldest_output_goes_and_a_resize_takes_effect_without_another_call(cluster):
    with limited(cluster, outputBytes=2 * MIB) as box:
        box.wait(early := box.start("echo early"))
        box.wait(loud := box.start("seq 400000"))
        assert stream(read(box, early), "stdout") == (6, b"")
        dropped, kept = stream(read(box, loud), "stdout")
        assert kept == SEQUENCE[dropped:] and 2 * MIB - (16 << 10) <= len(kept) <= 2 * MIB
        box.call("WorkspaceService/Update", resources={"outputBytes": MIB})
        spool = Path(f"/proc/{init_of(box.id)}/fd/1")
        eventually(lambda: spool.stat().st_blocks * 512 <= MIB + INDEX_BYTES, "the space to be given back")
        dropped, kept = stream(read(box, loud), "stdout")
        assert kept == SEQUENCE[dropped:] and MIB - (16 << 10) <= len(kept) <= MIB
        box.call("WorkspaceService/Update", resources={"outputBytes": 32 * MIB})
        box.wait(louder := box.start("head -c 30M /dev/zero"))
        assert int(box.process(louder).get("stdoutDroppedBytes", 0)) == 0


def test_list_is_paged_and_forgets_only_the_first_to_end(box):
    server = box.call("ProcessService/Start", argv=["sh", "-c", "sleep 300", "é" * 2000])["processId"]
    box.wait(first := box.start("true"))
    ids = [box.start("true") for _ in range(256)]

    def listed():
        found, token = [], ""
        while token is not None:
            page = box.call("ProcessService/List", pageToken=token)
            found += [process["id"] for process in page["processes"]]
            token = page.get("nextPageToken") or None
        return found

    eventually(lambda: listed() == [server, *ids], "the first to be forgotten")
    assert box.refusal("ProcessService/Signal", processId=first).reason == "PROCESS_NOT_FOUND"
    assert set(box.process(server)["argv"][3]) == {"é"}


def test_signal_reaches_descendants_and_no_one_else(box):
    bystander = box.start("exec tail -f /dev/null")
    target = box.start("(setsid sleep 300 &); exec sleep 300")
    sleepers = "cat /proc/[0-9]*/comm | grep -cx sleep"
    eventually(lambda: box.run(sleepers).stdout == "2\n", "both to start")
    for _ in range(2):  # The second finds it ended, which is no error.
        box.call("ProcessService/Signal", processId=target)
        assert box.wait(target).ending == (143, "SIGNALED")
    eventually(lambda: box.run(sleepers).stdout == "0\n", "both to end")
    assert not box.process(bystander).get("exited")
    box.call("ProcessService/Signal", all=True, signal=signal.SIGUSR1)
    assert box.wait(bystander).why["signal"] == signal.SIGUSR1


def test_bad_arguments_are_named(cluster, box):
    for method, fields, named in [("Signal", {}, "`process_id`"), ("Signal", {"all": True, "signal": 65}, "signal 65"),
                                  ("Signal", {"all": True, "processId": "p0"}, "`all`"),
                                  ("Run", {"argv": ["true"], "gracePeriod": "60.001s"}, "`grace_period`"),
                                  ("Start", {"argv": ["true"], "gracePeriod": "61s"}, "`grace_period`")]:
        refusal = box.refusal(f"ProcessService/{method}", **fields)
        assert refusal.reason == "INVALID_ARGUMENT" and named in refusal.message
    assert box.run("true", gracePeriod="60s").code == 0


def test_large_calls_that_stall_are_refused_before_they_fill_the_nodelet(cluster, box):
    unread = base64.b64encode(bytes(5 * MIB)).decode()

    def call():
        return box.refusal("ProcessService/Run", argv=["sleep", "300"], stdin=unread)

    with ThreadPoolExecutor(18) as pool:
        try:
            calls = [pool.submit(call) for _ in range(18)]
            refusal = eventually(lambda: next((each.result() for each in calls if each.done()), None), "a refusal")
            assert "node's memory" in refusal.message and refusal.headers["Retry-After"]
            with limited(cluster) as neighbour:
                assert neighbour.run("wc -c", stdin=unread).stdout == f"{5 * MIB}\n"
        finally:
            box.call("WorkspaceService/Delete")
            cluster.api("WorkspaceService/Create", {"name": box.name})  # For the fixture to delete.


def test_output_outlasts_the_nodelet_and_an_init_that_stops_answering_is_replaced(own_cluster):
    cluster = own_cluster.up()
    with limited(cluster) as box, limited(cluster) as neighbour:
        box.run("mkfifo go")
        process = box.start("seq 200000; read x <go; seq 200001 400000")
        with (cluster.dir / "config/nodelet-n1.yaml").open("a") as config:
            config.write(f"init_patience: {2 * SLOWNESS}s\n")
        cluster.restart("nodelet")
        eventually(lambda: cluster.sh(box.name, "echo >go", check=False).returncode == 0, "the nodelet to serve")
        assert stream(read(box, process, follow=True), "stdout") == (0, SEQUENCE)

        cripple = "grep -qx bothy-init /proc/1/comm && prlimit --pid 1 --nofile=0:0; echo; sleep 300"
        with ThreadPoolExecutor() as pool:
            silent = pool.submit(neighbour.run, "until test -e done; do sleep 0.1; done")
            refusal = box.refusal("ProcessService/Run", argv=["sh", "-c", cripple], user="root")
            neighbour.run("touch done")
        assert "init had not answered" in refusal.message and silent.result().code == 0
        assert box.run("test -p go").code == 0
        eventually(lambda: box.reason() == "INIT_UNRESPONSIVE", "the state to say why")
