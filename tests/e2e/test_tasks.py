"""Tasks: their tokens, traces, budgets and reports, and what an owner decides."""

import concurrent.futures
import json
import operator
from decimal import Decimal

import pytest
from bothy import EgressPolicy, ModelPrices, SecretRule, TaskBudget, errors
from cli_tools import assert_sentence
from edge_tools import bearer, fetch
from furniture import survey
from harness import eventually
from mcp_tools import connected


@pytest.fixture
def dev(tenant):
    ws = tenant.workspaces.create("dev")
    ws.run("mkdir src docs; echo one >src/a; echo guide >docs/guide", check=True)
    return ws


def begin(tenant, outcome="It is done", **options):
    """A task in dev, a client with its token, and the workspace through that."""
    made = tenant.tasks.create("dev", outcome, **options)
    agent = tenant.with_token(made.secret)
    return made.task, agent, agent.workspace("dev")


def member(tenant, name, role="developer", kind="person"):
    tenant.principals.create(name, role, kind=kind)
    return tenant.with_token(tenant.tokens.create(principal=name).secret)


def traced(tenant, task, is_whole):
    """The trace, once it is whole."""
    return eventually(lambda: is_whole(items := list(tenant.tasks.trace(task))) and items, "the trace")


def in_review(tenant, task):
    return eventually(lambda: (found := tenant.tasks.get(task)).state == "review" and found, "the report")


def test_a_report_says_what_changed_what_was_verified_and_what_was_skipped(tenant, dev):
    task, agent, ws = begin(tenant, scope="src", ignore="src/*.log",
                            verify="cat src/a; touch by-the-check; pgrep sleep")
    assert (task.state, task.owner, task.scope, task.round) == ("running", "admin", ["/workspace/src"], 1)
    assert dev.info().task == task.id and task.snapshot in [each.id for each in dev.snapshots.list()]
    ws.run("echo two >src/a; echo new >src/b; echo x >src/run.log; echo x >/tmp/scratch", check=True)
    ws.spawn("sleep 100")
    ws.services.create("web", "python3 -m http.server 8000", env={"KEY": "hush"})
    agent.tasks.add_note("The tests are missing", kind="skipped")
    done = agent.tasks.finish(summary="It says two")
    report = done.report
    assert (done.state, done.stop_reason, done.summary) == ("review", "FINISHED", "It says two")
    assert (report.added_count, report.modified_count, report.deleted_count, report.outside_count) == (1, 1, 0, 0)
    assert [(note.kind, note.text) for note in done.notes] == [("skipped", "The tests are missing")]
    assert "changed services" in report.skipped[0]
    changes = {each.change.path: each.change.patch for each in tenant.tasks.diff(task).changes}
    assert list(changes) == ["/workspace/src/a", "/workspace/src/b"] and b"-one\n+two\n" in changes["/workspace/src/a"]

    # It ran in a fork, where no process of the agent's answers for the files, and it left nothing behind.
    assert (report.verification.state, report.verification.output) == ("failed", b"two\n")
    assert dev.run("ls").stdout.split() == ["docs", "src"]
    eventually(lambda: [each.name for each in tenant.workspaces.list()] == ["dev"], "the fork to go")
    with pytest.raises(errors.TaskBlocked, match="verification exited with status 1"):
        tenant.tasks.accept(task)
    with pytest.raises(errors.TaskNotRunning, match="in review"):
        ws.run("true")
    assert [event.type for event in tenant.events.watch(from_start=True, until_now=True) if event.task] == [
        "task.starting", "task.running", "task.verifying", "task.review"]


def test_what_bothy_itself_writes_is_not_blamed_on_a_task(tenant, dev):
    tenant.secrets.set("key", "sk-1", rules=[SecretRule(host="api.test")])
    task, agent, ws = begin(tenant, egress=EgressPolicy(secrets=["key"]))
    assert ws.run("curl -sS https://api.test/ok; sudo true").stdout == "ok"
    assert ws.run_code("6 * 7").text == "42"
    dev.stop()
    dev.start()
    done = agent.tasks.finish()
    assert not done.blockers and not tenant.tasks.diff(task).changes
    assert done.report.verification.state == "skipped" and "nothing was verified" in done.report.skipped[0]


def test_a_change_outside_the_scope_blocks_until_a_person_waives_it(tenant, dev):
    robot, ann = member(tenant, "robot", kind="agent"), member(tenant, "ann", "reviewer")
    task, agent, ws = begin(robot, scope=["src", "!src/locked"])
    ws.run("echo two >src/a; touch src/locked $'docs/\\xff'; sudo chmod 600 /etc/passwd", check=True)
    assert agent.tasks.finish().report.outside_paths == ["/etc/passwd", "/workspace/docs/\udcff",
                                                         "/workspace/src/locked"]
    assert [each.outside_scope for each in robot.tasks.diff(task).changes] == [True, True, True, False]
    with pytest.raises(errors.TaskBlocked, match="/etc/passwd and 2 more changed outside its scope"):
        robot.tasks.accept(task)
    for caller in robot, agent:
        with pytest.raises(errors.PermissionDenied):
            caller.tasks.waive(task, "I say so")
    assert ann.tasks.waive(task, "Harmless").report.waiver.principal == "ann"
    with pytest.raises(errors.PermissionDenied, match="owner, robot"):
        ann.tasks.accept(task)

    robot.tasks.revise(task, message="Once more")
    assert agent.tasks.finish().blockers, "a waiver is for one report"
    ann.tasks.waive(task, "Still harmless")
    assert robot.tasks.accept(task).state == "accepted" and dev.run("sudo cat src/a", user="root").stdout == "two\n"


def test_a_rollback_gives_identical_files_and_ends_the_agents_processes(tenant, dev):
    before = survey(dev)
    task, agent, ws = begin(tenant, scope="src")
    ws.run("rm -r docs; chmod 700 src; ln -s /etc src/link; echo x | sudo tee -a /etc/profile", check=True)
    ws.spawn("while :; do date >src/clock; sleep 0.01; done")
    assert tenant.tasks.rollback(task).state == "rolled_back"
    assert survey(dev) == before
    with pytest.raises(errors.FailedPrecondition, match="it is closed"):
        tenant.tasks.accept(task)
    tenant.tasks.delete(task)
    with pytest.raises(errors.Unauthenticated):
        agent.tasks.get()


def test_its_token_is_for_just_that_task(tenant, dev):
    tenant.workspaces.create("other")
    stranger = tenant.tasks.create("other", "Something else").task
    task, agent, ws = begin(tenant, budget=TaskBudget(time=60))
    token = agent.tokens.identify()
    assert token.task == task.id and 3600 < (token.expire_time - task.create_time).total_seconds() < 3670
    for forbidden in (lambda: agent.tasks.accept(task), lambda: agent.tasks.rollback(task), lambda: agent.run("true"),
                      lambda: ws.snapshots.delete(task.snapshot), lambda: ws.fork(), lambda: ws.delete(),
                      lambda: ws.egress.allow("public"), lambda: agent.tasks.create("dev", "Another"),
                      lambda: agent.tasks.create_token(task)):
        with pytest.raises(errors.PermissionDenied):
            forbidden()
    with pytest.raises(errors.NotFound):
        agent.tasks.get(stranger)
    with pytest.raises((errors.NotFound, errors.PermissionDenied)):
        agent.workspace("other").run("true")
    with pytest.raises(errors.FailedPrecondition, match="use a fork"):
        tenant.tasks.create("dev", "A second at once")

    agent.with_token(agent.tokens.mint().secret).workspace("dev").run("echo by a minted token")
    traced(tenant, task, lambda items: "echo by a minted token" in [item.detail for item in items])
    dev.delete()
    eventually(lambda: tenant.tasks.get(task).stop_reason == "WORKSPACE_NOT_FOUND", "the task to fail")


def test_the_trace_has_commands_files_connections_and_retries(tenant, dev):
    task, agent, ws = begin(tenant, egress=EgressPolicy(allow=["api.test"]))
    for _ in range(2):
        ws.run("test -e flag")
    ws.files.write_bytes("flag", bytes(50_000))
    ws.run("test -e flag")
    with pytest.raises(errors.NotFound):
        ws.files.read_bytes("absent")
    dev.run("echo by the owner")
    assert ws.run("curl -s api.test/bytes/30000 | wc -c; curl -s other.test/ok").stdout == "30000\n"
    items = traced(tenant, task, lambda items: {"api.test", "other.test"} <= {item.host for item in items} and
                   sum(item.exited for item in items) == 5)
    assert [(item.exit_code, item.retry, item.changed_outcome) for item in items if item.detail == "test -e flag"] == [
        (1, 0, False), (1, 1, False), (0, 2, True)]
    files = {item.paths[0]: item for item in items if item.paths}
    assert files["flag"].request_bytes > 50_000 and files["absent"].result == "FILE_NOT_FOUND"
    hosts = {item.host: item for item in items if item.kind == "connection"}
    assert hosts["api.test"].response_bytes > 30_000 and hosts["other.test"].result == "NOT_ALLOWED"
    assert [item.detail for item in items if item.principal == "admin"] == ["echo by the owner"]
    assert [item.id for item in tenant.tasks.trace(task, page_size=2)] == [item.id for item in tenant.tasks.trace(task)]
    totals = operator.attrgetter("tool_calls", "retries", "fruitless_retries", "connections")
    eventually(lambda: totals(tenant.tasks.get(task).spend) == (6, 2, 1, 1), "the totals")

    agent.tasks.finish()
    assert dev.run("curl -s api.test/ok").denials[0].reason == "NOT_ALLOWED", "its hosts end with its run"


def test_a_budget_of_tool_calls_lets_no_more_through_and_its_owner_can_raise_it(tenant, dev):
    task, agent, ws = begin(tenant, budget=TaskBudget(tool_calls=3))
    ws.spawn("sleep 100")
    agent.tasks.add_note("This is not a tool call")
    ws.run("echo 2 >>count")
    ws.run("echo 3 >>count")
    with pytest.raises((errors.TaskNotRunning, errors.OverBudget)):
        ws.run("echo 4 >>count")
    assert in_review(tenant, task).stop_reason == "TOOL_CALL_BUDGET"
    assert dev.run("cat count; pgrep sleep").stdout == "2\n3\n"
    with pytest.raises(errors.OverBudget, match="a larger one"):
        tenant.tasks.revise(task)
    tenant.comments.create("More, please", task=task)
    with pytest.raises(errors.PermissionDenied):
        agent.tasks.revise(budget=TaskBudget(tool_calls=100))
    assert tenant.tasks.revise(task, budget=TaskBudget(tool_calls=10)).round == 2
    assert ws.run("echo on").stdout == "on\n"


@pytest.mark.parametrize("budget, reason", [(TaskBudget(time=1), "TIME_BUDGET"),
                                            (TaskBudget(amount=Decimal("0.0000001")), "MONEY_BUDGET")])
def test_a_budget_stops_a_task_that_makes_no_call(tenant, dev, budget, reason):
    dev.spawn("while :; do :; done")
    task, _, _ = begin(tenant, budget=budget)
    assert in_review(tenant, task).stop_reason == reason
    assert dev.info().state == "stopped"


def events(*data):
    return "".join(f"event: any\r\ndata: {json.dumps(each)}\r\n\r\n" for each in data)


# Each has 70 tokens of input, 20 of output and 30 that were cached.
OPENAI = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 30}}
ANTHROPIC = {"input_tokens": 60, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 30, "output_tokens": 20}
REPLIES = {
    "chat": json.dumps({"model": "chat", "choices": [{"text": '"usage": {"prompt_tokens": 9}' * 9999}],
                        "usage": OPENAI}),
    "chat-stream": events({"model": "chat-stream", "usage": None}, {"usage": OPENAI}) + "data: [DONE]\n\n",
    "responses-stream": events({"type": "response.completed", "response": {"model": "responses-stream", "usage": {
        "input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 30}}}}),
    "messages": json.dumps({"model": "messages", "usage": ANTHROPIC}),
    "messages-stream": events({"message": {"model": "messages-stream", "usage": {**ANTHROPIC, "output_tokens": 1}}},
                              {"type": "message_delta", "usage": {"output_tokens": 20}}),
}


def ask_model(ws, reply, host="api.test"):
    """The mock host sends each request back, as the type that it accepts."""
    kind = "application/json" if reply.startswith("{") else "text/event-stream"
    asked = ws.run(f"curl -sSk --compressed -H 'Accept: {kind}' --data-binary @- https://{host}/mirror", stdin=reply)
    assert asked.stdout == reply, asked.stderr


def test_the_gateway_measures_model_tokens_apart_from_those_that_are_reported(tenant, dev, outside):
    tenant.secrets.set("key", "sk-1", rules=[SecretRule(host="api.test")])
    task, agent, ws = begin(tenant, egress=EgressPolicy(secrets=["key"], allow=["other.test"]),
                            budget=TaskBudget(model_tokens=700), model_prices=ModelPrices(input=1000, output=5000))
    for reply in *REPLIES.values(), events({"model": "silent"}), '{"model": "a car"}':
        ask_model(ws, reply)
    assert {headers["Accept-Encoding"] for *_, headers in outside.requests} == {"identity"}
    ask_model(ws, REPLIES["chat"], "other.test")
    agent.tasks.report_tokens(input=7, output=3, model="elsewhere")
    items = traced(tenant, task, lambda items: sum(item.kind == "model" for item in items) == 6)
    assert {item.model: item.tokens and (item.tokens.input, item.tokens.output, item.tokens.cached)
            for item in items if item.kind == "model"} == {**dict.fromkeys(REPLIES, (70, 20, 30)), "silent": None}
    spend = eventually(lambda: (found := tenant.tasks.get(task).spend).unmeasured_replies and found, "the totals")
    assert (spend.measured_tokens.input, spend.measured_tokens.cached, spend.reported_tokens.input) == (350, 150, 7)
    assert [(cost.name, cost.amount) for cost in spend.costs[:2]] == [("model_output", Decimal("0.515")),
                                                                      ("model_input", Decimal("0.357"))]
    assert tenant.tasks.get(task).state == "running"
    ask_model(ws, REPLIES["messages"])
    assert in_review(tenant, task).stop_reason == "MODEL_TOKEN_BUDGET"


def test_tasks_are_compared_by_what_each_accepted_one_cost(tenant, dev):
    for model, tokens, decide in [("small", 1, "rollback"), ("small", 2, "accept"), ("large", 2, "accept")]:
        task, agent, _ = begin(tenant, labels={"model": model}, model_prices=ModelPrices(output=1_000_000))
        agent.tasks.report_tokens(output=tokens)
        agent.tasks.finish()
        getattr(tenant.tasks, decide)(task)
    groups = tenant.tasks.compare("label:model")
    assert [(group.key, group.task_count, round(group.amount_per_accepted), round(group.wasted_amount),
             group.spend.costs[0].name) for group in groups] == [("large", 1, 2, 0, "model_output"),
                                                                 ("small", 2, 3, 1, "model_output")]
    assert len(list(dev.snapshots.list())) == 2, "each task removes the snapshots of the one before"
    assert "small" in tenant.cli("task", "compare", "--by", "label:model").stdout


def test_a_review_link_opens_one_task_and_its_app_and_nothing_else(linked_cluster, tenant, dev):
    task, agent, ws = begin(tenant)
    ws.spawn("python3 -m http.server 8000")
    ws.wait_for_port(8000)
    ws.routes.create(8000)
    review = agent.reviews.create(reviewer="Rae")
    agent.tasks.finish()
    guest = tenant.with_token(review.url.partition("#token=")[2])
    assert guest.tasks.get().id == task.id
    app = guest.reviews.open_app()
    assert fetch(linked_cluster, f"{app.url}/src/a", *bearer(app.secret)).body == b"one\n"
    assert tenant.cli("task", "open", task.id, "--print").stdout.startswith(f"{app.url}/?bothy_share=")
    for forbidden in (lambda: guest.workspace("dev").files.read_bytes("src/a"), lambda: list(guest.workspaces.list()),
                      lambda: guest.tasks.accept(task), lambda: guest.tasks.revise(), lambda: guest.reviews.create(),
                      lambda: guest.tokens.mint(), lambda: list(guest.tasks.list()), lambda: list(guest.visits.list())):
        with pytest.raises(errors.PermissionDenied):
            forbidden()

    with pytest.raises(errors.PermissionDenied, match="for an open comment"):
        agent.tasks.revise()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.comments.wait, timeout=30)
        guest.comments.create("Why one?", path="src/a", line=1, author="The admin")
        (comment,) = waiting.result().comments
    assert (comment.author, comment.author_kind, comment.anchor.path) == ("Rae", "link", "/workspace/src/a")
    assert agent.comments.reply(comment, "It was so").author_kind == "agent"
    assert not agent.comments.wait(timeout=0.1).comments and agent.tasks.get().open_comments == 1
    assert agent.comments.resolve(comment).resolved and agent.tasks.get().open_comments == 0
    guest.comments.reply(comment, "Even so")
    assert [each.number for each in agent.comments.wait().comments] == [1, 2, 3]

    tenant.reviews.revoke(review.url)
    with pytest.raises(errors.Unauthenticated):
        guest.tasks.get()
    assert fetch(linked_cluster, f"{app.url}/src/a", *bearer(app.secret)).status == 401


def test_the_command_line_runs_a_task_and_prints_no_escape(linked_cluster, tenant, dev):
    nasty = "\x1b]0;owned\x07\x1b[2J"
    task = tenant.cli("task", "start", "dev", "--outcome", f"Say two {nasty}", "--scope", "src", "--verify",
                      "false").stdout.strip()
    token = tenant.cli("task", "token", task).stdout.strip()

    def agent(*argv):
        return linked_cluster.cli(*argv, token=token)

    agent("exec", "dev", "--", "sh", "-c", f"echo 'two {nasty}' | tee src/a 'docs/{nasty}' >/dev/null")
    said = [agent("task", "note", "--kind", "follow-up", nasty), agent("task", "report-tokens", "--input", "5"),
            linked_cluster.cli("task", "finish", "-m", nasty, token=token, check=False),
            tenant.cli("task", "comment", task, nasty, "--file", "src/a", "--line", "1"),
            agent("task", "comments", "--wait"), agent("task", "resolve", "1"), agent("task", "review"),
            tenant.cli("task", "links", task), tenant.cli("task", "ls"), tenant.cli("task", "get", task),
            tenant.cli("task", "trace", task), refused := tenant.cli("task", "accept", task, check=False)]
    assert not any("\x1b" in each.stdout + each.stderr for each in said)
    assert_sentence(refused, "bothy task waive")
    assert "+two" in tenant.cli("task", "diff", task).stdout
    tenant.cli("task", "waive", task, "Fine")
    tenant.cli("task", "accept", task)
    assert json.loads(tenant.cli("task", "get", task, "--json").stdout)["task"]["state"] == "TASK_STATE_ACCEPTED"
    tenant.cli("task", "rm", task)
    assert not list(tenant.tasks.list())


def test_an_owner_runs_a_task_through_mcp(linked_cluster, tenant, dev):
    with connected(linked_cluster, "http", tenant.tokens.create().secret) as owner:
        started = owner("start_task", workspace="dev", outcome="Tidy", scope=["src"], max_tool_calls=9,
                        labels={"a": "b"})
        task = started.split()[1]
        tenant.with_token(started.split()[-1]).workspace("dev").run("rm docs/guide")
        assert "/workspace/docs/guide changed outside its scope" in owner("stop_task", task=task)
        assert "deleted /workspace/docs/guide (outside the scope)" in owner("task_diff", task=task)
        eventually(lambda: "exit 0: rm docs/guide" in owner("task_trace", task=task), "the trace")
        assert "Comment 1" in owner("add_comment", task=task, text="Why?", path="docs/guide")
        assert "round 2: running" in owner("revise_task", task=task, message="Put it back")
        owner("report_tokens", task=task, input=4)
        owner("finish_task", task=task)
        assert "outside its scope" in owner("accept_task", task=task, fails=True)
        assert "rolled_back" in owner("roll_back_task", task=task) and task in owner("list_tasks")
        assert "b: 1 tasks, 0 accepted" in owner("compare_tasks", group_by="label:a")


def test_a_task_outlasts_a_restart_of_everything(own_cluster, own_client):
    own_client.workspaces.create("dev")
    task, agent, ws = begin(own_client, budget=TaskBudget(tool_calls=2), verify="test -e made")
    ws.run("touch made")
    own_client.comments.create("Still there?", task=task)
    traced(own_client, task, lambda items: any(item.exited for item in items))
    own_cluster.down()
    own_cluster.up()
    assert agent.comments.wait().comments[0].text == "Still there?"
    ws.run("true")
    done = in_review(own_client, task)
    assert (done.stop_reason, done.report.verification.state) == ("TOOL_CALL_BUDGET", "passed")
    assert [item.detail for item in own_client.tasks.trace(task) if item.exited] == ["touch made", "true"]
