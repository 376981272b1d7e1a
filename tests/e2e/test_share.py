"""A workspace's share of its node: what it is shown, how it is resized and stopped, and how tenants divide the CPU.

Whatever presses on a limit is bounded in size and time, and first checks from outside that the limit is set.
"""

import contextlib
import csv
import os
import re
import shutil
import signal
import time

import pytest
from harness import SLOWNESS, ApiError, eventually, run
from host import MIB, V2, Container, cgroups_named, init_of, members, pool_of, read

CORES = len(os.sched_getaffinity(0))
BUSY_LOOP = "timeout 300 sh -c 'while :; do :; done'"


def get(box, **acting):
    acting = acting or {"token": box.token}
    return box.cluster.api("WorkspaceService/Get", {"workspace": box.id}, **acting)["workspace"]


def resize(box, **resources):
    box.cluster.api("WorkspaceService/Update", {"workspace": box.id, "resources": resources}, box.token)


def refused(box, **resources):
    """The sentence. Nothing may have changed."""
    before = get(box)["resources"], limits(box)
    with pytest.raises(ApiError) as caught:
        resize(box, **resources)
    assert caught.value.reason == "FAILED_PRECONDITION", caught.value
    assert (get(box)["resources"], limits(box)) == before
    return caught.value.message


def limits(box):
    """As the kernel has them."""
    memory = int(box.setting("memory.max", "memory.limit_in_bytes"))
    with contextlib.suppress(FileNotFoundError):  # A kernel may be built or booted not to count swap.
        assert int(box.setting("memory.swap.max", "memory.memsw.limit_in_bytes")) == (0 if V2 else memory)
    shm = os.statvfs(f"/proc/{box.pid}/root/dev/shm")
    return {"cpuMillicores": int(box.setting("cpu.max", "cpu.cfs_quota_us").split()[0]) // 100, "memoryBytes": memory,
            "processes": int(box.setting("pids.max")), "diskBytes": box.disk_limit(),
            "shmBytes": shm.f_blocks * shm.f_bsize}


def start(box, script):
    box.cluster.api("ProcessService/Start", {"workspace": box.id, "argv": ["sh", "-c", script]}, box.token)


def hold_memory(box, mebibytes):
    """dd fills its buffer, and then waits for a reader that never reads."""
    start(box, f"dd if=/dev/zero bs={mebibytes}M count=1 | sleep 300")
    eventually(lambda: stat(box, "memory.stat", "anon" if V2 else "rss") >= mebibytes * MIB, "the memory to be taken")


def stat(box, file, key):
    return int(re.search(rf"^{key} (\d+)$", box.setting(file), re.MULTILINE)[1])


def free(box):
    names, figures = box.sh("free -m").splitlines()[:2]
    return dict(zip(names.split(), map(int, figures.split()[1:])))


def cores_seen(box):
    said = box.sh("nproc; sudo nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo;"
                  "taskset -c 0-1023 nproc")
    (cores,) = set(said.split())
    return int(cores)


def cpu_counter(box):
    """Returns a function that reads its cgroup's CPU time, in microseconds."""
    if V2:
        return lambda: stat(box, "cpu.stat", "usage_usec")
    (file,) = {file.resolve() for group in cgroups_named(box.id) for file in group.glob("cpuacct.usage")}
    return lambda: int(file.read_text()) // 1000


def test_programs_see_the_share_and_follow_a_resize(cluster):
    node = "const os = require('os'); console.log(os.availableParallelism(), os.totalmem(), os.freemem())"
    python = "import os; print(os.cpu_count(), len(os.sched_getaffinity(0)))"
    with Container(cluster, cpuMillicores=500, memoryBytes=256 * MIB) as box:
        for cores, memory in (1, 256 * MIB), (min(CORES, 2), 384 * MIB):
            assert (cores_seen(box), free(box)["total"]) == (cores, memory // MIB)
            parallelism, total, available = map(int, box.run("node", "-e", node).stdout.split())
            assert (parallelism, total) == (cores, memory) and memory // 2 < available <= memory
            assert box.run("python3", "-Sc", python).stdout.split() == [str(cores)] * 2
            resize(box, cpuMillicores=min(CORES, 2) * 1000, memoryBytes=384 * MIB)
    said = cluster.cli("run", "--memory", "128M", "--", "sh", "-c", "nproc; grep MemTotal /proc/meminfo").stdout
    assert said.split() == ["1", "MemTotal:", str(128 * 1024), "kB"]


def test_nothing_is_pinned_and_root_cannot_change_what_is_shown(cluster):
    with Container(cluster) as box:
        ours = re.search("Cpus_allowed_list:.*\n", read("/proc/self/status"))[0]
        assert box.sh("taskset -c 0 grep Cpus_allowed_list /proc/self/status") == ours
        said = box.sh("""exec 2>&1; for file in /proc/meminfo /proc/cpuinfo /sys/devices/system/cpu/online; do
            true >>$file; chmod 666 $file; done; true""", "root")
        assert len(re.findall("Permission denied|not permitted", said)) == 6, said
        assert "No such process" in box.run("taskset", "-p", "30000", check=False).stderr


def test_free_follows_what_is_in_use(cluster):
    with Container(cluster, memoryBytes=256 * MIB) as box:
        box.sh("dd if=/dev/zero of=cached bs=1M count=40 2>&1")
        seen = free(box)
        assert seen["buff/cache"] >= 38 and seen["used"] < 24, seen
        # Within one command, so that only the nodelet's own rounds can have brought the news.
        box.sh(f"""head -c 64M /dev/zero >/dev/shm/held; timeout {30 * SLOWNESS} sh -c '
            until [ $(free -m | awk "/Mem/ {{ print \\$5 }}") -ge 62 ]; do sleep 0.1; done'""")
        hold_memory(box, 64)
        eventually(lambda: 126 <= (seen := free(box))["used"] < 160 and seen["available"] <= 130, "both to show")


def test_every_limit_is_resized_live_and_billed_from_then_on(cluster):
    small = {"cpuMillicores": 500, "memoryBytes": 64 * MIB, "processes": 32, "diskBytes": 16 * MIB, "shmBytes": MIB}
    large = {"cpuMillicores": 1000, "memoryBytes": 256 * MIB, "processes": 99, "diskBytes": 64 * MIB,
             "shmBytes": 8 * MIB}
    needs_more = ("dd if=/dev/zero of=/dev/null bs=96M count=1", "head -c 2M /dev/zero >/dev/shm/file",
                  "head -c 24M /dev/zero >file")

    def reserved():
        rows = csv.DictReader(cluster.cli("usage", "export", "--workspace", box.name).stdout.splitlines())
        return [(int(row["cpu_reserved_millicores"]), int(row["memory_reserved_bytes"]) // MIB) for row in rows]

    with Container(cluster, **small) as box:
        eventually(reserved, "a row")
        resize(box, **large)
        assert limits(box) == large
        box.sh(" && ".join(needs_more))
        rows = eventually(lambda: (rows := reserved())[-1] == (1000, 256) and rows, "a row with the new limits")
        assert rows[0] == (500, 64) and rows == sorted(rows) and len(set(rows)) <= 3  # One second has some of each.
        box.sh("rm file /dev/shm/file")
        resize(box, **small)
        assert limits(box) == small
        assert all(box.run("sh", "-c", script, check=False).returncode != 0 for script in needs_more)
        assert init_of(box.id) == box.pid


def test_a_limit_below_what_is_in_use_changes_and_kills_nothing(cluster):
    with Container(cluster, memoryBytes=256 * MIB, diskBytes=256 * MIB) as box:
        box.sh("head -c 80M /dev/zero >file; head -c 8M /dev/zero >/dev/shm/file")
        hold_memory(box, 40)
        running = members(box.id)
        others = {"cpuMillicores": 100, "processes": 2000}
        assert re.search(r"memory cannot be lowered to 32 MiB while (4[89]|5\d)[.\d]* MiB is in use",
                         refused(box, memoryBytes=32 * MIB, diskBytes=128 * MIB, **others))
        assert re.search(r"/dev/shm cannot be lowered to 4 MiB while 8 MiB", refused(box, shmBytes=4 * MIB, **others))
        resize(box, memoryBytes=72 * MIB)  # The file's pages are written out and given up.
        assert re.search(r"disk cannot be lowered to 32 MiB while 80[.\d]* MiB is in use",
                         refused(box, diskBytes=32 * MIB, memoryBytes=512 * MIB, **others))
        assert set(running) <= set(members(box.id))
        assert box.sh("stat -c %s file") == f"{80 * MIB}\n"


def test_empty_files_count_against_the_disk_and_against_shm(cluster):
    fill = """exec perl -le 'chdir shift; $name = "x" x 240;
        for (1 .. 100000) { open(FILE, ">", "$name$_") or print($!), exit }' """
    with Container(cluster, diskBytes=16 * MIB) as box:
        assert box.disk_limit() == 16 * MIB
        box.sh("fallocate -l 14M most")
        assert box.sh(fill + "/workspace") == "Disk quota exceeded\n"
        assert os.statvfs(f"/proc/{box.pid}/root/dev/shm").f_ffree == 65536


def test_a_workspace_at_every_limit_stops_resumes_and_is_deleted(cluster):
    tenant, key = cluster.new_tenant()
    acting = {"token": cluster.admin_token, "headers": {"Bothy-Tenant": tenant}}
    tight = {"cpuMillicores": 1000, "memoryBytes": 64 * MIB, "processes": 64, "diskBytes": 16 * MIB, "shmBytes": MIB}

    def misbehave():
        box.pid = init_of(box.id)
        assert limits(box) == tight
        start(box, """head -c 32M /dev/zero >>file; dd if=/dev/zero of=/dev/null bs=128M count=1
            exec perl -e '$end = time + 120; fork while time < $end'""")
        eventually(lambda: box.setting("pids.current") == "64", "the fork loop", seconds=30)
        resize(box, cpuMillicores=10)
        os.kill(box.pid, signal.SIGSTOP)

    with Container(cluster, token=key, **tight) as box:
        box.sh("echo kept >note")
        misbehave()
        cluster.api("TenantService/Suspend", {"tenant": tenant, "message": "unpaid"}, cluster.admin_token)
        eventually(lambda: not box.traces(), "the container to go")
        stopped = get(box, **acting)
        assert (stopped["state"], stopped["stateReason"]) == ("WORKSPACE_STATE_STOPPED", "TENANT_SUSPENDED")
        cluster.api("TenantService/Resume", {"tenant": tenant}, cluster.admin_token)
        eventually(lambda: get(box)["state"] == "WORKSPACE_STATE_RUNNING", "it to start")
        resize(box, cpuMillicores=1000)
        assert (get(box)["stateReason"], box.sh("cat note")) == ("RESUMED", "kept\n")
        misbehave()
    eventually(lambda: not members(box.id) and not list(pool_of(cluster, box.node).glob(f"*/{box.id}")), "it to go")


def test_a_resize_and_a_stop_outlast_the_nodelet(own_cluster):
    cluster = own_cluster.up()
    tenant, key = cluster.new_tenant()
    stopped, box = Container(cluster, token=key), Container(cluster)
    cluster.api("TenantService/Suspend", {"tenant": tenant}, cluster.admin_token)
    record = pool_of(cluster, "n1") / "records" / stopped.id
    eventually(lambda: b"TENANT_SUSPENDED" in record.read_bytes(), "the stop to be recorded")
    resize(box, cpuMillicores=CORES * 1000 - 500, memoryBytes=128 * MIB)
    resized = limits(box)
    shutil.rmtree(pool_of(cluster, "n1") / "spools" / stopped.id)

    # With the scheduler away, only the records can tell the next nodelet.
    scheduler = cluster.pid("scheduler")
    os.kill(scheduler, signal.SIGSTOP)
    try:
        cluster.restart("nodelet")
        eventually(lambda: cluster.sh(box.name, "true", check=False).returncode == 0, "the next nodelet")
        assert (cores_seen(box), free(box)["total"], limits(box)) == (CORES, 128, resized)
        hold_memory(box, 32)
        eventually(lambda: free(box)["used"] >= 32, "the next nodelet to show the memory")
        os.kill(box.pid, signal.SIGKILL)
        box.pid = eventually(lambda: (pid := init_of(box.id)) != box.pid and pid, "another container")
        assert (cores_seen(box), limits(box), init_of(stopped.id)) == (CORES, resized, None)
    finally:
        os.kill(scheduler, signal.SIGCONT)
    cluster.api("TenantService/Resume", {"tenant": tenant}, cluster.admin_token)
    eventually(lambda: get(stopped)["state"] == "WORKSPACE_STATE_RUNNING", "it to start, though its spool was lost")


def test_a_node_that_is_nearly_full_says_so_and_takes_no_more_disks(own_cluster):
    cluster = own_cluster.up()
    box = Container(cluster)
    pool = pool_of(cluster, "n1")
    room = os.statvfs(pool)
    # Nothing is written, so the pool's file on the host stays small.
    run("fallocate", "-l", room.f_bavail * room.f_frsize * 97 // 100, pool / "filler")
    eventually(lambda: "95% full" in (cluster.dir / "logs" / "nodelet-n1.log").read_text(), "the nodelet to say so")
    for call in [("WorkspaceService/Create", {}), ("SandboxService/Run", {"argv": ["true"]}),
                 ("WorkspaceService/Update", {"workspace": box.id, "resources": {"diskBytes": 8192 * MIB}})]:
        error = cluster.refusal(*call)
        assert error.reason == "NO_CAPACITY" and "95% full" in error.message, call
    assert box.sh("echo alive") == "alive\n"
    (pool / "filler").unlink()
    run("sync", "-f", pool)
    eventually(lambda: cluster.cli("run", "--", "true", check=False).returncode == 0, "room again", seconds=60)


def test_tenants_share_the_cpu_equally_and_leave_some_for_the_host(own_cluster):
    cluster = own_cluster.up()
    tenants = []
    for count in (1, 3):
        key = cluster.new_tenant()[1]
        tenants.append([Container(cluster, token=key, cpuMillicores=CORES * 1000) for _ in range(count)])
    for box in (box for boxes in tenants for box in boxes):
        start(box, f"for i in $(seq {2 * CORES}); do {BUSY_LOOP} & done; wait")
    counters = [[cpu_counter(box) for box in boxes] for boxes in tenants]

    def seconds_used(since=(0, 0)):
        return [sum(count() for count in readers) / 1e6 - before for readers, before in zip(counters, since)]

    eventually(lambda: all(count() > 100_000 for readers in counters for count in readers), "all to spin", seconds=60)
    before = seconds_used()
    eventually(lambda: sum(seconds_used(before)) > 1.5 * CORES, "a while of every core", seconds=120)
    one, three = seconds_used(before)
    assert 0.6 < one / three < 1.6  # Shared by workspace, it would be a third.

    # This process is outside the tenants' cgroups, as the daemons are. It competes with their tree as a whole.
    before, until = seconds_used(), time.process_time() + 0.5
    while time.process_time() < until:
        pass
    assert sum(seconds_used(before)) < 0.5 * CORES * 3  # Shared by process, it would be 8 for each core.
