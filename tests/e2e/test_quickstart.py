"""deploy/quickstart, as a person runs it."""

import csv
import json
import re

import pytest
from harness import BOTHY, BUILD, ROOT, free_port
from private_host import private_host


@pytest.fixture
def host():
    with private_host() as private:
        try:
            yield private
        finally:
            private.as_root(BOTHY, "down", "--dir", private.cluster_dir, "--purge", timeout=120)


def quickstart(host, *options):
    return host.as_person("sudo", f"BOTHY_BUILD={BUILD}", ROOT / "deploy/quickstart", *options, timeout=600).stdout


def pids(host):
    status = json.loads(host.as_person("sudo", "bothy", "status", "--json").stdout)
    return [entry["pid"] for entry in status["programs"]]


def test_quickstart_tours_the_cluster_and_leaves_it_ready_for_the_person(host):
    first = quickstart(host, "--port", free_port())
    assert re.search(r"^Hello from Python 3\.13\.\d+, run by user", first, re.M)
    assert re.search(r"Hello from a workspace.*\n\(from https://8000-\w+\.bothy\.localhost:\d+/?, over HTTP/2 ", first)
    rows = list(csv.DictReader(first[first.index("time,tenant,"):].split("\n\n")[0].splitlines()))
    assert len(rows) >= 2 and {row["workspace"] for row in rows} == {"quickstart"}
    assert sum(int(row["cpu_used_us"]) for row in rows) > 0
    assert {path.stat().st_uid for path in host.home.rglob("*")} == {host.home.stat().st_uid}

    # A second run restarts nothing and overwrites nothing.
    host.as_person("bothy", "exec", "quickstart", "--", "sh", "-c", "echo edited > site/index.html")
    before = pids(host)
    second = quickstart(host)
    assert "already up" in second and "edited\n(from https://" in second
    assert pids(host) == before

    # One after a rebuild starts the new programs, under the workspace that is running.
    server = host.as_person("bothy", "exec", "quickstart", "--", "pgrep", "-f", "http.server").stdout
    host.as_root("touch", "--date=2001-01-01", "/usr/local/bin/bothy-edge")
    third = quickstart(host)
    assert not set(pids(host)) & set(before)
    assert host.as_person("bothy", "exec", "quickstart", "--", "pgrep", "-f", "http.server").stdout == server

    commands = [line.strip() for line in third.split("Try these next:")[1].splitlines() if line.strip()]
    shown = "".join(host.as_person("sh", "-c", command, timeout=120).stdout for command in commands)
    for expected in ("42\n", "<h1>Mine now</h1>", "running", "time,tenant,", "Added the CA", "is up", "is down"):
        assert expected in shown


def test_quickstart_without_sudo_says_so(host):
    script = (ROOT / "deploy/quickstart").read_text()
    result = host.as_person("bash", "-c", script, check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "sudo" in result.stderr
