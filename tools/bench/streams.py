"""An upload, a download and a command's output through the CLI, beside curl fetching as much through HAProxy's TLS.

Usage: streams.py BOTHY CLUSTER_DIR WORKSPACE SCRATCH_DIR ROUNDS. tools/bench/run sets them up.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from load import BULK_MIB
from proxy import Cluster, peers
from verdict import at_least, conclude

MIB, TARGET_SHARE = 512, 0.7


def mib_per_second(argv: list[str]) -> float:
    start_s = time.monotonic()
    # With a timeout of its own, Python would look for the end only every 50 ms.
    subprocess.run(["timeout", "300", *argv], check=True, stdout=subprocess.DEVNULL)
    return MIB / (time.monotonic() - start_s)


def main(bothy: str, directory: str, workspace: str, scratch_dir: str, rounds: str) -> None:
    cluster, scratch = Cluster(bothy, Path(directory), workspace), Path(scratch_dir)
    cluster.cli("exec", workspace, "-d", "--", "./bothy-bench-origin", "8000")
    cluster.cli("wait", workspace, "--port", "8000")
    (large := scratch / "large").write_bytes(os.urandom(MIB << 20))
    with peers(cluster, scratch) as (_, haproxy):
        ways = {"curl through HAProxy": [*haproxy.enter, "curl", "-sf", "--noproxy", "*", "--cacert",
                                         os.environ["BOTHY_CA"],
                                         *[f"{haproxy.url}/bulk"] * (MIB // BULK_MIB)],
                "upload": [bothy, "cp", str(large), f"{workspace}:large"],
                "download": [bothy, "file", "cat", workspace, "large"],
                "output": [bothy, "exec", workspace, "--", "cat", "large"]}
        taken = [[mib_per_second(argv) for argv in ways.values()] for _ in range(int(rounds))]
    large.unlink()
    medians = dict(zip(ways, map(statistics.median, zip(*taken))))
    print(f"\n{f'{MIB} MiB by':28} {'MiB a second':>13}",
          *(f"{name:28} {rate:13.0f}" for name, rate in medians.items()), sep="\n")
    peer = medians.pop("curl through HAProxy")
    for name, rate in medians.items():
        at_least(f"{name.capitalize()}, over HAProxy", rate / peer, TARGET_SHARE)


if __name__ == "__main__":
    main(*sys.argv[1:])
    conclude()
