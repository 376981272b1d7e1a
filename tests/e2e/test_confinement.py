"""What root in a workspace can do, and what it cannot. docs/security.md cites these.

Each refusal is checked by its errno, beside the same probe outside. So every probe is harmless where it succeeds, and
aims only at what the test or its cluster made.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import signal
import socket
import stat
import struct
import subprocess
import tempfile
import termios
from pathlib import Path

import pytest
from harness import BOTHY, BUILD, eventually, unique
from host import REGISTRY, Container, init_of, members, read
from probes import call, inside, outside

AT_FDCWD = -100
# Mount, cgroup, UTS, IPC, user, PID and network.
NAMESPACES = [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000]
PROCESS_KEYRING = -2
TERMINAL = "open(my $tty, '+<', '/dev/ptmx') or die; my $number = pack('i', 0);"


@pytest.fixture(scope="module")
def box(cluster):
    with Container(cluster) as shared:
        yield shared


@pytest.fixture(scope="module")
def neighbour(cluster):
    with Container(cluster, token=cluster.new_tenant()[1]) as shared:
        yield shared


def assert_refused(box, expected, succeed=(), differ=()):
    """Inside, all fail with `expected`. Outside, the first succeed, and the others fail on their arguments."""
    probes = [*succeed, *differ]
    assert inside(box, probes) == dict.fromkeys(probes, expected)
    control = outside(probes)
    alike = [probe for probe in probes if control[probe] == expected]
    if alike:
        pytest.skip(f"refused inside, but this machine's own root is refused too: {alike}")
    assert [probe for probe in succeed if control[probe] not in ("ok", "ENOSYS")] == [], control


def test_a_user_installs_a_local_package_with_sudo_and_apt(cluster):
    with Container(cluster) as container:
        container.sh(r"""set -e
            mkdir -p tool/DEBIAN tool/usr/bin
            printf 'Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: A\nDescription: A\n' >tool/DEBIAN/control
            printf '#!/bin/sh\nuseradd --system tool && install -d -o tool /var/lib/tool\n' >tool/DEBIAN/postinst
            cp /usr/bin/id tool/usr/bin/tool
            chmod 755 tool/DEBIAN/postinst && chmod 4755 tool/usr/bin/tool
            dpkg-deb -Znone --root-owner-group --build tool
            sudo apt-get install --yes ./tool.deb""")
        said = container.sh("tool -ru; tool -u; stat -c %U /var/lib/tool; sudo -u tool id -un; sudo su -c 'id -u' user")
        assert said.split() == ["1000", "0", "tool", "tool", "1000"]


def test_root_is_refused_mounts(box):
    assert_refused(box, "EPERM",
                   [call("mount", "none", ".", "tmpfs", 0, 0), call("fsopen", "tmpfs", 0),
                    call("open_tree", AT_FDCWD, ".", 1)],
                   [call("umount2", "missing", 0), call("pivot_root", "missing", "missing"),
                    call("move_mount", -1, "", -1, "", 0), call("mount_setattr", -1, "", 0, 0, 0)])


def test_root_is_refused_namespaces(box):
    assert box.sh("cat /proc/sys/user/max_user_namespaces") == "0\n"
    assert_refused(box, "ENOSYS", differ=[call("clone3", 0, 0)])
    assert_refused(box, "EPERM",
                   [*(call("unshare", flag) for flag in NAMESPACES),
                    *(call("clone", flag | signal.SIGCHLD, 0, 0, 0, 0) for flag in NAMESPACES)],
                   [call("setns", -1, 0)])


def test_root_is_refused_devices(box):
    assert inside(box, ["open(F, '<', '/dev/tty')"]).popitem()[1] == "ENXIO"  # No terminal of the host's controls it.
    unused = os.makedev(240, 0)
    assert_refused(box, "EPERM", [call("mknodat", AT_FDCWD, "characters", stat.S_IFCHR, unused),
                                  call("mknodat", AT_FDCWD, "blocks", stat.S_IFBLK, unused)])


def test_root_is_refused_modules(box):
    assert_refused(box, "EPERM", [f"{TERMINAL} ioctl($tty, {termios.TIOCSETD}, $number)"],
                   [call("init_module", 0, 0, ""), call("finit_module", -1, "", 0),
                    call("delete_module", unique("missing"), 0)])


def test_root_is_refused_rare_kinds_of_socket(box):
    """Not tried outside, where asking for one would load its module."""
    usual = [call("socket", family, kind, 0) for family in (socket.AF_UNIX, socket.AF_INET)
             for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM | socket.SOCK_CLOEXEC)]
    families = [call("socket", family, socket.SOCK_DGRAM, 0)
                for family in (socket.AF_PACKET, socket.AF_ALG, socket.AF_VSOCK, socket.AF_TIPC)]
    protocols = [call("socket", socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP),
                 call("socket", socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP),
                 call("socket", socket.AF_INET, socket.SOCK_SEQPACKET, 0),
                 call("socket", socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_XFRM)]
    raw = call("socket", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    expected = {**dict.fromkeys(usual, "ok"), **dict.fromkeys(families, "EAFNOSUPPORT"),
                **dict.fromkeys(protocols, "EPROTONOSUPPORT"), raw: "EPERM"}
    assert inside(box, expected) == expected


def test_root_is_refused_bpf_and_tracing(box):
    array_of_one = struct.pack("4I", 2, 4, 4, 1)
    assert_refused(box, "EPERM", [call("bpf", 0, array_of_one, len(array_of_one)), call("userfaultfd", 1)],
                   [call("perf_event_open", 0, 0, -1, -1, 0)])


def test_root_is_refused_io_uring_and_the_machines_aio_slots(box):
    assert_refused(box, "ENOSYS", [call("io_setup", 1, bytes(8))])
    assert_refused(box, "EPERM", [call("io_uring_setup", 1, bytes(120))],
                   [call("io_uring_enter", -1, 0, 0, 0, 0, 0), call("io_uring_register", -1, 0, 0, 0)])


def test_root_is_refused_keyrings(box):
    assert_refused(box, "EPERM",
                   [call("add_key", "user", "probe", "x", 1, PROCESS_KEYRING), call("keyctl", 0, PROCESS_KEYRING, 1)],
                   [call("request_key", "user", unique("missing"), 0, 0)])


def test_root_is_refused_the_clock_the_kernels_log_and_the_overlays_own_attributes(box):
    assert_refused(box, "EPERM",
                   [call("sethostname", "probe", 5), call("syslog", 10, 0, 0),
                    call("setxattr", ".", "trusted.probe", "y", 1, 0)],
                   [call("clock_settime", 0, 0), call("open_by_handle_at", -1, 0, 0)])


def test_root_cannot_lower_the_core_limit_that_keeps_a_crash_from_the_host(box):
    """The kernel skips a piped core_pattern at a limit of exactly 1. su and sudo set 0, and insist on success."""
    zero, core = bytes(16), 4
    stays = "&& open(F, '<', '/proc/self/limits') && (grep(/^Max core file size +1 +1 /, <F>) || !($! = 34))"
    probes = [f"{each} {stays}" for each in (call("setrlimit", core, zero), call("prlimit64", 0, core, zero, 0),
                                             call("prlimit64", 0, 1 << 32 | core, zero, 0))]
    assert inside(box, probes) == dict.fromkeys(probes, "ok")
    assert outside(probes) == dict.fromkeys(probes, "ERANGE")


def test_root_sees_no_process_of_the_host_or_a_neighbour(box, neighbour):
    marker = unique("600.0").replace("-", "")
    neighbour.sh(f"sh -c 'sleep 600; : {marker}' >/dev/null 2>&1 &")
    with subprocess.Popen(["sh", "-c", f"read line; : {marker}"], stdin=subprocess.PIPE) as ours, \
            Container(box.cluster) as fresh:  # Whose own few pids cannot be mistaken for these.
        pids = [ours.pid, box.cluster.pid("nodelet"), *members(neighbour.id)]
        assert_refused(fresh, "ESRCH", [probe for pid in pids for probe in (call("kill", pid, 0),
                                                                            call("pidfd_open", pid, 0))])
        assert marker not in fresh.sh("cat /proc/[0-9]*/cmdline", "root")
    assert marker in neighbour.sh("cat /proc/[0-9]*/cmdline", "root")


def test_root_reaches_no_file_of_the_host_or_a_neighbour(box, neighbour, tmp_path):
    neighbour.sh("echo theirs >file")
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as ours:
        os.chmod(ours.name, 0o666)
        paths = [ours.name, f"/../..{ours.name}", f"/proc/self/root{ours.name}", box.cluster.ca,
                 neighbour.disk() / "upper/workspace/file"]
        climb = "mkdir('jail'); chroot('jail') or die; chdir('..') for 1 .. 32; chroot('.') or die;"
        assert_refused(box, "ENOENT", [*(f"open(F, '<', '{path}')" for path in paths),
                                       f"{climb} open(F, '<', '{ours.name}')"])

        box.sh(f"ln -s /var/tmp link; ln -s {box.cluster.dir} cluster")
        (tmp_path / "file").write_text("uploaded")
        box.cluster.cli("cp", tmp_path / "file", f"{box.name}:link/{Path(ours.name).name}")
        assert ours.read() == b"" and box.sh(f"cat {ours.name}") == "uploaded"
    download = box.cluster.cli("cp", f"{box.name}:cluster/ca.pem", tmp_path, check=False)
    assert download.returncode != 0 and not (tmp_path / "ca.pem").exists()


def test_root_reaches_no_socket_of_the_cluster(box, neighbour):
    def connect(family, address):
        return f"socket(S, {family}, 1, 0) && connect(S, pack('H*', '{(struct.pack('H', family) + address).hex()}'))"

    paths = [path for folder in ("run", "data/redis") for path in (box.cluster.dir / folder).rglob("*")
             if path.is_socket()]
    paths += [REGISTRY / each.key / f"{each.id}.sock" for each in (box, neighbour)]
    assert len(paths) >= 7  # Redis, the scheduler, billing, two nodelets and two inits.
    assert_refused(box, "ENOENT", [connect(socket.AF_UNIX, bytes(path) + b"\0") for path in paths])

    with socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(b"\0" + unique("bothy-test").encode())
        abstract.listen()
        edge = struct.pack("!H4s8x", box.cluster.port, socket.inet_aton("127.0.0.1"))
        assert_refused(box, "ECONNREFUSED", [connect(socket.AF_UNIX, abstract.getsockname()),
                                             connect(socket.AF_INET, edge)])


def test_inits_program_cannot_be_changed(box):
    probes = [f"open(F, '{mode}', '/proc/{pid}/{file}')".replace("KEEPER", "' . $keeper . '")
              for pid in (1, "KEEPER") for mode, file in (("<", "exe"), ("+<", "exe"), ("+<", "mem"), ("<", "environ"))]
    find_keeper = "open(S, '<', '/proc/' . getppid . '/stat'); my $keeper = (split ' ', <S>)[3];"
    assert set(inside(box, [find_keeper + probe for probe in probes]).values()) == {"EACCES"}

    # A command may still run that file, as /proc/self/exe, and so get at it. Hence a copy that is sealed.
    assert "runs only as pid 1" in box.run("/proc/self/exe", user="root", check=False).stderr
    with open(f"/proc/{box.pid}/exe", "rb") as program:
        assert fcntl.fcntl(program, fcntl.F_GET_SEALS) & 0xf == (fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK |
                                                                 fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE)
        assert not os.path.samestat(os.fstat(program.fileno()), (BUILD / "bin/bothy-init").stat())


def test_using_up_inotify_or_message_queues_leaves_a_neighbour_and_the_host_theirs(cluster, neighbour):
    instances = int(read("/proc/sys/fs/inotify/max_user_instances"))
    if instances > 4096:
        pytest.skip(f"this machine allows a user {instances} inotify instances, too many to use up")
    watch = call("inotify_init1", 0)
    name = unique("queue")
    queue = f"{call('mq_open', name, os.O_CREAT, 0o600, 0)} && {call('mq_unlink', name)}"
    another_queue = call("mq_open", "NAME", os.O_CREAT, 0o600, 0).replace("NAME", "queue$_")
    with Container(cluster) as greedy:
        use_up = f"{watch} or last for 0 .. {instances}; {another_queue} or last for 0 .. 255;" \
                 "fork or close(STDOUT), close(STDERR), sleep 600; 1"
        assert inside(greedy, [use_up], "user") == {use_up: "ok"}
        assert inside(greedy, [watch, queue], "user") == {watch: "EMFILE", queue: "EMFILE"}
        assert inside(neighbour, [watch, queue], "user") == outside([watch, queue]) == {watch: "ok", queue: "ok"}


def test_a_users_processes_are_not_counted_against_the_same_user_next_door(cluster, neighbour):
    fork_under_a_limit = f"{call('setrlimit', 6, struct.pack('2Q', 16, 16))} && defined(fork)"
    with Container(cluster) as busy:
        busy.sh("perl -e 'fork or sleep(600), exit for 1 .. 16' >/dev/null 2>&1")
        assert inside(busy, [fork_under_a_limit], "user") == {fork_under_a_limit: "EAGAIN"}
        assert inside(neighbour, [fork_under_a_limit], "user") == {fork_under_a_limit: "ok"}


def test_a_sandbox_finds_nothing_of_another_tenants_on_a_reused_disk(cluster, neighbour):
    script = """hostname; stat -c %a:%u / /tmp /etc/issue; find /workspace /tmp /dev/shm /dev/mqueue; echo end
        touch /workspace/a /tmp/b /dev/shm/c /dev/mqueue/d; rm /etc/issue; chmod 700 / /tmp; chown 5 /; cat"""
    last_users, views = {}, set()
    # New limits each time, so that none is made ahead and each entry bears its sandbox's id.
    for limit, token in enumerate([cluster.token, neighbour.token] * 20, 700):
        with subprocess.Popen([BOTHY, "run", "-i", f"--processes={limit}", "--user", "root", "-c", script], text=True,
                              env={**cluster.env, "BOTHY_TOKEN": token}, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as sandbox:
            (entry,) = REGISTRY.glob(f"*/{sandbox.stdout.readline().strip()}.entry")
            disk = re.search(rb"sandboxes/\w+", entry.read_bytes())[0]
            sandbox.stdin.close()
            views.add(sandbox.stdout.read())  # Not communicate(), which would miss what readline() has buffered.
        assert sandbox.returncode == 0
        if last_users.setdefault(disk, token) != token:
            break
    else:
        raise AssertionError("no disk passed from one tenant to the other")
    assert views == {"755:0\n1777:0\n644:0\n/workspace\n/tmp\n/dev/shm\n/dev/mqueue\nend\n"}


def add_image(images, name, fill):
    """The default image, with a layer on top that fill(directory) makes."""
    real = Path("/var/lib/bothy-images")
    manifest = json.loads((real / f"manifests/{(real / 'names/default').read_text().strip()[7:]}.json").read_text())
    digest = hashlib.sha256(name.encode()).hexdigest()
    for folder in ("names", "manifests", f"layers/{digest}"):
        (images / folder).mkdir(parents=True, exist_ok=True)
    for layer in manifest["layers"]:
        with contextlib.suppress(FileExistsError):
            (images / "layers" / layer[7:]).symlink_to(real / "layers" / layer[7:])
    fill(images / "layers" / digest)
    text = json.dumps({**manifest, "layers": [*manifest["layers"], f"sha256:{digest}"]})
    digest = hashlib.sha256(text.encode()).hexdigest()
    (images / f"manifests/{digest}.json").write_text(text)
    (images / "names" / name).write_text(f"sha256:{digest}\n")


def test_links_and_devices_in_an_image_or_on_a_disk_lead_nowhere(own_cluster):
    cluster = own_cluster.up()
    images, decoy = cluster.dir.parent / "images", cluster.dir.parent / "decoy"
    decoy.mkdir()
    decoy.chmod(0o777)

    def link_folders(layer):
        for name in ("dev", "proc", "sys", "etc"):
            (layer / name).symlink_to(decoy)

    def link_files(layer):
        for name in ("dev/null", "dev/shm", "dev/pts", "proc/sys", "etc/hosts", "etc/hostname"):
            (layer / name).parent.mkdir(exist_ok=True)
            (layer / name).symlink_to(decoy / "file")
        os.mknod(layer / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))

    add_image(images, "folders", link_folders)
    add_image(images, "default", link_files)
    config = cluster.dir / "config/nodelet-n1.yaml"
    config.write_text(re.sub("(?m)^image_dir:.*\n", "", config.read_text()) + f"image_dir: {images}\n")
    cluster.cli("up", "--dir", cluster.dir, "--restart")

    def assert_whole(container):
        said = container.sh("stat -fc %T /proc /proc/sys /sys /dev /dev/pts /dev/shm; stat -c %t:%T /dev/null", "0")
        assert said.split() == ["proc", "proc", "sysfs", "tmpfs", "devpts", "tmpfs", "1:3"]
        assert list(decoy.iterdir()) == [] and str(decoy) not in read(f"/proc/{container.pid}/mountinfo")

    for image in ("folders", "default"):
        container = Container(cluster, image=image)
        assert container.sh("echo more >>/etc/hosts; cat /etc/hostname", "0") == f"{container.name}\n"
        assert_whole(container)
    assert inside(container, ["open(F, '<', '/zero')"]).popitem()[1] == "EACCES"

    container.sh(f"rm -r /etc; ln -s {decoy} /etc", "0")
    os.kill(container.pid, signal.SIGKILL)
    container.pid = eventually(lambda: (pid := init_of(container.id)) != container.pid and pid, "another container")
    assert_whole(container)
