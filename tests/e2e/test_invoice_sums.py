"""Random usage across plan changes and a month's end: its seconds, its rollups and its invoices are one figure.
The prices are worked out again here, in fractions, and again by DuckDB."""

import csv
import io
import json
import math
import random
import shutil
import types
from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from conftest import temporary_cluster
from harness import ROOT, run
from past import GIB, S, deliver, journal, placement, plan, us

ZONES = ["UTC", "Asia/Kathmandu", "America/St_Johns", "Europe/Berlin", "Pacific/Kiritimati", "Australia/Lord_Howe"]
MONTHS = ["2025-10", "2025-11", "2025-12"]
TOTALS = ["duration_us", "cpu_used_us", "ingress_bytes", "egress_bytes", "creates"]
# Each meter's unit, in what `meters_of` counts.
UNITS = {"cpu_used": 3600 * S, "cpu_reserved": 3600 * S * 1000, "memory_used": 3600 * S * GIB,
         "asleep_memory_reserved": 3600 * S * GIB, "disk": 730 * 3600 * S * GIB, "volumes": 730 * 3600 * S * GIB,
         "artifacts": 730 * 3600 * S * GIB, "egress": GIB, "creates": 1}
STEPS = {"USD": Fraction(1, 100), "JPY": Fraction(1), "KWD": Fraction(1, 1000)}


def meters_of(row):
    duration, running, kept = row["duration_us"], row["state"] == "running", row["duration_us"] * row["disk_bytes"]
    return {"cpu_used": row["cpu_used_us"], "cpu_reserved": running * duration * row["cpu_reserved_millicores"],
            "memory_used": running * duration * row["memory_used_bytes"],
            "asleep_memory_reserved": (row["state"] == "asleep") * duration * row["memory_reserved_bytes"],
            {"volume": "volumes", "artifact": "artifacts"}.get(row["kind"], "disk"): kept,
            "egress": row["egress_bytes"], "creates": row["creates"]}


def random_life(rng, tenant, around_us, truth):
    """Of a container, a stopped disk, a volume or an artifact. Adds what it uses to `truth`."""
    where = placement(tenant, project=rng.choice("ab"), labels={"team": rng.choice("xy")},
                      resources={"cpu_millicores": rng.randrange(10, 8000), "memory_bytes": rng.randrange(GIB * 9)})
    is_span, now, cpu = rng.random() < 0.3, around_us - rng.randrange(100 * S), 0
    fields = {"state": rng.choice([journal.RUNNING] * 3 + [journal.ASLEEP]), "created": True}
    if is_span:
        fields = {"state": journal.STOPPED, "span_id": where["id"], "kind": rng.choice([0, 2, 3])}
    records = [journal.life(now, where, **fields)]
    truth["creates"] += not is_span
    disk = rng.randrange(1 << 44)
    for left in reversed(range(rng.choice([1, 5, 5] if is_span else [1, 60, 150]))):
        step = 60 * S if is_span else rng.choice([S + rng.randrange(-9000, 9000)] * 9 + [rng.randrange(1, 9 * S)])
        used = {} if is_span else {"cpu_used_us": rng.randrange(4 * step), "egress_bytes": rng.randrange(GIB // 9)}
        truth.update(used, duration_us=step)
        now, cpu = now + step, cpu + used.get("cpu_used_us", 0)
        records.append(journal.readings(now, [{
            "workspace_id": where["id"], "cpu_total_us": cpu, "egress_bytes": used.get("egress_bytes", 0),
            "memory_bytes": rng.randrange(GIB) * (not is_span), "disk_bytes": disk, "last": not left}]))
    return records


def random_terms(rng, currency):
    def number(most):
        return Decimal(rng.randrange(1, most * 10 ** 9)).scaleb(-9)

    prices = {meter: {"price": number(500), "allowance": number(1) * rng.randrange(2),
                      "tiers": [{"above": number(2), "price": number(300)}] * rng.randrange(2)} for meter in UNITS}
    return types.SimpleNamespace(currency=currency, prices=prices, minimum=rng.choice([0, 9000]),
                                 credit=rng.randrange(50))


def make_tenant(cluster, seed, records):
    rng, zone = random.Random(seed), ZONES[seed]
    name, token = cluster.new_tenant()
    client = cluster.client(token=token)
    client.accounts.update(name, time_zone=zone)
    starts = [int(datetime.fromisoformat(f"{month}-01").replace(tzinfo=ZoneInfo(zone)).timestamp()) for month in MONTHS]
    # A new version, and then another plan, both within an hour.
    changes = sorted(rng.sample(range(starts[0] + 1000, starts[1] - 1000), 2))
    first, second = rng.choices(list(STEPS), k=2)
    terms = [random_terms(rng, currency) for currency in (first, first, second)]
    times = ["2025-01", *(datetime.fromtimestamp(change, ZoneInfo(zone)).isoformat() for change in changes)]
    for suffix, version, effective, each in zip("aab", (1, 2, 1), [*times[:2], times[0]], terms):
        client.plans.create(plan(name + suffix, json.dumps(each.prices, default=lambda number: f"{number:f}"), version,
                                 effective, each.currency, f"minimum: {each.minimum}\ncredit: {each.credit}"))
    client.accounts.assign_plan(name, name + "a", start=MONTHS[0])
    client.accounts.assign_plan(name, name + "b", start=times[2])
    truth = Counter()
    for moment in [*changes, starts[1]] * 6:
        records += random_life(rng, name, moment * S, truth)
    bounds = [starts[0], *changes, *starts[1:]]
    stretches = list(zip([MONTHS[0]] * 3 + [MONTHS[1]], bounds, bounds[1:], [*terms, terms[2]]))
    return types.SimpleNamespace(name=name, token=token, client=client, truth=truth, stretches=stretches, starts=starts)


@pytest.fixture(scope="module")
def cluster():
    with temporary_cluster(nodes=1) as own:
        yield own.up()


@pytest.fixture(scope="module")
def tenants(cluster):
    records = []
    made = [make_tenant(cluster, seed, records) for seed in range(len(ZONES))]
    deliver(cluster, records)
    for each in made:
        each.seconds = list(each.client.usage.rows())
    closed = [invoice for month in MONTHS[:2] for invoice in cluster.client().invoices.close_month(month).invoices]
    for each in made:
        each.invoices = [invoice for invoice in closed if invoice.tenant == each.name]
    return made


@pytest.fixture(params=range(len(ZONES)), ids=ZONES)
def payer(tenants, request):
    return tenants[request.param]


def sums(rows, columns, key=lambda row: None):
    found = defaultdict(Counter)
    for row in rows:
        found[key(row)].update({column: row[column] for column in columns})
    return found


def test_seconds_add_up_to_what_was_used_and_to_every_rollup(payer):
    assert sums(payer.seconds, payer.truth)[None] == payer.truth
    assert max(Counter((row["time"], row["workspace_id"], row["resource_id"]) for row in payer.seconds).values()) == 1
    for period in "minute", "hour", "day", "month":
        rollups = list(payer.client.usage.rows(period=period))
        starts = sorted({row["time"] for row in rollups})

        def key(row):
            return max(start for start in starts if start <= row["time"]), row["workspace_id"], row["resource_id"]

        assert sums(rollups, TOTALS, key) == sums(payer.seconds, TOTALS, key), period
        assert sums(rollups, ["cost"], currency_of) == sums(payer.seconds, ["cost"], currency_of), period
    assert [us(start) // S for start in starts] == payer.starts[:2]


def currency_of(row):
    return row["currency"]


def test_groups_and_filters_divide_the_same_seconds(payer):
    groups = list(payer.client.usage.rows(period="month", group_by=["project", "label:team"]))
    assert sums(groups, ["cost"], currency_of) == sums(payer.seconds, ["cost"], currency_of)
    by_group = sums(groups, ["cpu_used_core_seconds"], lambda row: (row["project"], row["label:team"]))
    for (project, team), found in by_group.items():
        seconds = [row for row in payer.seconds if (row["project"], row["labels"]["team"]) == (project, team)]
        chosen = payer.client.usage.rows(project=project, labels={"team": team}, period="day")
        assert sums(chosen, TOTALS) == sums(seconds, TOTALS)
        assert found["cpu_used_core_seconds"] * S == sum(row["cpu_used_us"] for row in seconds)


def test_a_compressed_export_is_a_zst_file_of_the_same_bytes(payer):
    plain, compressed = (b"".join(payer.client.usage.export(compress=choice)) for choice in (False, True))
    assert run("zstd", "--decompress", input=compressed, text=False).stdout == plain
    assert len(compressed) < len(plain) / 3


def cut(number):
    return Fraction(math.floor(number * 10 ** 9), 10 ** 9)


def charge(rows, terms, share):
    """As docs/billing.md says."""
    def rounded(amount):
        step = STEPS[terms.currency]
        return math.floor(abs(amount) / step + Fraction(1, 2)) * step * (1 if amount > 0 else -1)

    used, total = Counter(), 0
    for row in rows:
        used.update(meters_of(row))
    for meter, entry in terms.prices.items():
        quantity, price = cut(Fraction(used[meter], UNITS[meter])), Fraction(entry["price"])
        free = min(quantity, cut(Fraction(entry["allowance"]) * share))
        total += rounded(quantity * price) + rounded(-free * price)
        for tier in entry["tiers"]:
            beyond = max(quantity - max(free, cut(Fraction(tier["above"]) * share)), 0)
            total += rounded(beyond * (Fraction(tier["price"]) - price))
    total += rounded(-min(terms.credit * share, max(total, 0)))
    return max(total, rounded(terms.minimum * share))


def test_the_invoices_are_what_the_seconds_cost(payer):
    expected = Counter()
    for month, start, end, terms in payer.stretches:
        first, last = payer.starts[MONTHS.index(month):][:2]
        rows = [row for row in payer.seconds if start <= us(row["time"]) // S < end]
        assert rows
        expected[month, terms.currency] += charge(rows, terms, Fraction(end - start, last - first))
    assert {(invoice.month, invoice.currency): Fraction(invoice.total) for invoice in payer.invoices} == expected
    assert list(payer.client.usage.rows()) == payer.seconds
    for invoice in payer.invoices:
        verdict = payer.client.invoices.verify(invoice.number)
        assert (verdict.matches, verdict.recomputed_total) == (True, invoice.total) and verdict.seconds > 0
        assert sum(line.amount for line in invoice.lines) == invoice.total


def test_each_line_comes_down_to_its_seconds(payer):
    invoice = payer.invoices[0]
    lines = [(number, line) for number, line in enumerate(invoice.lines, 1) if line.kind == "usage"]
    for number, line in lines:
        rows = list(payer.client.usage.rows(invoice=invoice.number, line=number))
        assert cut(Fraction(sum(meters_of(row)[line.meter] for row in rows), UNITS[line.meter])) == line.quantity
        assert sum(Fraction(row["cost"]) for row in rows) == Fraction(line.quantity) * Fraction(line.unit_price)
    assert len(lines) >= 5


def test_duckdb_reads_each_format_and_reaches_the_invoices_total(cluster, payer, tmp_path):
    program = shutil.which("duckdb") or shutil.which(ROOT / "tests/duckdb/bin/duckdb")
    if not program:
        pytest.skip("Debian has no DuckDB; install it, or install micromamba and run `tests/run setup`")

    def ask(query, *options):
        (tmp_path / "export").write_text(cluster.cli("usage", "export", *options, token=payer.token).stdout)
        answer = run(program, "-init", "/dev/null", "-csv", "-noheader", "-c", query, cwd=tmp_path).stdout
        return {key: Fraction(value) for key, value in csv.reader(io.StringIO(answer))}

    def exactly(column):
        return f"read_csv('export', types={{'{column}': 'DECIMAL(38,18)'}})"

    billed = ask(f"SELECT InvoiceId, sum(BilledCost) FROM {exactly('BilledCost')} GROUP BY 1",
                 "--format", "focus", "--from", MONTHS[0], "--to", MONTHS[2])
    assert billed == {invoice.number: invoice.total for invoice in payer.invoices}
    for invoice in payer.invoices:
        listed = sum(Fraction(line.quantity) * Fraction(line.unit_price)
                     for line in invoice.lines if line.kind == "usage")
        query, options = "SELECT currency, sum(cost) FROM {} GROUP BY 1", ("--invoice", invoice.number)
        assert ask(query.format(exactly("cost")), *options) == {invoice.currency: listed}
        # It reads a JSON number as a double.
        found = ask(query.format("read_ndjson('export', sample_size=-1)"), *options, "--format", "jsonl")
        assert found[invoice.currency] == pytest.approx(listed, rel=1e-9)
