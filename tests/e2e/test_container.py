"""What a container is, seen from inside through the API and from outside through /proc and the cgroup files.

Whatever presses on a limit is bounded in size, and first checks from outside that the limit is set.
"""

import contextlib
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from edge_tools import reconfigure_edge
from harness import BOTHY, eventually, run
from host import CGROUPS, MIB, REGISTRY, V2, Container, descriptors, init_of, members, read


def fields(text):
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


@pytest.fixture(scope="module")
def box(cluster):
    """Shared by the tests that harm nothing in it."""
    with Container(cluster) as shared:
        yield shared


@pytest.fixture
def make_container(cluster):
    with contextlib.ExitStack() as made:
        yield lambda **resources: made.enter_context(Container(cluster, **resources))


def test_every_namespace_and_uid_range_is_its_own(box, make_container):
    other = make_container()
    for kind in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup"):
        owners = (box.pid, other.pid, box.cluster.pid("nodelet"))
        assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in owners}) == 3, kind
    assert box.sh("cat /proc/self/uid_map /proc/self/gid_map").split() == ["0", str(box.first_uid), "65536"] * 2
    assert min(box.first_uid, other.first_uid) >= 0x70010000
    assert abs(box.first_uid - other.first_uid) >= 65536
    assert {line.split(":")[2] for line in box.sh("cat /proc/self/cgroup").splitlines()} == {"/"}
    assert other.sh("exec cat /proc/[0-9]*/comm").split() == ["bothy-init", "bothy-keeper", "cat"]


def test_a_disk_holds_the_containers_uids_and_the_image_is_untouched(box):
    owners = box.sh("touch mine; sudo touch /theirs; echo more | sudo tee -a /etc/issue >/dev/null;"
                    "stat -c %u:%g mine /theirs /usr/bin/env /")
    assert owners.split() == ["1000:1000", "0:0", "0:0", "0:0"]
    upper = box.disk() / "upper"
    assert [(upper / path).stat().st_uid for path in ("workspace/mine", "theirs")] == [1000, 0]
    assert Path(f"/proc/{box.pid}/root/theirs").stat().st_uid == box.first_uid
    assert "more" not in box.cluster.cli("run", "--", "cat", "/etc/issue").stdout


def test_root_has_few_capabilities_and_a_user_none_but_sudo(box):
    # CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE SYS_CHROOT SETFCAP
    allowed = sum(1 << number for number in (0, 1, 3, 4, 5, 6, 7, 8, 10, 18, 31))
    through_sudo = box.run("sudo", "cat", "/proc/self/status")
    assert through_sudo.stderr == ""
    for status, effective in [(box.sh("cat /proc/self/status"), 0), (through_sudo.stdout, allowed),
                              (box.sh("cat /proc/self/status", "root"), allowed)]:
        status = fields(status)
        sets = [int(status[name], 16) for name in ("CapEff", "CapBnd", "CapInh", "CapAmb")]
        assert sets == [effective, allowed, 0, 0]
        assert (status["Seccomp"], int(status["SigIgn"], 16)) == ("2", 0)


def test_the_host_is_masked_or_read_only(box):
    mounts = {line.split()[4]: line.split()[5].split(",") for line in box.sh("cat /proc/self/mountinfo").splitlines()}
    assert all(re.match("/$|/(proc|sys|dev)(/|$)", path) for path in mounts), mounts
    assert "nodev" in mounts["/"]
    hidden = [path for path in ("/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/acpi", "/proc/scsi",
                                "/proc/cmdline", "/sys/firmware", "/sys/fs/btrfs") if os.path.exists(path)]
    for path in [*hidden, "/sys", "/proc/sys", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/sysrq-trigger"]:
        assert not os.path.exists(path) or "ro" in mounts[path], path
    show = 'if [ -d $p ]; then ls -A $p; else head -c 1 $p; fi'
    assert box.sh(f"for p in {' '.join(hidden)}; do {show}; done", "root") == ""


def test_dev_has_what_programs_expect_and_no_more(box):
    assert box.sh("ls -A /dev").split() == "fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom " \
                                           "zero".split()
    said = box.sh("""echo shared >/dev/shm/file && cat /dev/shm/file; head -c 9 /dev/urandom | wc -c
        script -qec tty /dev/null; df --output=size -m /dev/shm | tail -1""")
    assert said.split() == ["shared", "9", "/dev/pts/0", "256"]


def test_shm_runs_programs_and_opens_no_device_though_it_shares_devs_file_system(box):
    assert box.sh("cp /bin/echo /dev/shm && /dev/shm/echo ran; rm /dev/shm/echo; touch /dev/x 2>&- || echo refused"
                  ).split() == ["ran", "refused"]
    dev, shm = (set(box.sh(f"findmnt -no VFS-OPTIONS {where}").strip().split(",")) for where in ("/dev", "/dev/shm"))
    assert {"nosuid", "nodev"} <= shm and {"nosuid", "noexec"} <= dev


def test_no_descriptor_or_variable_of_the_host_leaks_in(box):
    assert box.sh("exec ls /proc/self/fd").split() == ["0", "1", "2", "3"]  # The last is the listing itself.
    files = {target for target in descriptors(box.pid) if target.startswith("/")}
    assert files == {"/dev/null", f"/spools/{box.id}/output"}  # No directory, from which a path could lead out.
    assert read(f"/proc/{box.pid}/environ") == ""


def test_the_only_network_is_its_own_loopback(box):
    assert box.sh("ls /sys/class/net; cat /sys/class/net/lo/flags; tail -n +2 /proc/net/route").split() == ["lo", "0x9"]
    hostname = box.sh("cat /proc/sys/kernel/hostname").strip()
    assert hostname != socket.gethostname()
    said = box.sh(f"cat /etc/hostname; getent hosts {hostname}; getent hosts 127.0.0.1")
    assert said.split() == [hostname, "127.0.1.1", hostname, "127.0.0.1", "localhost"]


def test_cpu_is_limited(make_container):
    container = make_container(cpuMillicores=200)
    assert container.setting("cpu.max", "cpu.cfs_quota_us").split()[0] == "20000"

    def throttled():
        return int(re.search(r"nr_throttled (\d+)", container.setting("cpu.stat"))[1])

    before = throttled()
    container.sh("timeout 60 sh -c 'while :; do :; done' >/dev/null 2>&1 &")
    eventually(lambda: throttled() >= before + 3, "the busy loop to be throttled")


def test_memory_is_limited_swap_included(make_container):
    container = make_container(memoryBytes=64 * MIB)
    assert int(container.setting("memory.max", "memory.limit_in_bytes")) == 64 * MIB
    with contextlib.suppress(FileNotFoundError):  # A kernel may be built or booted not to count swap.
        assert int(container.setting("memory.swap.max", "memory.memsw.limit_in_bytes")) == (0 if V2 else 64 * MIB)
    hog = "exec dd if=/dev/zero of=/dev/null count=1 bs="
    container.sh(hog + "32M")
    killed = container.run("sh", "-c", hog + "128M", check=False)
    assert killed.returncode == 128 + signal.SIGKILL
    assert "oom_kill 1" in container.setting("memory.events", "memory.oom_control")
    assert container.sh("echo alive") == "alive\n"


def test_processes_are_limited(make_container):
    container = make_container(processes=16)
    assert container.setting("pids.max") == "16"
    made = container.sh("""exec perl -le '
        for (1 .. 32) { defined($pid = fork) or last; $pid or sleep(60), exit; push @pids, $pid }
        print 0 + @pids; kill 9, @pids; 1 while wait > 0'""")
    assert int(made) == 16 - 3  # Init, the command's keeper and perl itself count.
    assert container.sh("echo alive") == "alive\n"


def test_the_disk_is_limited_and_a_full_one_starts_again(make_container):
    container = make_container(diskBytes=16 * MIB)
    assert container.disk_limit() == 16 * MIB
    said = container.sh("dd if=/dev/zero of=big bs=1M count=32 2>&1 | head -1; stat -c %s big").splitlines()
    assert "Disk quota exceeded" in said[0]
    assert 8 * MIB < int(said[1]) <= 16 * MIB
    os.kill(container.pid, signal.SIGKILL)
    eventually(lambda: set(members(container.id)) - {container.pid}, "another container")
    eventually(lambda: container.cluster.sh(container.name, "test -s big", check=False).returncode == 0, "its files")
    assert container.sh("rm big && sync -f . && echo room >small && cat small") == "room\n"


def test_deleting_leaves_nothing(cluster):
    with Container(cluster) as container:
        container.sh("sleep 600 >/dev/null 2>&1 &")
        pool = container.disk().parents[1]
        assert len(container.traces()) >= 3 + 2 + 1 + 2  # Cgroups, entry and socket, claim, processes.
    eventually(lambda: not container.traces() and not list(pool.glob(f"*/{container.id}*")), "every trace to go")


def test_containers_outlive_the_nodelet_and_the_spawner_but_not_down(own_cluster):
    cluster = own_cluster.up()
    reconfigure_edge(cluster, workers=1)  # Each has links of its own to the node.
    nodelet = cluster.pid("nodelet")
    kept = Container(cluster, "kept")
    kept.sh("true")
    held = len(descriptors(nodelet))  # With the journal and the edge's connection, which the first one brings.
    Container(cluster).sh("true")
    eventually(lambda: len(descriptors(nodelet)) <= held + 5, "at most five descriptors for an idle workspace")
    sleeper = kept.sh("echo 127.0.0.9 saved >>/etc/hosts; sleep 600 >/dev/null 2>&1 & echo $!", "root").strip()

    spawner = cluster.spawner("n1")
    os.kill(spawner, signal.SIGKILL)
    eventually(lambda: not read(f"/proc/{spawner}/cmdline"), "the spawner to die")
    assert cluster.cli("run", "--", "echo", "started").stdout == "started\n"

    os.kill(nodelet, signal.SIGKILL)
    eventually(lambda: cluster.sh("kept", f"ls /proc/{sleeper}", check=False).returncode == 0, "the next nodelet")
    assert cluster.pid("nodelet") != nodelet
    assert init_of(kept.id) == kept.pid

    cluster.down()
    assert kept.traces() == [] and members(kept.key) == []
    assert not (REGISTRY / kept.key).exists()
    assert not any(group.parent.parent.exists() for group in kept.cgroups.values())
    assert not any(str(cluster.dir) in read(file) for file in Path("/sys/block").glob("loop*/loop/backing_file"))
    assert cluster.up().sh("kept", "getent hosts saved").stdout.split() == ["127.0.0.9", "saved"]


def test_the_check_names_a_missing_feature_and_its_remedy():
    script = f"umount --lazy --recursive {CGROUPS} && exec {BOTHY} doctor"
    result = run("unshare", "--mount", "sh", "-c", script, check=False)
    assert result.returncode != 0
    assert "no cgroups are mounted; run `mount -t cgroup2 none /sys/fs/cgroup`" in result.stdout + result.stderr
