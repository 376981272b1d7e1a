"""Tests that need swap or change the kernel's settings. Only tests/guest/run names this file."""

import signal
import socket
from pathlib import Path

import pytest
from harness import eventually, run
from host import MIB, Container, read
from probes import call, inside, outside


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
