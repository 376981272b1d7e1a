"""A sleeping workspace gives its memory back. It needs swap and cgroup v2, so only tests/guest/run names this file."""

import bothy
import pytest
from harness import eventually
from host import MIB, cgroups_named, read

HELD_MIB = 48
HOLDER = f"""import os, sys, zlib
held = os.urandom(1 << 20) * {HELD_MIB}
first = zlib.crc32(held)
print("ready", flush=True)
for line in sys.stdin:
    print("intact" if zlib.crc32(held) == first else "damaged", line, flush=True)
"""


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
