"""Billing: metering, budgets, taking usage in, keeping it, exporting it, and closing a month.

Usage: billing.py BOTHY CLUSTER_DIR SECONDS [PART...]. tools/bench/run sets them up.
"""

import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import journal
from machine import Node
from verdict import at_least, at_most, conclude

S = 1_000_000
HOUR_S = 3600
MONTH, MONTH_HOURS = "2025-10", 744
MONTH_START_S = int(datetime(2025, 10, 1, tzinfo=timezone.utc).timestamp())
READINGS_PER_RECORD = 32  # As the nodelet has.
WORKLOADS = {
    "idle": "sleep 9999",
    "compile": "seq -f 'int f%g(int x) { return x * x; }' 400 >a.c; cc -O2 -c a.c; sleep 1",
    "python": "python -c 'import json, random; json.dumps([{1: i} for i in range(random.randrange(400000))])'; sleep 2",
    "node": "node -e 'require(\"zlib\").gzipSync(require(\"crypto\").randomBytes(Math.random() * 2e7 | 0))'; sleep 1",
    "git": "git init -q .; head -c 900000 /dev/urandom >$(date +%S); git add .; sync -f .; sleep 0.7",
    "web": "head -c 200000 /dev/urandom >page; python -m http.server 8000",
}
Trace = list[dict[str, Any]]
BOTHY, CLUSTER = sys.argv[1], Path(sys.argv[2])


def cli(*argv: object, **options: Any) -> str:
    return str(subprocess.run([BOTHY, *map(str, argv)], check=True, capture_output=True, text=True, **options).stdout)


def redis(*argv: str) -> str:
    return subprocess.run(["redis-cli", "-s", "redis.sock", *argv], cwd=CLUSTER / "data/redis", check=True,
                          capture_output=True, text=True).stdout.strip()


def pids() -> dict[str, int]:
    return Node(Path(sys.argv[1]).parent, Path(sys.argv[2])).pids()


def cpu_s(pid: int) -> float:
    """With its threads, and the children that have ended, such as the one in which Redis rewrites its log."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def number_after(word: str, text: str) -> int:
    return int(re.findall(rf"{word}:\s*(\d+)", text)[0])


def record(seconds: int) -> list[Trace]:
    """Each real workload's whole seconds."""
    for name, script in WORKLOADS.items():
        cli("create", name)
        cli("exec", name, "-d", "--timeout", f"{seconds + 30}s", "-c", f"while :; do {script}; done")
    url, end = cli("expose", "web", 8000, "--public").strip(), time.monotonic() + seconds + 2
    while time.monotonic() < end:
        subprocess.run(["curl", "-s", "--noproxy", "*", "--cacert", os.environ["BOTHY_CA"], f"{url}/page"],
                       stdout=subprocess.DEVNULL)
        time.sleep(random.expovariate(3))
    traces = [[json.loads(line) for line in cli("usage", "export", "--workspace", name, "--json").splitlines()][1:]
              for name in WORKLOADS]
    cli("rm", *WORKLOADS)
    return traces


def replay(traces: list[Trace], count: int, tenants: int, start_s: int, steps: int, step_s: int = 1) -> Iterator[bytes]:
    """So many workspaces, each going round a trace from a place of its own, read with a timer's jitter."""
    ids, totals = [f"{random.getrandbits(80):020x}" for _ in range(count)], [0] * count
    for number, each in enumerate(ids):
        yield journal.life(start_s * S, {
            "id": each, "name": f"agent-{number}", "tenant": f"t{number % tenants}", "api_key": "k" * 12,
            "labels": {"team": "agents"}, "resources": {"cpu_millicores": 1000, "memory_bytes": 512 << 20}})
    for step in range(1, steps + 1):
        readings = []
        for number, each in enumerate(ids):
            trace = traces[number // tenants % len(traces)]
            row = trace[(number * 7 + step) % len(trace)]
            totals[number] += row["cpu_used_us"] * step_s
            readings.append({"workspace_id": each, "cpu_total_us": totals[number], "last": step == steps,
                             "memory_bytes": row["memory_used_bytes"], "disk_bytes": row["disk_bytes"],
                             "ingress_bytes": row["ingress_bytes"], "egress_bytes": row["egress_bytes"]})
        time_us = (start_s + step * step_s) * S + random.randrange(2000, 4000) * (step < steps)
        for first in range(0, count, READINGS_PER_RECORD):
            yield journal.readings(time_us, readings[first:first + READINGS_PER_RECORD])


def restart(records: Iterator[bytes], archive_delay: str = "9999d") -> float:
    """Returns the time that the records took, from when the cluster was up."""
    cli("down", "--dir", CLUSTER)
    config = CLUSTER / "config/billing.yaml"
    config.write_text(re.sub("archive_delay.*\n", "", config.read_text()) + f"archive_delay: {archive_delay}\n")
    journal_id, count = journal.write(CLUSTER / "data/n1/journal", records)
    cli("up", "--dir", CLUSTER)
    start = time.monotonic()
    while int(redis("HGET", "billing:node:n1", f"cursor:{journal_id}") or 0) < count:
        if time.monotonic() > start + 600:
            sys.exit("the journal was not delivered in ten minutes")
        time.sleep(0.1)
    return time.monotonic() - start


def archive() -> None:
    restart(iter([journal.readings(MONTH_START_S * S, [])]), "1s")
    for _ in range(3000):
        if f":{MONTH_START_S // HOUR_S // 1000:05}" not in redis("ZRANGE", "billing:pages", "0", "-1"):
            return
        time.sleep(0.1)
    sys.exit("the pages were not archived in five minutes")


def bench_meter(count: int = 1000, seconds: int = 30) -> None:
    """Each workspace wakes every second, so that its counters move."""
    def start(name: str) -> None:
        cli("create", name, "--cpu", "0.05", "--memory", "16M", "--disk", "16M")
        cli("exec", name, "-d", "-i", "--", "bash", "-c", "while :; do read -t 1; done")
        cli("save", name)  # Or its disk's first storing, a minute later, would count as metering.

    names = [f"m{number}" for number in range(count)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, names))
    time.sleep(20)
    programs = pids()
    before = {name: cpu_s(pid) for name, pid in programs.items()}
    time.sleep(seconds)
    shares = {name: 100 * (cpu_s(pid) - before[name]) / seconds for name, pid in programs.items()}
    rows = cli("usage", "export", "--from", "10s", "--to", "9s").count(",running,")
    at_most(f"Percent of a core for the nodelet, with {rows:,} workspaces", shares["nodelet"], 3)
    print(f"  and for billing {shares['billing']:.2f}, and Redis {shares['redis']:.2f}")
    cli("rm", *names)


def bench_budget(rounds: int = 10) -> None:
    """A core costs 1.00 a second here, so what is spent past the cap is the delay."""
    cli("billing", "plan", "add", "-", input="{name: dear, version: 1, effective: 2025-01, currency: USD, "
        "prices: {cpu_reserved: {price: 1, per: second}}}")
    cli("admin", "tenant", "create", "capped")
    cli("billing", "account", "assign", "capped", "dear")
    for number in range(rounds):
        cli("--tenant", "capped", "budget", "set", f"w{number}", f"{3 + number / rounds:.2f}", "--hard",
            "--workspace", f"w{number}")
        cli("--tenant", "capped", "create", f"w{number}")
    time.sleep(9)
    budgets = json.loads(cli("--tenant", "capped", "budget", "ls", "--json"))["budgets"]
    if not all(each["holding"] for each in budgets):
        sys.exit("a cap is not holding")
    delays = [float(each["spent"]) - float(each["amount"]) for each in budgets]
    at_most("Seconds from a cap to sleep, at worst", max(delays), 2)
    cli("admin", "tenant", "rm", "capped", "--yes")


def take_in(what: str, traces: list[Trace], count: int, start_s: int, seconds: int) -> None:
    took_s = restart(replay(traces, count, 10, start_s, seconds))
    spent = {name: cpu_s(pids()[name]) for name in ("billing", "redis")}
    at_least(f"Workspace-seconds for each CPU second, {what}", count * seconds / sum(spent.values()), 100_000)
    print(f"  billing {spent['billing']:.1f} s and Redis {spent['redis']:.1f} s of CPU, {took_s:.1f} s on the clock")


def export(where: str, count: int) -> None:
    start = time.monotonic()
    argv = [BOTHY, "usage", "export", "--all-tenants", "--month", MONTH]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as rows:
        lines, size = map(int, subprocess.run(["wc", "-lc"], stdin=rows.stdout, capture_output=True).stdout.split())
    took_s = time.monotonic() - start
    if rows.returncode or lines != count + 1:
        sys.exit(f"the export has {lines} lines for {count} seconds")
    at_least(f"Rows a second of CSV, from {where}", count / took_s, 1_000_000)
    peak_kib = number_after("VmHWM", Path(f"/proc/{pids()['billing']}/status").read_text())
    print(f"  {size / took_s / 2 ** 20:.0f} MiB a second; billing's peak memory is {peak_kib / 1024:.0f} MiB")


def bench_ledger(traces: list[Trace], count: int = 1000) -> None:
    before = number_after("used_memory", redis("INFO", "memory"))
    take_in("of a backlog", traces, count, MONTH_START_S, HOUR_S)
    used = number_after("used_memory", redis("INFO", "memory")) - before
    at_most("Bytes of Redis's memory for each", used / count / HOUR_S, 16)
    export("Redis", count * HOUR_S)
    archive()
    stored = sum(path.stat().st_size for path in CLUSTER.glob("data/store/usage/t*/*/*"))
    left = number_after("used_memory", redis("INFO", "memory")) - before
    print(f"  {stored / count / HOUR_S:.1f} bytes each in the store; Redis is then {left:+,} bytes from where it began")
    export("the store", count * HOUR_S)
    # So many that no commit has two seconds of one workspace, as when nodes keep up.
    take_in("a second at a time", traces, 25_000, MONTH_START_S + HOUR_S, 60)
    archive()
    subprocess.run(["rm", "-r", *CLUSTER.glob("data/store/usage/t*")], check=True)


def bench_close(traces: list[Trace], tenants: int = 500, count: int = 10_000) -> None:
    """Every workspace runs all month. An archived hour names no time but its own, so one is copied to the others."""
    restart(replay(traces, count, tenants, MONTH_START_S, 60, 60))
    archive()
    owner = (CLUSTER / "data/store").stat()
    for home in CLUSTER.glob("data/store/usage/t*"):
        [source] = home.glob("*/*")
        data = source.read_bytes()
        source.unlink()
        (home / MONTH).mkdir(exist_ok=True)
        os.chown(home / MONTH, owner.st_uid, owner.st_gid)
        for hour in range(MONTH_HOURS):
            (home / MONTH / f"{MONTH_START_S // HOUR_S + hour:08}-0-0").write_bytes(data)
    subprocess.run(["sync", "-f", CLUSTER], check=True)
    for path in CLUSTER.glob("data/store/usage/t*/*/*"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.monotonic()
    invoices = json.loads(cli("billing", "close", MONTH, "--json", "-o", CLUSTER.parent / "invoices"))["invoices"]
    took_s = time.monotonic() - start
    hours = sum(float(line["quantity"]) for each in invoices for line in each["lines"]
                if line["meter"] == "cpu_reserved")
    if (len(invoices), round(hours)) != (tenants, count * MONTH_HOURS):
        sys.exit(f"{len(invoices)} invoices have {hours} core-hours")
    at_most(f"Seconds to close a month of {tenants} tenants and {count:,} workspaces", took_s, 60)


def main(seconds: int, parts: list[str]) -> None:
    print()
    if "meter" in parts:
        bench_meter()
    traces = record(seconds) if {"ledger", "close"} & set(parts) else []
    if "budget" in parts:
        bench_budget()
    if "ledger" in parts:
        bench_ledger(traces)
    if "close" in parts:
        bench_close(traces)


if __name__ == "__main__":
    main(int(sys.argv[3]), sys.argv[4:] or ["meter", "budget", "ledger", "close"])
    conclude()
