"""Three control machines and three nodes, with Sentinel and S3. tests/faults has the faults at random."""

import contextlib
import json
import re
import signal
import threading
import time
from datetime import datetime, timezone

import bothy
import pytest
from build_tools import tree
from disks import names, sh
from fleet import CONTROL, FORGED, METRICS_PORTS, SMALL, Fleet, serve
from harness import BOTHY, ROOT, ApiError, eventually, run, unique
from past import journal, placement, steady, us
from web_tools import need


@pytest.fixture(scope="module")
def whole_fleet():
    with Fleet() as fleet:
        yield fleet


@pytest.fixture
def fleet(whole_fleet):
    whole_fleet.await_health()
    yield whole_fleet
    for machine in whole_fleet.nodes.values():
        machine.reconnect()
        machine.start(*{"gateway", "nodelet"} - machine.programs.keys())


@pytest.fixture
def client(fleet):
    client = fleet.client()
    yield client
    for workspace in client.workspaces.list():
        client.workspace(workspace.name).delete()


def make(client, **scheduling):
    return client.workspaces.create(unique("w"), resources=bothy.Resources(**SMALL),
                                    scheduling=bothy.Scheduling(**scheduling))


def await_page(fleet, url):
    """Returns its text once every edge serves it."""
    for edge in fleet.controls:
        text = eventually(lambda: (page := edge.fetch(url))[0] == 200 and page[1], f"{url} at {edge.name}", 90)
    return text


@contextlib.contextmanager
def steady_requests(edges, ws, url):
    """Pages and commands through each of those edges, with no second try. All must succeed."""
    outcomes, stopping = [], threading.Event()

    def repeat(edge):
        while not stopping.wait(0.05):
            try:
                outcomes.append((edge.fetch(f"{url}/boot"),
                                 edge.api("ProcessService/Run", {"workspace": ws.id, "argv": ["true"]})["exitCode"]))
            except (ApiError, OSError) as error:
                outcomes.append(repr(error))

    expected = (200, await_page(edges[0].fleet, f"{url}/boot")), 0
    threads = [threading.Thread(target=repeat, args=[edge]) for edge in edges]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()
    assert set(outcomes) == {expected}


def test_a_lost_nodes_workspaces_restart_elsewhere_unless_they_wait(fleet, client):
    for name in "n2", "n3":
        client.nodes.cordon(name)
    client.volumes.create(volume := unique("v"))
    moving, waiting, impatient = make(client), make(client, on_node_loss="wait"), make(client, on_node_loss="wait")
    moving.volumes.attach("/data", volume=volume)
    for name in "n2", "n3":
        client.nodes.uncordon(name)
    url = serve(moving)
    sh(moving, "echo snapshot >file")
    moving.snapshots.create("first")
    sh(moving, "echo saved >file; echo saved >/data/file")
    moving.save()
    for workspace in moving, waiting:
        sh(workspace, "echo unsaved >late; sync")
    assert moving.info().storage.behind > 0
    fleet.nodes["n1"].power_off()
    eventually(lambda: waiting.info().state == "lost", "it to say so")
    assert await_page(fleet, f"{url}/files/file") == "saved\n"
    assert (moving.info().node != "n1", moving.info().generation, names(moving)) == (True, 2, ["first"])
    assert sh(moving, "cat /data/file") == "saved\n" and waiting.info().state == "lost"
    assert "is set to wait for its node" in fleet.cli("admin", "explain", "n1").stdout
    fleet.cli("update", impatient.name, "--on-node-loss", "restart")
    eventually(lambda: impatient.info().state == "running", "it to give up waiting", 60)
    # Whether the last write was stored by then is up to the minute's round.
    was_stored = moving.files.exists("late")
    fleet.nodes["n1"].start("gateway", "nodelet")
    eventually(lambda: waiting.info().state == "running", "it to return", 60)
    assert sh(waiting, "cat late") == "unsaved\n" and waiting.info().generation == 1
    if not was_stored:
        [recovered] = eventually(lambda: [name for name in names(moving) if name.startswith("recovered-n1-")],
                                 "what was not stored", 60)
        assert not moving.files.exists("late")
        moving.snapshots.restore(recovered)
    assert sh(moving, "cat late") == "unsaved\n"
    moving.snapshots.restore("first")
    assert sh(moving, "cat file") == "snapshot\n"


def test_no_request_fails_while_the_schedulers_billing_and_redis_fail_over(fleet, client):
    ws = make(client)
    with steady_requests(fleet.controls, ws, serve(ws)):
        for program in "scheduler", "billing", "redis":
            find = fleet.redis_master if program == "redis" else lambda: fleet.leader(program)
            old = eventually(find, "a leader", 60)
            old.stop(program)
            eventually(lambda: find() not in (None, old), f"another {program} to lead", 60)
            made = make(client)
            old.start(program)
            fleet.await_health()
            assert made.info().state == "running"
    eventually(lambda: list(client.usage.rows(workspace=made.name)), "usage to arrive", 60)


def test_every_program_restarts_in_turn_under_running_workspaces(fleet, client):
    ws = make(client)
    url, process = serve(ws), ws.spawn("exec sleep 1000")
    boot = await_page(fleet, f"{url}/boot")
    for machine in fleet.controls:
        with steady_requests([other for other in fleet.controls if other is not machine], ws, url):
            for program in CONTROL[2:]:
                machine.stop(program, how=signal.SIGTERM)
                machine.start(program)
                fleet.await_health()
    node = fleet.nodes[ws.info().node]
    node.stop(how=signal.SIGTERM)
    time.sleep(7)  # Longer than node_loss_delay: a nodelet that has said that it restarts is given more.
    node.start("gateway", "nodelet")
    assert await_page(fleet, f"{url}/boot") == boot and not process.info().exited and ws.info().generation == 1


def test_a_nodes_key_is_rotated_and_revoked_and_an_invitation_works_once(fleet, client):
    ws = make(client)
    url, node = serve(ws), fleet.nodes[ws.info().node]
    boot, key_file = await_page(fleet, f"{url}/boot"), node.dir / "state/node.key"
    old_key, old_public = key_file.read_text(), client.nodes.get(node.name).public_key
    fleet.cli("admin", "node", "rotate", node.name)
    new_key = key_file.read_text()
    assert new_key != old_key and client.nodes.get(node.name).public_key != old_public
    assert await_page(fleet, f"{url}/boot") == boot and ws.save().storage.error == ""

    def stays_out():
        node.stop("nodelet", how=signal.SIGTERM)
        node.start("nodelet")
        eventually(lambda: node.scrape("nodelet"), "it to start", 60)
        time.sleep(2)
        return node.metric("nodelet", "bothy_node_attached") == 0 and client.nodes.get(node.name).state != "ready"

    key_file.write_text(old_key)
    assert stays_out()
    key_file.write_text(new_key)
    fleet.cli("admin", "node", "revoke", node.name)
    assert stays_out() and client.nodes.get(node.name).state == "revoked"
    eventually(lambda: ws.info().node != node.name and ws.info().state == "running", "it to restart elsewhere", 60)
    assert await_page(fleet, f"{url}/boot") != boot

    fleet.join(node)
    node.stop("nodelet", how=signal.SIGTERM)
    node.start("nodelet")
    fleet.await_health()
    again = run(*node.enter, BOTHY, "join", fleet.invitation, "--config-dir", node.dir / "other", "--state-dir",
                node.dir / "other", "--no-start", check=False)
    assert "has been used" in again.stderr and not (node.dir / "other/node.key").exists()
    invited = client.with_token(client.nodes.invite("n9").secret)
    with pytest.raises(bothy.errors.PermissionDenied):
        list(invited.workspaces.list())
    client.nodes.delete("n9")


def test_a_node_bills_for_all_that_it_has_and_for_nothing_else(fleet):
    made = fleet.client().tenants.create(unique("t"), create_key=True)
    client = fleet.client(token=made.secret)
    client.volumes.create("data")
    mounts = [bothy.Mount(path="/data", volume="data"), bothy.Mount(path="/cache", cache="cache")]
    sandbox = client.run("echo >/data/file; echo >/cache/file", mounts=mounts, resources=bothy.Resources(**SMALL))
    node = fleet.nodes[client.volumes.get("data").node]
    wanted = {sandbox.sandbox_id, make(client).id, *(volume.id for volume in client.volumes.list())}
    time.sleep(2)
    node.stop("nodelet", how=signal.SIGTERM)  # Its volumes' last readings are taken as it ends.
    node.start("nodelet")

    def billed():
        return {row["workspace_id"] or row["resource_id"] for row in client.usage.rows(period="second")}

    eventually(lambda: billed() == wanted, "all four to be billed", 90)
    node.stop("nodelet", how=signal.SIGTERM)
    start = datetime.fromtimestamp(time.time() - 20, timezone.utc).isoformat()
    forged = [*steady(made.tenant.name, start, 10, id=f"{FORGED}{'a' * 14}"),
              journal.life(us(start), placement(FORGED), kind="LIFE_KIND_VOLUME", span_id="span")]
    journal.write(node.dir / "state/journal", forged)
    node.start("nodelet")
    for refusal in "was not placed on it", f"nothing of the tenant {FORGED}":
        eventually(lambda: any(refusal in machine.log("billing") for machine in fleet.controls), refusal, 60)
    assert billed() == wanted
    client.tenants.delete(made.tenant.name)


def test_one_request_id_is_in_the_answer_and_in_each_programs_log(fleet):
    with fleet.controls[1].connect() as connection:
        connection.request("POST", "/bothy.v1.SandboxService/Run", '{"argv": ["true"]}', {
            "Content-Type": "application/json", "Authorization": f"Bearer {fleet.token}"})
        request_id = connection.getresponse().headers["x-request-id"]

    def programs():
        return {program for machine in (*fleet.controls, *fleet.nodes.values()) for program in machine.programs
                if program in METRICS_PORTS for line in machine.log(program).splitlines()
                if json.loads(line).get("request_id") == request_id}

    eventually(lambda: programs() == {"edge", "scheduler", "nodelet"}, "three programs to log it")
    assert not any(fleet.token in machine.log("edge") for machine in fleet.controls)


def test_promtool_accepts_the_metrics_and_the_alerts_and_both_are_in_the_docs(fleet, client):
    promtool, rules = need("promtool", "it is in Debian's package prometheus"), ROOT / "deploy/prometheus/alerts.yaml"
    make(client).save()
    exported = set()
    for machine in (*fleet.controls, *fleet.nodes.values()):
        for program in METRICS_PORTS.keys() & machine.programs.keys():
            run(promtool, "check", "metrics", input=(text := machine.scrape(program)))
            assert f'bothy_build_info{{program="{program}"' in text.replace('"bothy-', '"')
            exported |= set(re.findall(r"(?m)^# TYPE (bothy_\w+)", text))
    assert fleet.leader("scheduler").metric("scheduler", 'bothy_workspaces{state="running"}') >= 1
    assert fleet.leader("scheduler").metric("scheduler", 'bothy_nodes{state="ready"}') == 3
    run(promtool, "check", "rules", rules)
    run(promtool, "test", "rules", ROOT / "tests/alerts.yaml")
    assert set(re.findall(r"bothy_\w+", rules.read_text())) <= exported
    assert set(re.findall(r"`(bothy_\w+)", (ROOT / "docs/monitoring.md").read_text())) == exported
    headings = re.findall(r"(?m)^#+ (.*)", (ROOT / "docs/operations.md").read_text())
    assert set(re.findall(r'operations.md#(.*)"', rules.read_text())) <= {
        heading.lower().replace(" ", "-") for heading in headings}


def test_a_build_outlasts_its_scheduler_and_a_release_its_node(fleet, client, tmp_path):
    tree(tmp_path, {"Dockerfile": "FROM default\nRUN echo layered >/page\n", "bothy.yaml": """
        image: app
        steps: {make: {run: echo begun; sleep 3; cp /page index.html, outputs: index.html}}
        release: {needs: make, run: httpd -f -p 8000, port: 8000, memory: 64M, disk: 256M}"""})
    client.builds.wait(client.images.build(tmp_path, "app"))
    client.environments.set("live", public=True, replicas=2)
    build = client.builds.create(tmp_path, environment="live")
    next(news for news in client.builds.watch(build) if news.log)
    (old := fleet.leader("scheduler")).stop("scheduler")
    release = client.releases.wait(client.builds.wait(build).release)
    old.start("scheduler")
    assert await_page(fleet, release.url) == "layered\n"
    replicas = [client.workspace(replica) for replica in release.replicas]
    assert len({replica.info().node for replica in replicas}) == 2
    fleet.nodes[replicas[0].info().node].power_off()
    eventually(lambda: (info := replicas[0].info()).generation == 2 and info.state == "running", "it to restart", 90)
    eventually(lambda: all(fleet.controls[0].fetch(release.url) == (200, "layered\n") for _ in range(8)), "both", 60)
    client.environments.delete("live")
