"""The nodelet's promises: workspaces outlive it, come back by themselves, and say why a call failed."""

import csv
import hashlib
import os
import signal
import subprocess

import bothy
import pytest
from harness import BOTHY, BUILD, SLOWNESS, ApiError, eventually, run, unique
from host import MIB, cgroups_named, init_of, processes_with

NODELET = BUILD / "bin" / "bothy-nodelet"
CONFIG = "config/nodelet-n1.yaml"


def get(cluster, name):
    return cluster.api("WorkspaceService/Get", {"workspace": name})["workspace"]


def runs_because(cluster, name, reason):
    workspace = get(cluster, name)
    return (workspace["state"], workspace["stateReason"]) == ("WORKSPACE_STATE_RUNNING", reason)


def start_sleeper(cluster, name):
    marker = unique("sleeper")
    cluster.api("ProcessService/Start", {"workspace": name, "argv": ["sh", "-c", f"sleep 300; : {marker}"]})
    return marker


def begin(cluster, *argv):
    """A client whose command is running, and will be for a long time."""
    client = subprocess.Popen([BOTHY, *argv, "--", "sh", "-c", "hostname; sleep 300"], env=cluster.env, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    client.hostname = client.stdout.readline().strip()
    return client


def failure_of(client):
    _, stderr = client.communicate(timeout=60 * SLOWNESS)
    assert client.returncode == 125, stderr
    return stderr


def nodelet(cluster, *argv, **options):
    return run(NODELET, *argv, "--config", CONFIG, cwd=cluster.dir, **options)


def test_workspaces_outlive_the_nodelet_and_sandboxes_do_not(own_cluster):
    cluster = own_cluster.up()
    names = ["kept", "second", "third", "fourth", "fifth", "sixth"]
    for name in names:  # Large enough for the node's opening list to take two pages.
        cluster.cli("create", name, "--env", "FROM=record", "--env", "PADDING=" + "x" * 60000)
    marker = start_sleeper(cluster, "kept")
    init = init_of(get(cluster, "kept")["id"])
    for ending in (signal.SIGKILL, signal.SIGTERM):
        sandbox = begin(cluster, "run")
        assert cgroups_named(sandbox.hostname)
        old = cluster.pid("nodelet")
        os.kill(old, ending)
        failure_of(sandbox)
        eventually(lambda: cluster.pid("nodelet") not in (old, None) and
                   cluster.sh("kept", "true", check=False).returncode == 0, "another nodelet to answer")
        eventually(lambda: all(runs_because(cluster, name, "ADOPTED") for name in names), "every report")
        assert init and processes_with(marker) and init_of(get(cluster, "kept")["id"]) == init
        assert cluster.sh("kept", "echo $FROM").stdout == "record\n"
        eventually(lambda: not cgroups_named(sandbox.hostname), "the sandbox to be deleted")
        eventually(lambda: list(csv.DictReader(cluster.cli(
            "usage", "export", "--workspace", sandbox.hostname, check=False).stdout.splitlines())), "its usage")
    cluster.cli("rm", "kept")
    assert not processes_with(marker)


def test_halt_ends_containers_and_keeps_disks(own_cluster):
    cluster = own_cluster.up()
    for name in ("kept", "deleted"):
        cluster.cli("create", name)
    cluster.sh("kept", "echo still here > file")
    marker, workspace_id = start_sleeper(cluster, "kept"), get(cluster, "kept")["id"]
    service = unique("service")
    cluster.cli("service", "create", "kept", "marked", "--", "sh", "-c", f"sleep 300; : {service}")
    cluster.cli("rm", "deleted")

    for mode in ([], ["--halt"]):
        second = nodelet(cluster, *mode, check=False)
        assert second.returncode == 1 and "another nodelet is using" in second.stderr
    assert processes_with(marker)
    cluster.sh("kept", "true")

    cluster.down()
    assert not processes_with(marker) and not cgroups_named(workspace_id)

    # Alone, with no scheduler, it starts what it has recorded.
    with subprocess.Popen([NODELET, "--config", CONFIG], cwd=cluster.dir) as alone:
        try:
            # Not only its init: a nodelet that is stopped halfway through a start undoes it.
            eventually(lambda: processes_with(service), "the workspace to start")
        finally:
            alone.terminate()
    assert alone.returncode == 0 and init_of(workspace_id)
    for _ in range(2):
        nodelet(cluster, "--halt")
        assert not cgroups_named(workspace_id)
    assert str(cluster.dir) not in run("findmnt", "--list").stdout + run("losetup", "--list").stdout

    cluster.up()
    eventually(lambda: runs_because(cluster, "kept", "NODE_STARTED"), "the workspace to run")
    assert [workspace["name"] for workspace in cluster.api("WorkspaceService/List")["workspaces"]] == ["kept"]
    assert cluster.sh("kept", "cat file").stdout == "still here\n"


def test_workspace_that_cannot_start_says_why_and_is_tried_again(own_cluster, tmp_path):
    cluster = own_cluster.up()
    cluster.cli("create", "kept")
    cluster.down()
    images = tmp_path / "images"
    config = [line for line in (cluster.dir / CONFIG).read_text().splitlines() if not line.startswith("image_dir")]
    (cluster.dir / CONFIG).write_text("\n".join([*config, f"image_dir: {images}\n"]))
    cluster.up()
    eventually(lambda: get(cluster, "kept")["state"] == "WORKSPACE_STATE_FAILED", "the start to fail")
    failed = get(cluster, "kept")
    assert failed["stateReason"] == "IMAGE_NOT_FOUND"
    assert failed["stateMessage"] in cluster.sh("kept", "true", check=False).stderr
    images.symlink_to("/var/lib/bothy-images")
    eventually(lambda: runs_because(cluster, "kept", "RETRIED"), "the next try")
    cluster.sh("kept", "true")


def test_workspace_starts_again_when_its_init_dies(cluster, workspace):
    cluster.sh(workspace, "echo still here > file")
    workspace_id = get(cluster, workspace)["id"]
    client = begin(cluster, "exec", workspace)
    os.kill(init_of(workspace_id), signal.SIGKILL)
    # It comes back for its command, which the next init knows only if the last had time to record it.
    said = client.communicate(timeout=60 * SLOWNESS)[1]
    assert (client.returncode, "outcome is unknown" in said, "workspace stopped" in said) in (
        (125, True, False), (137, False, True)), said
    eventually(lambda: get(cluster, workspace)["stateReason"] == "INIT_ENDED", "the state to say why")
    assert cluster.sh(workspace, "cat file").stdout == "still here\n"  # It waits, if the workspace is still starting.
    eventually(lambda: runs_because(cluster, workspace, "INIT_ENDED"), "the workspace to run")


def test_timeout_holds_even_if_init_does_not_answer(cluster, workspace):
    init = init_of(get(cluster, workspace)["id"])
    client = begin(cluster, "exec", workspace, "--timeout", f"{SLOWNESS}s")
    os.kill(init, signal.SIGSTOP)
    _, stderr = client.communicate(timeout=60 * SLOWNESS)
    os.kill(init, signal.SIGCONT)
    assert client.returncode != 0 and "init did not end it" in stderr


def test_deleting_a_workspace_fails_its_calls(cluster, workspace):
    client = begin(cluster, "exec", workspace)
    workspace_id = get(cluster, workspace)["id"]
    cluster.cli("rm", workspace)
    said = failure_of(client)  # By the edge or by the node, whichever hears of it first.
    assert ("there is no workspace" in said or "deleted" in said) and not cgroups_named(workspace_id)


def test_only_a_kill_for_memory_is_reported_as_one(cluster, make_workspace):
    name = make_workspace("--memory", "32M")
    limits = [path.read_text() for cgroup in cgroups_named(get(cluster, name)["id"])
              for path in (cgroup / "memory.max", cgroup / "memory.limit_in_bytes") if path.exists()]
    assert limits == [f"{32 << 20}\n"]

    def interruption(*argv):
        answer = cluster.api("ProcessService/Run", {"workspace": name, "argv": argv})
        assert answer["exitCode"] == 137
        return answer["interruption"]

    hog = "dd if=/dev/zero of=/dev/null bs=128M count=1"
    for argv in (hog.split(), ["sh", "-c", f"{hog}; exit $?"]):
        why = interruption(*argv)
        assert why["reason"] == "OUT_OF_MEMORY" and "limit 32 MiB, peak 3" in why["message"]
    assert interruption("sh", "-c", "kill -9 $$")["reason"] == "SIGNALED"


def test_bad_command_is_refused_and_harms_nothing(cluster, workspace):
    for method in ("Run", "Start"):
        with pytest.raises(ApiError) as refusal:
            cluster.api(f"ProcessService/{method}", {"workspace": workspace})
        assert refusal.value.reason == "INVALID_ARGUMENT" and "`argv`" in refusal.value.message
    assert runs_because(cluster, workspace, "CREATED")


def test_name_that_is_no_host_name_still_starts(cluster):
    name = unique("My_app.v2")
    cluster.cli("create", name)
    assert cluster.sh(name, "hostname").stdout == name.replace("_", "-") + "\n"
    cluster.cli("rm", name)


def test_repeated_call_with_a_key_runs_once(cluster, workspace):
    request = {"workspace": workspace, "argv": ["sh", "-c", "echo x >> count; cat count"]}
    key = {"Idempotency-Key": unique("key")}
    first, second = (cluster.api("ProcessService/Run", request, headers=key) for _ in range(2))
    assert first == second and cluster.sh(workspace, "cat count").stdout == "x\n"


def test_route_reaches_either_loopback_address_or_names_the_port(cluster, workspace):
    for port, address in ((8001, "127.0.0.1"), (8002, "::1")):
        url = cluster.cli("expose", workspace, port, "--public").stdout.strip()
        assert f"nothing listens on port {port}" in cluster.curl(url).stdout
        cluster.api("ProcessService/Start", {
            "workspace": workspace, "argv": ["python", "-m", "http.server", "--bind", address, str(port)]})
        eventually(lambda: "Directory listing" in cluster.curl(url).stdout, f"the server on {address}")


def test_check_prints_a_line_for_each_feature():
    lines = [line.split("\t") for line in run(NODELET, "--check").stdout.splitlines()]
    assert lines and all(len(line) == 3 and line[0] == "ok" for line in lines)


def is_asleep(ws):
    return ws.info().state == "asleep"


def test_waiting_for_a_command_keeps_its_workspace_awake(new_workspace):
    ws = new_workspace(idle=bothy.IdlePolicy(sleep_after=1))
    assert ws.spawn("sleep 2.5; exit 3").wait(timeout=20 * SLOWNESS).exit_code == 3


def test_stalled_transfers_and_a_watch_let_it_sleep_and_go_on_afterwards(new_workspace):
    ws = new_workspace(idle=bothy.IdlePolicy(sleep_after=1))
    digest = ws.run("head -c 32M /dev/urandom | tee big | sha256sum").stdout.split()[0]
    with ws.files.watch(".") as watch, ws.files.open("big", "rb") as download, ws.files.open("new", "wb") as upload:
        head = download.read(1)
        upload.write(bytes(MIB))
        upload.flush()
        eventually(lambda: is_asleep(ws), "sleep")
        assert hashlib.sha256(head + download.read()).hexdigest() == digest
        eventually(lambda: is_asleep(ws), "sleep")
        upload.close()
        assert any(event.path == "/workspace/new" for event in watch)
    assert ws.files.stat("new").size_bytes == MIB


def test_input_for_a_command_wakes_the_workspace_that_was_put_to_sleep_under_it(ws):
    with ws.exec(["cat"], stdin=bothy.PIPE) as command:
        ws.sleep()
        command.write("hello\n")
        assert command.read(timeout=15 * SLOWNESS).text == "hello\n"
