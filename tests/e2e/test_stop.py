"""Stop and start, and the steps of the idle policy that follow sleep."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from edge_tools import fetch
from footprint import reboot, traces
from harness import SLOWNESS, eventually
from host import MIB, cgroups_named, init_of, members, processes_with
from resting import SHORT, assert_stays, await_state, serve, usage

STUBBORN = "trap '' TERM; echo ready; exec sleep 300"
# Far longer than any test waits, so a test that sits it out fails.
LONG_GRACE = 60


def spawn_ready(workspace, script):
    process = workspace.spawn(script)
    process.wait_for_line("ready")
    return process


def begin_slow_stop(pool, workspace, grace_period=LONG_GRACE):
    spawn_ready(workspace, STUBBORN)
    stop = pool.submit(workspace.stop, grace_period=grace_period)
    eventually(lambda: workspace.info().state_reason == "STOPPING", "the stop to begin")
    return stop


def test_stop_ends_every_process_and_keeps_the_whole_root(ws):
    ws.run("""mkdir -p /tmp/tool/DEBIAN /tmp/tool/usr/bin && cd /tmp/tool &&
              printf 'Package: tool\\nVersion: 1\\nArchitecture: all\\nMaintainer: m\\n' > DEBIAN/control &&
              echo 'Description: d' >> DEBIAN/control &&
              printf '#!/bin/sh\\necho installed\\n' > usr/bin/tool && chmod 755 usr/bin/tool DEBIAN &&
              dpkg-deb -b . ../tool.deb && dpkg -i ../tool.deb && rm /usr/bin/tac && echo kept > /tmp/note &&
              (setsid sleep 300 >/dev/null 2>&1 &)""", user="root", check=True)
    info = ws.stop()
    assert (info.state, info.state_reason) == ("stopped", "REQUESTED")
    assert not cgroups_named(ws.id) and not members(ws.id)
    assert ws.stop().state == ws.sleep().state == ws.info().state == "stopped"
    assert ws.start().state == ws.start().state == "running"
    assert ws.run("tool; dpkg-query -W tool; cat /tmp/note; ls /usr/bin/tac").stdout == "installed\ntool\t1\nkept\n"


@pytest.mark.parametrize("asleep", [False, True], ids=["running", "asleep"])
def test_processes_are_told_before_they_are_killed(ws, asleep):
    spawn_ready(ws, "trap 'echo told > farewell; exit' TERM; echo ready; sleep 300 & wait")
    stubborn = spawn_ready(ws, STUBBORN)
    if asleep:
        ws.sleep()
    ws.stop(grace_period=0.3 * SLOWNESS)
    result = stubborn.result()
    assert (result.exit_code, result.interruption.reason) == (128 + signal.SIGKILL, "WORKSPACE_STOPPED")
    assert ws.files.read_text("farewell") == "told\n"


def test_a_command_in_flight_hears_why_it_ended_and_starts_nothing(ws):
    with ws.exec("echo ready; exec sleep 300") as command:
        command.read()
        ws.stop()
        assert command.wait().interruption.reason == "WORKSPACE_STOPPED"
    assert ws.info().state == "stopped"


def test_an_init_that_does_not_answer_delays_a_stop_but_cannot_prevent_it(ws):
    os.kill(init_of(ws.id), signal.SIGSTOP)
    assert ws.stop(grace_period=0).state == "stopped" and not members(ws.id)


def test_a_grace_period_over_the_limit_is_refused(ws):
    with pytest.raises(bothy.errors.InvalidArgument, match="grace_period"):
        ws.stop(grace_period=60.001)
    assert ws.info().state == "running"


def test_a_call_during_a_stop_waits_and_a_second_stop_shortens_the_wait(ws):
    with ThreadPoolExecutor() as pool:
        first = begin_slow_stop(pool, ws)
        command = pool.submit(ws.run, "pgrep -c sleep")
        eventually(lambda: ws.info().activity.in_flight, "the command to wait")
        ws.stop(grace_period=0)
        first.result(timeout=15 * SLOWNESS)
        assert command.result().stdout == "0\n"


def test_delete_does_not_wait_for_a_stop(ws):
    with ThreadPoolExecutor() as pool:
        stop = begin_slow_stop(pool, ws)
        pool.submit(ws.delete).result(timeout=15 * SLOWNESS)
        with pytest.raises((bothy.errors.Aborted, bothy.errors.WorkspaceNotFound)):
            stop.result()
    assert not cgroups_named(ws.id)


def test_many_calls_at_once_start_it_once(ws):
    ws.services.create("counter", "echo started >> starts; exec sleep 300")
    eventually(lambda: ws.files.exists("starts"), "the service to start")
    ws.stop()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: ws.run("echo here").stdout, range(8))) == {"here\n"}
    eventually(lambda: ws.files.read_text("starts") == "started\n" * 2, "the service to start again")


def test_a_request_starts_it_and_waits_for_its_service_unless_it_is_to_stay_stopped(cluster, ws):
    url = serve(ws, delay=0.3)
    for body in (None, b"not repeatable"):
        fetch(cluster, url)
        ws.stop()
        assert fetch(cluster, url, body=body).status == 200
    assert ws.stop(stay_stopped=True).state_reason == ws.stop().state_reason == "STAY_STOPPED"
    assert fetch(cluster, url).refusal()[1] == "WORKSPACE_NOT_RUNNING"
    for use in (lambda: ws.run("true"), lambda: ws.files.listdir(".")):
        with pytest.raises(bothy.errors.WorkspaceNotRunning, match="bothy start"):
            use()
    assert [service.name for service in ws.services.list()] == ["web"]
    ws.start()
    assert fetch(cluster, url).status == 200


def test_a_request_does_not_wait_for_a_port_that_no_service_could_open(cluster, ws):
    url = ws.routes.create(8000, public=True).url
    ws.stop()
    assert fetch(cluster, url, "--max-time", 8 * SLOWNESS).refusal() == (502, "NOTHING_LISTENS")


def test_looking_at_a_stopped_workspace_runs_nothing_and_is_not_metered(client, ws):
    ws.services.create("marked", ["sleep", f"300.{os.getpid()}"])
    process = spawn_ready(ws, "echo ready")
    before = ws.stop().activity
    eventually(lambda: usage(client, ws), "the end of its life")
    time.sleep(0.3 * SLOWNESS)
    metered = usage(client, ws)
    assert process.result().stdout == "ready\n" and [service.name for service in ws.services.list()] == ["marked"]
    assert (ws.info().state, ws.info().activity) == ("stopped", before)
    assert not processes_with(f"300.{os.getpid()}")
    eventually(lambda: not cgroups_named(ws.id), "the container that answered to go")
    assert usage(client, ws) == metered

    list(ws.processes.list())
    init = init_of(ws.id)
    ws.start()
    assert init_of(ws.id) == init
    eventually(lambda: processes_with(f"300.{os.getpid()}"), "the service to start")
    eventually(lambda: len(usage(client, ws)) > len(metered), "metering to go on")


def test_a_follower_of_a_stopped_workspaces_log_keeps_no_container_coming_back(ws):
    ws.services.create("talker", "echo ready; exec sleep 300", readiness=bothy.Readiness(output_pattern="ready"))
    with ws.services.logs("talker", follow=True) as log, ThreadPoolExecutor() as pool:
        assert next(log).text == "ready\n"
        rest = pool.submit(list, log)
        ws.stop()
        assert rest.result(timeout=15 * SLOWNESS) == []
    assert ws.info().state == "stopped"


def test_a_workspace_whose_disk_is_full_starts_and_can_be_emptied(new_workspace):
    ws = new_workspace(resources=bothy.Resources(disk_bytes=32 * MIB))
    ws.files.write_text("precious", "kept")
    ws.services.create("idle", ["sleep", "300"])
    assert ws.run("head -c 64M /dev/zero > big").interruption.reason == "DISK_FULL"
    ws.run("for n in $(seq 200); do head -c 64K /dev/zero > small$n || break; done")
    ws.stop()
    assert ws.start().state == "running"
    assert ws.files.read_text("precious") == "kept" and ws.files.read_bytes("big", length_bytes=3) == bytes(3)
    ws.files.remove("big")
    eventually(lambda: ws.run("head -c 4M /dev/zero > again").exit_code == 0, "the room to come back")


def test_an_idle_workspace_sleeps_then_stops_then_expires(client, new_workspace):
    ws = new_workspace(idle=bothy.IdlePolicy(sleep_after=SHORT, stop_after=2 * SHORT, expire_after=3 * SHORT))
    assert await_state(ws, "asleep").activity.next_step == "stop"
    info = await_state(ws, "stopped")
    assert (info.state_reason, info.activity.next_step) == ("IDLE", "expire")
    eventually(lambda: ws.id not in [entry.id for entry in client.workspaces.list()], "it to be deleted")
    assert time.time() >= info.activity.deadline_time.timestamp()


def test_a_new_policy_counts_from_when_it_is_set(ws):
    before = ws.stop().activity
    info = ws.update(idle=bothy.IdlePolicy(expire_after=48 * 3600))
    assert info.state == "stopped" and ws.info().activity.time > before.time


def test_a_suspension_keeps_a_stop_and_lets_nothing_expire(cluster, client):
    name, token = cluster.new_tenant()
    theirs, operator = client.with_token(token), client.as_operator()
    halted = theirs.workspaces.create()
    halted.stop(stay_stopped=True)
    brief = theirs.workspaces.create(idle=bothy.IdlePolicy(sleep_after=0, expire_after=2 * SHORT))
    operator.tenants.suspend(name)
    assert_stays(operator.for_tenant(name).workspace(brief.id), "stopped", 2.2 * SHORT)
    operator.tenants.resume(name)
    assert brief.run("echo here").stdout == "here\n"
    assert halted.info().state_reason == "STAY_STOPPED"
    operator.tenants.delete(name)


def test_a_resume_answers_once_a_slow_node_has_heard_of_it(own_cluster, own_client):
    name, token = own_cluster.new_tenant()
    ws, operator = own_client.with_token(token).workspaces.create(), own_client.as_operator()
    operator.tenants.suspend(name)
    nodelet = own_cluster.pid("nodelet")
    os.kill(nodelet, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            resumed = pool.submit(operator.tenants.resume, name)
            time.sleep(1.5)
            assert not resumed.done()
        finally:
            os.kill(nodelet, signal.SIGCONT)
        resumed.result()
    assert ws.run("echo here").stdout == "here\n"


def test_stops_and_idle_clocks_outlast_the_nodelet_and_the_machine(own_cluster, own_client):
    running, asleep, stopped, held = workspaces = [own_client.workspaces.create() for _ in range(4)]
    for workspace in workspaces:
        workspace.files.write_text("file", "kept")
    asleep.sleep()
    stopped.stop()
    held.stop(stay_stopped=True)
    time.sleep(0.2 * SLOWNESS)  # A note is written a moment after the activity.
    times = [workspace.info().activity.time for workspace in workspaces]

    def assert_all(*standings):
        def look():
            infos = [workspace.info() for workspace in workspaces]
            return all(info.activity and info.state != "starting" for info in infos) and infos

        infos = eventually(look, "the node to return")
        assert [(info.state, info.state_reason) for info in infos] == [
            *standings, ("stopped", "REQUESTED"), ("stopped", "STAY_STOPPED")]
        assert [info.activity.time for info in infos] == times

    list(stopped.processes.list())  # Leaves a container that must not be taken for a running one.
    own_cluster.restart("nodelet")
    eventually(lambda: running.info().state_reason == "ADOPTED", "the new nodelet")
    assert_all(("running", "ADOPTED"), ("asleep", "REQUESTED"))
    eventually(lambda: not cgroups_named(stopped.id), "the container that answered to go")

    reboot(own_cluster)
    own_cluster.up()
    assert_all(("running", "NODE_STARTED"), ("stopped", "ENDED_ASLEEP"))
    held.start()
    assert [workspace.files.read_text("file") for workspace in workspaces] == ["kept"] * 4

    # The next nodelet finishes a stop that the last one began.
    with ThreadPoolExecutor() as pool:
        stop = begin_slow_stop(pool, running, grace_period=SHORT)
        time.sleep(0.2 * SLOWNESS)
        own_cluster.restart("nodelet")
        assert stop.result().state == "stopped" and not members(running.id)

    spawn_ready(asleep, "trap 'echo told > farewell; exit' TERM; echo ready; sleep 300 & wait")
    asleep.sleep()
    own_cluster.down()
    assert not traces(own_cluster)
    own_cluster.up()
    assert asleep.files.read_text("farewell") == "told\n"
