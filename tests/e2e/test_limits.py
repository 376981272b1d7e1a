"""What a command meets at each limit, and what a container can do to its own init. All of it depends on the kernel."""

import base64
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import MIB, in_sandbox, limited
from harness import ApiError, eventually, unique
from host import init_of, processes_with

BURN = "while :; do :; done"
# No one process uses much, and most of the time is of those that have been reaped.
BURN_IN_CHILDREN = "while :; do sh -c 'i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done'; done"
FORK_32 = "for i in $(seq 32); do sleep 300 & done; wait"
HOG = "exec dd if=/dev/zero of=/dev/null bs=128M count=1"
FILL_DISK = "dd if=/dev/urandom of=big bs=1M count=48"
FILL_SHM = "dd if=/dev/zero of=/dev/shm/big bs=1M count=8"
SMALL = {"memoryBytes": 64 * MIB, "diskBytes": 32 * MIB, "shmBytes": 4 * MIB, "processes": 16}


def set_init_limit(resource, value):
    """A script for root. Lowering one of init's rlimits is all that the kernel lets it do to pid 1."""
    return f"grep -qx bothy-init /proc/1/comm && prlimit --pid 1 --{resource}={value}:{value}"


@pytest.fixture(scope="module")
def small(cluster):
    with limited(cluster, **SMALL) as workspace:
        yield workspace


@pytest.fixture(params=["sandbox", "workspace", "detached"])
def run(request, cluster, small):
    """Runs a script in each of the three ways, under the same limits."""
    if request.param == "sandbox":
        yield lambda script, **fields: in_sandbox(cluster, script, resources=SMALL, **fields)
        return
    yield small.run if request.param == "workspace" else lambda script, **fields: small.wait(
        small.start(script, **fields))
    small.call("ProcessService/Signal", all=True, signal=signal.SIGKILL)
    eventually(lambda: small.cgroup_values("pids.current") == [1], "only init to be left")
    assert small.run("rm -f big /dev/shm/big").ending == (0, None)


def test_cpu_time_counts_descendants_that_have_come_and_gone(run):
    answer = run(BURN_IN_CHILDREN, cpuTimeLimit="0.2s", timeout="50s")
    assert answer.ending == (124, "CPU_TIME_EXCEEDED")
    assert int(answer.why["limitMs"]) == 200 <= int(answer.why["usedMs"])
    assert "limit 0.2s, used" in answer.why["message"]


def test_waiting_uses_wall_time_and_no_cpu_time(run):
    answer = run("exec sleep 300", timeout="0.2s", cpuTimeLimit="20s")
    assert answer.ending == (124, "DEADLINE_EXCEEDED")
    assert (int(answer.why["limitMs"]), answer.why["signal"]) == (200, signal.SIGTERM)


def test_sigkill_follows_the_grace_period(run):
    answer = run(f"trap '' TERM; {BURN}", cpuTimeLimit="0.3s", gracePeriod="0.1s")
    assert (answer.ending, answer.why["signal"]) == ((124, "CPU_TIME_EXCEEDED"), signal.SIGKILL)


def test_grace_period_lets_a_child_finish_after_its_parent_has_gone(cluster):
    script = f"(trap 'sleep 2.1; echo saved >out; exit' TERM; {BURN}) & wait"  # Longer than the default.
    answer = in_sandbox(cluster, script, cpuTimeLimit="0.4s", gracePeriod="50s", outputs=["out"])
    assert answer.ending == (124, "CPU_TIME_EXCEEDED")
    assert base64.b64decode(answer.raw["outputs"][0]["content"]) == b"saved\n"


def test_running_out_of_memory_gives_limit_and_peak(run):
    answer = run(HOG)
    assert answer.ending == (137, "OUT_OF_MEMORY")
    assert int(answer.why["limitBytes"]) == 64 * MIB and int(answer.why["peakBytes"]) > 48 * MIB
    assert run("kill -9 $$").ending == (137, "SIGNALED")


@pytest.mark.parametrize("script, reason, figure, limit", [
    (FORK_32, "TOO_MANY_PROCESSES", "limitProcesses", 16),
    (FILL_DISK, "DISK_FULL", "limitBytes", 32 * MIB),
    (FILL_SHM, "SHM_FULL", "limitBytes", 4 * MIB),
], ids=["processes", "disk", "shm"])
def test_failure_at_a_limit_is_explained_and_keeps_its_exit_code(run, script, reason, figure, limit):
    answer = run(f"({script}) || exit 7")
    assert answer.ending == (7, reason)
    assert int(answer.why[figure]) == limit and "(limit " in answer.why["message"]


def test_full_disk_is_not_blamed_for_other_failures_and_can_be_emptied(cluster):
    with limited(cluster, **SMALL) as full:
        assert full.run(f"{FILL_DISK}; {FILL_SHM}; true").ending == (0, None)
        assert full.run("exit 3").ending == full.wait(full.start("echo kept; exit 3")).ending == (3, None)
        assert full.run(FILL_DISK.replace("big", "more")).ending == (1, "DISK_FULL")
        assert full.run(FILL_SHM.replace("big", "more")).ending == (1, "SHM_FULL")
        for path, complaint in [("copy", "DISK_FULL"), ("/dev/shm/copy", "SHM_FULL")]:
            stderr = cluster.cli("cp", "/bin/bash", f"{full.name}:{path}", check=False).stderr
            assert ("(limit 32 MiB)" if complaint == "DISK_FULL" else "(limit 4 MiB)") in stderr
        assert full.run("rm -f big more").ending == (0, None)
        eventually(lambda: full.run("head -c 4M /dev/urandom >again").code == 0, "the space to come back", seconds=45)


def test_full_process_limit_can_be_cleared_by_a_signal(small):
    filler = small.start("exec perl -e 'for (1 .. 32) { my $pid = fork; last if defined $pid && !$pid } sleep 300'")
    eventually(lambda: small.cgroup_values("pids.current") == [16], "the limit to fill")
    refusal = small.refusal("ProcessService/Run", argv=["true"])
    assert refusal.reason == "TOO_MANY_PROCESSES" and "(limit 16)" in refusal.message
    small.call("ProcessService/Signal", processId=filler, signal=signal.SIGKILL)
    assert small.wait(filler).ending == (137, "SIGNALED")
    eventually(lambda: small.cgroup_values("pids.current") == [1], "only init to be left")
    assert small.run("exit 3").ending == (3, None)


def test_flood_of_output_is_bounded_and_takes_neither_disk_nor_memory(cluster):
    with limited(cluster, **SMALL, outputBytes=2 * MIB) as loud:
        flood = loud.start("head -c 80M /dev/zero")
        assert loud.wait(flood).ending == (0, None)
        process = loud.process(flood)
        assert (int(process["stdoutBytes"]), int(process["stdoutDroppedBytes"])) == (80 * MIB, 78 * MIB)
        spool = Path(f"/proc/{init_of(loud.id)}/fd/1").stat()
        assert spool.st_size == 14 * MIB and spool.st_blocks * 512 < 3 * MIB  # The first 12 are a hole for the index.


def init_above(marker):
    """The host's pid of the init of the container where a shell has that marker."""
    def find():
        for pid in processes_with(marker):
            parent = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])
            if Path(f"/proc/{parent}/comm").read_text() == "bothy-init\n":
                return parent
    return eventually(find, "the sandbox's command")


def test_sandbox_ends_at_its_limits_without_its_init(cluster):
    marker = unique("burner")
    # It burns only once init has stopped, so no slowness lets init see the limit pass.
    burner = f"until grep -q '^State:.T' /proc/1/status; do sleep 0.2; done; {BURN}; : {marker}"
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(in_sandbox, cluster, burner, cpuTimeLimit="1s", gracePeriod="0.1s", outputs=["out"])
        crippled = pool.submit(in_sandbox, cluster, f"{set_init_limit('nofile', 0)}; sleep 300", user="root",
                               timeout="2s", gracePeriod="0.1s")
        os.kill(init_above(marker), signal.SIGSTOP)
    assert stopped.result().ending == (124, "CPU_TIME_EXCEEDED")
    assert stopped.result().raw["missingOutputs"] == ["out"] and "outputs are lost" in stopped.result().why["message"]
    assert crippled.result().ending == (124, "DEADLINE_EXCEEDED")
    eventually(lambda: not processes_with(marker), "the sandbox's processes to go")


def test_root_cannot_signal_trace_or_rob_its_init(small):
    before = init_of(small.id)
    attempts = """grep -qx bothy-init /proc/1/comm || exit 9
for signal in $(seq 64); do kill -$signal 1; done
for path in mem fd/1 fd/3; do if true <>/proc/1/$path; then echo opened $path; fi; done
if true <>/proc/$PPID/mem; then echo opened the keeper; fi
kill -STOP $PPID; exit 5"""
    answer = small.run(attempts, user="root")
    assert (answer.ending, answer.stdout) == ((5, None), "")
    assert small.run("kill -KILL $PPID; exit 6", user="root").ending == (6, None)
    assert init_of(small.id) == before


def test_workspace_that_kills_its_init_starts_again(cluster, small):
    with limited(cluster) as victim:
        # Past this limit on its memory, init aborts at its next large allocation.
        with pytest.raises(ApiError, match="init"):
            victim.run(f"echo kept >file; {set_init_limit('as', 1)}; head -c 8M /dev/zero", user="root")
            victim.run("true", stdin=base64.b64encode(bytes(MIB)).decode())
        assert small.run("echo neighbour").stdout == "neighbour\n"
        eventually(lambda: victim.reason() == "INIT_ENDED", "the state to say why")
        assert victim.run("cat file").stdout == "kept\n"


def test_workspace_whose_init_is_stopped_can_be_deleted(cluster, small):
    with ThreadPoolExecutor() as pool:
        with limited(cluster) as victim:
            marker = unique("sleeper")
            waiting = pool.submit(victim.refusal, "ProcessService/Run", argv=["sh", "-c", f"sleep 300; : {marker}"])
            eventually(lambda: processes_with(marker), "the command to start")
            os.kill(init_of(victim.id), signal.SIGSTOP)
            assert small.run("echo neighbour").stdout == "neighbour\n"
        assert waiting.result().reason in ("WORKSPACE_NOT_FOUND", "ABORTED")  # The edge or the node may tell first.
