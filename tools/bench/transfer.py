"""Copies a large file into a workspace and out again, and finds the most memory that any program had meanwhile.

Usage: transfer.py BOTHY CLUSTER_DIR WORKSPACE FILE. tools/bench/run sets them up.
"""

import contextlib
import filecmp
import json
import re
import subprocess
import sys
import time
from pathlib import Path

from verdict import at_most, conclude

TARGET_MIB = 64
SAMPLE_S = 0.02


def descendants(pid: int) -> list[int]:
    found = [pid]
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in path.read_text().split():
                found += descendants(int(child))
    return found


def workspace_members(workspace_id: str) -> list[int]:
    lists = [path for path in Path("/sys/fs/cgroup").rglob("cgroup.procs") if workspace_id in path.parts]
    return [int(pid) for pid in lists[0].read_text().split()]


def note_peaks(roots: list[int], peaks: dict[str, int]) -> None:
    """The kernel keeps each process's peak, so a sample misses only what one gains just before it ends."""
    for pid in (pid for root in roots for pid in descendants(root)):
        with contextlib.suppress(OSError):
            if found := re.search(r"Name:\s+(\S+).*VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.S):
                peaks[found[1]] = max(peaks.get(found[1], 0), int(found[2]))


def main(bothy: str, cluster: str, workspace: str, file: str) -> None:
    def ask(*argv: str) -> bytes:
        return subprocess.run([bothy, *argv, "--json"], check=True, capture_output=True).stdout

    roots = [program["pid"] for program in json.loads(ask("status", "--dir", cluster))["programs"]]
    roots += workspace_members(json.loads(ask("get", workspace))["workspace"]["id"])
    peaks: dict[str, int] = {}
    size_mib = Path(file).stat().st_size >> 20
    print()
    for name, source, destination in [("Upload", file, f"{workspace}:large"),
                                      ("Download", f"{workspace}:large", f"{file}.back")]:
        start = time.monotonic()
        with subprocess.Popen([bothy, "cp", source, destination], stdout=subprocess.DEVNULL) as copy:
            while copy.poll() is None:
                note_peaks([*roots, copy.pid], peaks)
                time.sleep(SAMPLE_S)
        seconds = time.monotonic() - start
        if copy.returncode != 0:
            sys.exit(2)
        print(f"{name} of {size_mib} MiB: {seconds:.1f} s, {size_mib / seconds:.0f} MiB/s")
    whole = filecmp.cmp(file, f"{file}.back", shallow=False)
    print(f"\n{'Program':28} {'peak resident MiB':>18}")
    for program, kib in sorted(peaks.items()):
        print(f"{program:28} {kib / 1024:18.1f}")
    at_most("Peak MiB of any program in a large transfer", max(peaks.values()) / 1024, TARGET_MIB,
            failures=not whole or "bothy-init" not in peaks)


if __name__ == "__main__":
    main(*sys.argv[1:])
    conclude()
