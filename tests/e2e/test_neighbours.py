"""Beside a tenant that presses on every limit. tools/bench/run times the same scene."""

import contextlib
import os
import subprocess

from harness import BOTHY, ROOT
from host import Container

ROUNDS = 10


@contextlib.contextmanager
def on_two_cores():
    """For whatever is started meanwhile, and all its descendants."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def test_every_command_succeeds_beside_a_fork_loop_a_memory_hog_and_a_disk_filler(own_cluster):
    with on_two_cores():
        cluster = own_cluster.up()
    neighbour = Container(cluster)
    with subprocess.Popen([ROOT / "tools/bench/noise", BOTHY, cluster.dir, "64", "64"], text=True,
                          env={**cluster.env, "BOTHY_TOKEN": cluster.new_tenant()[1]},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as noise:
        assert noise.stdout.readline() == "ready\n"
        # Each takes processes, memory and disk, the very things that the other tenant has run out of.
        script = "dd if=/dev/zero bs=1M count=1 | cat | tee file | wc -c && sync file && rm file"
        for _ in range(ROUNDS):
            assert neighbour.sh(script) == f"{1 << 20}\n"
            assert cluster.api("SandboxService/Run", {"argv": ["sh", "-c", script]})["exitCode"] == 0
        with Container(cluster) as newcomer:
            newcomer.sh(script)
        assert noise.communicate()[0].count("met its limit") == 3
    assert noise.returncode == 0
