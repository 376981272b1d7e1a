"""Sleep and wake, and what counts as activity."""

import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import bothy
import pytest
from edge_tools import fetch, stopped, visitor
from harness import SLOWNESS, eventually
from host import MIB, cgroups_named, members
from resting import NEVER, SHORT, assert_stays, await_state, connection, is_frozen, serve, tunnel, usage

DROWSY = bothy.IdlePolicy(sleep_after=SHORT)
SPIN = "while :; do :; done"


@pytest.fixture(scope="module")
def home(client):
    with client.sandbox() as workspace:
        yield workspace, serve(workspace)


@pytest.fixture
def app(home):
    """A workspace that is awake and stays so, and the URL of its app."""
    home[0].update(idle=NEVER)
    home[0].start()
    return home


def test_sleep_freezes_every_process_and_keeps_its_memory(ws):
    counter = ws.spawn(["python", "-uc", "import sys\nfor n, _ in enumerate(sys.stdin): print('line', n)"],
                       open_stdin=True)
    counter.write(b"\n")
    counter.wait_for_line("line 0")
    info = ws.sleep()
    assert (info.state, info.state_reason) == ("asleep", "REQUESTED") and is_frozen(ws)
    assert ws.sleep().state == ws.info().state == "asleep"
    counter.write(b"\n")
    counter.wait_for_line("line 1")
    assert (ws.info().state, ws.info().state_reason) == ("running", "WOKEN") and not is_frozen(ws)


@pytest.mark.parametrize("use, cause, detail", [
    (lambda ws: ws.run(["true"], check=True), "COMMAND", "ProcessService/Exec"),
    (lambda ws: ws.files.write_text("file", "text"), "CALL", "FileService/Write"),
    (lambda ws: ws.start(), "STARTED", "WorkspaceService/Start"),
], ids=["command", "file", "start"])
def test_any_use_wakes_it_and_get_says_which_moved_the_deadline(ws, use, cause, detail):
    before = ws.sleep().activity
    assert (before.next_step, before.deadline_time - before.time) == ("stop", timedelta(hours=24))
    use(ws)
    info = eventually(lambda: not (info := ws.info()).activity.in_flight and info, "the call to end")
    assert (info.state, info.activity.cause, info.activity.detail) == ("running", cause, detail)
    assert info.activity.time > before.time and info.activity.next_step == "sleep"
    assert info.activity.deadline_time - info.activity.time == timedelta(minutes=15)


def test_a_command_in_flight_waits_frozen_until_something_wakes_it(ws):
    with ws.exec("echo started; sleep 0.2; echo finished") as command:
        assert command.read().text == "started\n"
        ws.sleep()
        assert_stays(ws, "asleep", 0.5)
        assert is_frozen(ws)
        ws.start()
        result = command.wait()
    assert (result.exit_code, result.stdout) == (0, "finished\n")


def test_a_silent_command_in_flight_keeps_it_awake_and_a_detached_one_does_not(new_workspace):
    ws = new_workspace(idle=DROWSY)
    ws.spawn(["sleep", "300"])
    with ws.exec(["sleep", "300"]):
        assert_stays(ws, "running", 1.5 * SHORT)
        activity = ws.info().activity
        assert activity.in_flight and activity.cause == "COMMAND" and activity.deadline_time is None
    assert await_state(ws, "asleep").state_reason == "IDLE"


def test_reading_status_and_output_is_no_activity_however_often(new_workspace):
    ws = new_workspace(idle=DROWSY)
    process = ws.spawn("seq 100000; sleep 300")
    process.wait_for_line("^100000$")
    deadline = eventually(lambda: ws.info().activity.deadline_time, "the wait to end")
    with process.output(follow=True) as followed:
        next(followed)

        def look():
            for _ in range(10):
                assert [entry.id for entry in ws.processes.list()] == [process.id] and not list(ws.services.list())
                assert b"".join(chunk.data for chunk in process.output()).endswith(b"\n100000\n")
                assert not list(ws.snapshots.list())
            return ws.info().state == "asleep"

        eventually(look, "it to sleep while it is read")
        assert look()
        assert ws.info().activity.time == deadline - timedelta(seconds=SHORT)
        eventually(lambda: is_frozen(ws), "it to freeze again")


def test_steady_cpu_use_is_activity(new_workspace):
    ws = new_workspace(idle=DROWSY, resources=bothy.Resources(cpu_millicores=100))
    spinner = ws.spawn(SPIN)

    def is_busy():
        info = ws.info()
        assert info.state == "running"
        return info.activity.cause == "CPU"

    eventually(is_busy, "the CPU to count")
    assert_stays(ws, "running", 1.2 * SHORT)
    spinner.cancel()
    await_state(ws, "asleep")


def test_sleep_can_be_turned_off_which_wakes_an_idle_sleeper(new_workspace):
    ws = new_workspace(idle=DROWSY)
    await_state(ws, "asleep")
    ws.update(idle=NEVER)
    assert_stays(ws, "running", 1.3 * SHORT)
    assert ws.info().activity.deadline_time is None


@pytest.mark.parametrize("body", [None, b"not repeatable"], ids=["get", "post"])
def test_a_request_wakes_it_through_a_kept_connection_without_the_scheduler(cluster, app, body):
    ws, url = app
    with visitor(cluster, url) as visit, stopped(cluster.pid("scheduler")):
        served = visit()["served"]
        for count in range(1, 4):
            assert ws.sleep().state == "asleep" and is_frozen(ws)
            assert visit(body=body)["served"] == served + count
    activity = ws.info().activity
    assert (activity.cause, activity.detail) == ("HTTP_REQUEST", "port 8000")


def test_traffic_from_before_a_sleep_does_not_undo_it(cluster, app):
    ws, url = app
    with tunnel(cluster, url) as echo:
        fetch(cluster, url)
        echo()
        ws.sleep()
        assert_stays(ws, "asleep", 0.7)


def test_requests_that_race_sleeps_are_all_answered(cluster, app):
    ws, url = app

    def ask():
        with contextlib.closing(http.client.HTTPSConnection("localhost", cluster.port, context=cluster.tls(),
                                                            timeout=15 * SLOWNESS)) as kept:
            for _ in range(100):
                kept.request("GET", "/", headers={"Host": urlsplit(url).netloc})
                assert json.load(kept.getresponse())["path"] == "/"
                time.sleep(0.002)

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        while not asking.done():
            ws.sleep()
        asking.result()


def test_a_slow_request_keeps_it_awake(cluster, app):
    ws, url = app
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(fetch, cluster, f"{url}/slow/{2.5 * SHORT}")
        eventually(lambda: ws.info().activity.in_flight, "the request to be in flight")
        ws.update(idle=DROWSY)
        assert_stays(ws, "running", 1.4 * SHORT)
        assert answer.result().status == 200
    eventually(lambda: not ws.info().activity.in_flight, "the request to end")


def test_silent_connections_let_it_sleep_and_their_bytes_wake_it(cluster, app):
    ws, url = app
    with tunnel(cluster, url) as echo, connection(cluster, url), \
            connection(cluster, url, "Accept: text/event-stream", path="/two-lines") as (_, events):
        ws.update(idle=DROWSY)
        assert_stays(ws, "running", 1.4 * SHORT, meanwhile=echo)
        await_state(ws, "asleep")
        eventually(lambda: is_frozen(ws), "it to freeze")
        echo()
        assert ws.info().state == "running"
        fetch(cluster, f"{url}/go-on")
        assert b"second\n" in iter(events.readline, b"")


def test_time_asleep_is_metered_as_such_and_uses_no_cpu(client, ws):
    ws.spawn(SPIN)
    ws.sleep()
    rows = eventually(lambda: (rows := [row for row in usage(client, ws) if row["state"] == "asleep"])[2:] and rows,
                      "two whole seconds asleep")
    # Freezing takes some microseconds, which are shared among the seconds up to the next reading.
    assert (rows[2]["duration_us"], rows[2]["cpu_used_us"]) == (1000000, 0) and rows[2]["memory_used_bytes"] > 0
    ws.start()
    ws.stop(grace_period=0)
    eventually(lambda: any(row["state"] == "running" and row["time"] > rows[2]["time"] for row in usage(client, ws)),
               "the time after the wake")
    seconds = usage(client, ws)
    for second in {row["time"] for row in seconds}:
        assert sum(row["duration_us"] for row in seconds if row["time"] == second) <= 1000000
    assert {row["state"] for row in usage(client, ws, period="day")} == {"running", "asleep"}


def test_a_sleeper_can_be_resized_snapshotted_and_forked_and_sleeps_on(ws):
    ws.run("echo unsynced > file", check=True)
    ws.sleep()
    info = ws.update(resources=bothy.Resources(cpu_millicores=2000, memory_bytes=300 * MIB))
    assert (info.state, info.resources.memory_bytes) == ("asleep", 300 * MIB)
    ws.snapshots.create("asleep")
    fork = ws.fork()
    try:
        assert fork.files.read_text("file") == "unsynced\n"
    finally:
        fork.delete()
    assert ws.info().state == "asleep"
    assert ws.run(["nproc"]).stdout == "2\n"


def test_a_sleeper_is_deleted_whole(ws):
    with ws.exec(["sleep", "300"]) as command:
        ws.sleep()
        ws.delete()
        with pytest.raises((bothy.errors.Aborted, bothy.errors.WorkspaceNotFound)):
            command.wait()
    assert not cgroups_named(ws.id) and not members(ws.id)


def test_the_next_nodelet_adopts_a_sleeper_and_the_edge_can_still_wake_it(own_cluster, own_client):
    ws = own_client.workspaces.create()
    url = serve(ws)
    pids = members(ws.id)
    with tunnel(own_cluster, url) as echo:
        time.sleep(0.2 * SLOWNESS)  # For the note of that request.
        before = ws.sleep().activity
        time.sleep(0.2 * SLOWNESS)
        own_cluster.restart("nodelet")
        info = eventually(lambda: ws.sleep() and (info := ws.info()).activity and info, "the node to return")
        assert (info.state, info.state_reason, info.activity) == ("asleep", "REQUESTED", before) and is_frozen(ws)
        own_cluster.restart("nodelet")
        echo()
    assert members(ws.id) == pids
