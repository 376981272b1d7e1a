"""Budgets, on a plan under which a core costs 1.00 for each second that it runs."""

import functools
import re
from datetime import datetime, timezone

import bothy
import pytest
from harness import eventually
from past import plan
from resting import await_state, is_frozen, serve

TEAM = {"team": "agents"}


def new_payer(cluster):
    name, token = cluster.new_tenant()
    made = cluster.client(token=token)
    made.plans.create(plan("dear", "{cpu_reserved: {price: 1, per: second}}", more="private: true"))
    made.accounts.assign_plan(name, "dear", start=f"{datetime.now(timezone.utc):%Y-%m}")
    made.name, made.token, made.cli = name, token, functools.partial(cluster.cli, token=token)
    return made


@pytest.fixture
def payer(cluster):
    made = new_payer(cluster)
    yield made
    made.tenants.delete(made.name)


def refused(call, *arguments, **options):
    with pytest.raises(bothy.errors.OverBudget, match='the budget "cap" of .* is spent'):
        call(*arguments, **options)


def budget_events(payer):
    return re.findall(r" (budget\.\w+) ", payer.cli("events").stdout)


def test_a_hard_cap_holds_what_it_covers_loses_nothing_and_is_all_that_is_billed(cluster, payer):
    workspace = payer.workspaces.create("w")
    workspace.files.write_text("kept", "on disk")
    url = serve(workspace)
    pid = workspace.run(["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"]).stdout.strip()
    amount = int(workspace.cost().amount) + 4
    payer.cli("budget", "set", "cap", amount, "--hard", "--alert", "90")
    assert await_state(workspace, "asleep").state_reason == "OVER_BUDGET"
    eventually(lambda: is_frozen(workspace), "the kernel to have frozen it")
    for call in (workspace.start, lambda: workspace.run(["true"]), lambda: workspace.files.read_text("kept"),
                 lambda: payer.workspaces.create("other"), lambda: payer.run(["true"]), lambda: workspace.fork("copy")):
        refused(call)
    assert cluster.curl("-o", "/dev/null", "-w", "%{http_code}", url).stdout == "402"
    assert is_frozen(workspace)
    [budget] = payer.budgets.list()
    assert budget.holding and budget.spent >= amount and [alert.percent for alert in budget.alerts] == [90, 100]
    assert budget_events(payer) == ["budget.alert", "budget.exhausted"]

    def previewed():
        closed = payer.invoices.close_month(f"{datetime.now(timezone.utc):%Y-%m}", dry_run=True)
        return next(invoice for invoice in closed.invoices if invoice.tenant == payer.name)

    # Each of its two lines is rounded.
    assert abs(previewed().total - amount) * 100 <= 1 and workspace.cost().amount >= amount
    assert "USD this month" in payer.cli("get", "w").stdout

    assert not payer.budgets.set("cap", 9000, hard=True).holding
    await_state(workspace, "running")
    assert workspace.run(["sh", "-c", f"kill -0 {pid} && cat kept"]).stdout == "on disk"


@pytest.mark.parametrize("scope", [{"project": "p"}, {"workspace": "in"}, {"labels": TEAM}], ids=str)
def test_a_cap_on_a_part_leaves_the_rest_running(payer, scope):
    inside, outside = payer.workspaces.create("in", project="p", labels=TEAM), payer.workspaces.create("out")
    payer.budgets.set("cap", "0.50", hard=True, period="total", **scope)
    await_state(inside, "asleep")
    assert outside.run(["echo", "fine"]).stdout == "fine\n" and payer.run(["true"]).exit_code == 0
    if "labels" in scope:
        refused(inside.update, labels={"team": "another"})
    inside.delete()
    refused(payer.workspaces.create, "in", project="p", labels=TEAM)
    payer.cli("budget", "rm", "cap")
    payer.workspaces.create("in", project="p", labels=TEAM)


def test_a_command_under_way_waits_out_a_hold_and_a_held_workspace_can_be_stopped(payer):
    workspace, other = payer.workspaces.create("w"), payer.workspaces.create("other")
    with workspace.exec(["sh", "-c", "echo ready; read line; echo $line"], stdin=bothy.PIPE) as command:
        lines = command.lines("stdout")
        assert next(lines) == "ready"
        payer.budgets.set("cap", "0.01", hard=True)
        eventually(lambda: is_frozen(workspace) and is_frozen(other), "the hold")
        assert other.stop().state == "stopped"
        payer.budgets.delete("cap")
        command.write("on\n")
        assert list(lines) == ["on"]
    assert other.info().state == "stopped"


def test_a_cap_ends_a_sandbox_and_an_alert_alone_does_not(payer):
    payer.budgets.set("watch", "0.50", period="day")
    assert payer.run(["sh", "-c", "sleep 3; echo done"]).stdout == "done\n"
    eventually(lambda: len(budget_events(payer)) == 3, "alerts at 50, 80 and 100")
    payer.budgets.set("cap", "1.50", hard=True, period="total")
    refused(payer.run, ["sleep", "60"])


def test_neither_an_agent_nor_the_tenant_can_lift_a_cap_that_is_not_its_own(cluster, payer):
    cluster.client(tenant=payer.name).budgets.set("cap", 5, hard=True)
    cluster.api("PrincipalService/Create", {"name": "agent", "role": "ROLE_DEVELOPER"}, payer.token)
    agent = cluster.client(token=cluster.api("TokenService/Create", {"principal": "agent"}, payer.token)["secret"])
    assert [budget.amount for budget in agent.budgets.list()] == [5]
    for call in (lambda: payer.budgets.set("cap", 50), lambda: payer.budgets.delete("cap"),
                 lambda: agent.budgets.set("b", 1)):
        with pytest.raises(bothy.errors.PermissionDenied):
            call()


def test_a_hold_outlasts_the_death_of_each_program(own_cluster):
    payer = new_payer(own_cluster.up())
    workspace = payer.workspaces.create("w")
    payer.budgets.set("cap", "0.50", hard=True)
    eventually(lambda: is_frozen(workspace), "the hold")
    for program in "billing", "scheduler", "nodelet", "redis":
        own_cluster.restart(program)
        await_state(workspace, "asleep")
        refused(workspace.run, ["true"])
        assert is_frozen(workspace)
    own_cluster.down()
    own_cluster.up()
    await_state(workspace, "stopped")
    refused(workspace.run, ["true"])
    payer.budgets.delete("cap")
    assert workspace.run(["true"]).exit_code == 0
