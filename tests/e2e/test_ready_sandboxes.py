"""Containers that are made ahead: whose they are, what they keep, and what they cost."""

import os
import signal
import time

import pytest
from bothy import Resources
from footprint import node_key, read
from harness import eventually
from host import REGISTRY, cgroups_named, init_of

LOOK = "hostname; cat /etc/hostname; getent hosts 127.0.1.1; ls -A /tmp /workspace; touch /tmp/left /workspace/left"


def blanks(cluster):
    """Their names, once each runs."""
    found = {entry.stem for entry in (REGISTRY / node_key(cluster)).glob("*.entry") if "\nblank " in read(entry)}
    return found if all(read(f"/proc/{init_of(name)}/comm") == "bothy-init\n" for name in found) else set()


@pytest.fixture
def ready(own_cluster, own_client):
    """The name of the one that two sandboxes bring about."""
    own_client.run("true")
    own_client.run("true")
    (name,) = eventually(lambda: blanks(own_cluster), "a container to be made ahead")
    return name


def test_it_serves_one_sandbox_under_that_ones_name_and_waiting_is_not_billed(own_cluster, own_client, ready):
    init = init_of(ready)
    time.sleep(2)
    began = time.monotonic()
    result = own_client.run(LOOK)
    eventually(lambda: not cgroups_named(ready) and not os.path.exists(f"/proc/{init}"), "it to go with its sandbox")
    lasted_us = (time.monotonic() - began) * 1e6
    for each in result, own_client.run(LOOK), own_client.run(LOOK):
        assert each.stdout.split() == [each.sandbox_id] * 2 + ["127.0.1.1", each.sandbox_id, "/tmp:", "/workspace:"]
    rows = eventually(lambda: list(own_client.usage.rows(workspace=result.sandbox_id)), "its usage")
    assert sum(int(row["duration_us"]) for row in rows) <= lasted_us


def test_it_is_not_for_another_tenant_or_other_limits(own_cluster, own_client, ready):
    own_cluster.client(token=own_cluster.new_tenant()[1]).run("true")
    small = own_client.run("grep MemTotal /proc/meminfo", resources=Resources(memory_bytes=64 << 20))
    assert small.stdout.split()[1] == str(64 << 10) and blanks(own_cluster) == {ready}


def test_one_that_dies_is_removed_and_given_to_nobody(own_cluster, own_client, ready):
    os.kill(init_of(ready), signal.SIGKILL)
    eventually(lambda: not cgroups_named(ready), "it to be removed")
    assert own_client.run("echo fine").stdout == "fine\n"


def test_the_next_nodelet_removes_it_and_bills_one_that_was_taken(own_cluster, own_client, ready):
    with own_client.exec("hostname; sleep 60") as taken:
        sandbox_id = next(iter(taken.lines())).strip()
        others = eventually(lambda: blanks(own_cluster), "another to be made")
        assert cgroups_named(ready) and ready not in others
        own_cluster.restart("nodelet")
    eventually(lambda: not any(map(cgroups_named, {ready, *others})), "them all to be removed")
    eventually(lambda: list(own_client.usage.rows(workspace=sandbox_id)), "its usage")
