"""Times a pipeline that compiles C, first and then unchanged; and a step's overhead beside `runc run`.

Usage: builds.py RUNC_BUNDLE ROUNDS. tools/bench/run sets them up.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bothy
from verdict import at_most, conclude

SOURCES = Path(__file__).resolve().parents[2] / "common/base"
COMPILING_STEPS = 9
CHAIN_STEPS = 20
PAUSE_S = 0.2


def compiling() -> str:
    """Nine steps share the files of common/base, and the tenth links them."""
    names = sorted(path.name for path in SOURCES.glob("*.c"))
    steps: dict[str, object] = {}
    for number in range(COMPILING_STEPS):
        own = names[number::COMPILING_STEPS]
        paths = [f"common/base/{name}" for name in own]
        steps[f"cc-{number}"] = {"run": f"cc -c -O2 -g -fPIC -D_GNU_SOURCE -I. {' '.join(paths)}",
                                 "inputs": ["common/base/*.h", *paths], "outputs": [name[:-1] + "o" for name in own]}
    steps["link"] = {"run": "cc -shared -o libbase.so *.o", "needs": list(steps), "outputs": "libbase.so"}
    return json.dumps({"steps": steps})


def chain(length: int, with_output: bool) -> str:
    """Each step waits for the one before. An output is new each time, so that it has to be stored."""
    work = {"run": ["cp", "/proc/sys/kernel/random/uuid", "out"],
            "outputs": "out"} if with_output else {"run": ["true"]}
    return json.dumps({"steps": {f"s{n}": {**work, "needs": [f"s{n - 1}"][:n]} for n in range(length)}})


def timed(work: Callable[[], object]) -> float:
    time.sleep(PAUSE_S)
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def main(bundle: str, rounds: str) -> None:
    runc = ["runc", "--root", bundle, "run", "--no-new-keyring", "--bundle", bundle, f"bothy-bench-{os.getpid()}"]
    times: dict[str, list[float]] = {}
    with bothy.Client() as client, tempfile.TemporaryDirectory() as tree, tempfile.TemporaryDirectory() as empty:
        shutil.copytree(SOURCES, f"{tree}/common/base")

        def build(source: str, pipeline: str, project: str, no_cache: bool = False) -> float:
            return timed(lambda: client.builds.wait(
                client.builds.create(source, pipeline=pipeline, project=project, no_cache=no_cache)))

        def overhead(with_output: bool) -> float:
            long, short = (build(empty, chain(length, with_output), "chain", True) for length in (CHAIN_STEPS + 1, 1))
            return (long - short) / CHAIN_STEPS

        for number in range(-1, int(rounds)):
            project = f"round-{number + 1}"  # A project's cache is its own.
            # So that nothing which it makes is in the store already.
            for path in Path(tree).rglob("*.c"):
                path.write_text("\n" + path.read_text())
            taken = {"10 steps, first": build(tree, compiling(), project),
                     "10 steps, unchanged": build(tree, compiling(), project),
                     "A step": overhead(False), "A step with an artifact": overhead(True),
                     "runc run": statistics.median(timed(lambda: subprocess.run(runc, check=True)) for _ in range(5))}
            for name, ms in taken.items() if number >= 0 else ():
                times.setdefault(name, []).append(ms)
    median = {name: statistics.median(series) for name, series in times.items()}
    print(f"\n{'':28} {'median ms':>10} {'worst ms':>10}")
    for name, series in times.items():
        print(f"{name:28} {median[name]:10.1f} {max(series):10.1f}")
    at_most("An unchanged build, over its first", median["10 steps, unchanged"] / median["10 steps, first"], 0.1)
    for name in "A step", "A step with an artifact":
        at_most(f"{name}, over runc", median[name] / median["runc run"], 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
    conclude()
