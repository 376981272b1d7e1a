"""Tests that need swap or change the kernel's settings. Only tests/guest/run names this file."""

import signal
import socket
from pathlib import Path

import bothy
import pytest
from harness import eventually, run
from host import MIB, Container, cgroups_named, read
from probes import call, inside, outside

HELD_MIB = 48
HOLDER = f"""import os, sys, zlib
held = os.urandom(1 << 20) * {HELD_MIB}
first = zlib.crc32(held)
print("ready", flush=True)
for line in sys.stdin:
    print("intact" if zlib.crc32(held) == first else "damaged", line, flush=True)
"""


@pytest.fixture(scope="module")
def box(cluster):
    assert "bothy_init=" in read("/proc/cmdline"), "this is not the guest"
    with Container(cluster, memoryBytes=32 * MIB) as shared:
        yield shared


def test_swap_adds_nothing_to_the_memory_limit(box):
    assert "/dev/vd" in read("/proc/swaps")
    assert (box.setting("memory.max"), box.setting("memory.swap.max")) == (str(32 * MIB), "0")
    hog = ("dd", "if=/dev/zero", "of=/dev/null", "bs=48M", "count=1")
    assert box.run(*hog, check=False).returncode == 128 + signal.SIGKILL
    assert box.setting("memory.swap.current") == "0"
    # It is that setting which stops it.
    (box.cgroups["memory"] / "memory.swap.max").write_text(str(64 * MIB))
    box.run(*hog)


def test_sleep_moves_memory_to_swap_and_a_wake_finds_it_whole(new_workspace):
    assert "bothy_init=" in read("/proc/cmdline") and "/dev/vd" in read("/proc/swaps"), "this is not the guest"
    ws = new_workspace(resources=bothy.Resources(memory_bytes=128 * MIB))
    (group,) = cgroups_named(ws.id)

    def mib(file):
        return int(read(group / file)) / MIB

    def check(word):
        holder.write(f"{word}\n".encode())
        assert holder.wait_for_line(word).startswith("intact")
        eventually(lambda: mib("memory.swap.max") == 0, "swap to be closed to it again")
        assert mib("memory.current") > HELD_MIB

    holder = ws.spawn(["python", "-c", HOLDER], open_stdin=True)
    holder.wait_for_line("ready")
    assert mib("memory.current") > HELD_MIB and mib("memory.swap.current") == 0

    ws.sleep()
    eventually(lambda: mib("memory.swap.current") > 0, "the first pages to leave")
    check("early")

    ws.sleep()
    eventually(lambda: mib("memory.current") < HELD_MIB / 4, "the memory to be given back", seconds=30)
    assert mib("memory.swap.current") > HELD_MIB * 3 / 4
    with pytest.raises(bothy.errors.FailedPrecondition, match="in use"):
        ws.update(resources=bothy.Resources(memory_bytes=32 * MIB))
    check("late")


def test_a_crash_never_reaches_the_hosts_handler(box, tmp_path):
    pattern = Path("/proc/sys/kernel/core_pattern")
    before = pattern.read_text()
    pattern.write_text(f"|/usr/bin/touch {tmp_path}/%h")
    try:
        crash = ("sh", "-c", "ulimit -c 0; kill -SEGV $$")
        assert box.run(*crash, user="root", check=False).returncode == 128 + signal.SIGSEGV
        run(*crash, check=False)
        eventually((tmp_path / socket.gethostname()).exists, "the handler to hear of a crash on the host")
    finally:
        pattern.write_text(before)
    assert [path.name for path in tmp_path.iterdir()] == [socket.gethostname()]


def test_asking_for_a_rare_protocol_loads_no_module(box):
    sctp = [call("socket", socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP)]
    assert list(inside(box, sctp).values()) == ["EPROTONOSUPPORT"] and "sctp" not in read("/proc/modules")
    assert list(outside(sctp).values()) == ["ok"] and "sctp" in read("/proc/modules")
