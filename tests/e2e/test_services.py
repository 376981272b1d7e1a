"""Services: restarts with back-off, readiness, rotated logs, and coming back with the workspace."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from bothy import Readiness, errors
from harness import eventually, unique
from host import MIB, processes_with

DIR = "/etc/bothy/services"
FOR_EVER = "exec sleep 600"


def log_of(ws, name, stream="stdout", **options):
    return b"".join(chunk.data for chunk in ws.services.logs(name, **options) if chunk.stream == stream)


def await_state(ws, name, state):
    return eventually(lambda: (service := ws.services.get(name)).state == state and service, f"{name} to be {state}")


def await_log(ws, name, expected):
    with contextlib.suppress(AssertionError):
        eventually(lambda: log_of(ws, name) == expected, "the log")
    assert log_of(ws, name) == expected, ws.services.get(name)


def failure_of(ws, name, command, **options):
    with pytest.raises(errors.ServiceFailed) as failure:
        ws.services.create(name, command, restart="never", **options)
    assert ws.services.get(name).state == "failed"
    return failure.value.message


def test_environment_is_the_image_then_the_workspace_then_the_service(new_workspace):
    ws = new_workspace(env={"A": "workspace", "B": "workspace"})
    ws.files.makedirs("sub")
    lang = ws.run("echo $LANG").stdout.strip()
    ws.services.create("env", "echo $LANG $A $B $(id -un) $PWD; cat", env={"B": "service"}, cwd="sub", restart="never")
    ws.services.create("root", ["id", "-un"], user="root", restart="never")
    for _ in range(2):
        assert all(await_state(ws, name, "finished") for name in ("env", "root"))
        ws.stop()
        ws.start()
    await_log(ws, "env", f"{lang} workspace service user /workspace/sub\n".encode() * 3)
    await_log(ws, "root", b"root\n" * 3)


def test_restarts_back_off_and_give_up_until_it_is_started_again(ws):
    ws.services.create("flaky", "date +%s.%N; exit 3", backoff=0.1, max_backoff=0.4, max_restarts=4)
    failed = await_state(ws, "flaky", "failed")
    assert (failed.restart_count, failed.last_exited.exit_code) == (4, 3) and "4 restarts" in failed.state_message
    times = [float(line) for line in log_of(ws, "flaky").split()]
    assert len(times) == 5
    assert all(later - earlier >= wait for earlier, later, wait in zip(times, times[1:], (0.09, 0.19, 0.39, 0.39)))
    ws.services.start("flaky")
    assert await_state(ws, "flaky", "failed").restart_count == 8

    ws.services.create("slow", "exit 1", backoff=600)
    waiting = await_state(ws, "slow", "restarting")
    assert 590 < (waiting.restart_time - waiting.start_time).total_seconds() < 660
    assert ws.services.stop("slow").state == "stopped"


def test_policy_decides_what_follows_an_exit_or_a_kill(ws):
    ws.services.create("always", "true", restart="always", backoff=0.01)
    ws.services.create("once", "true", restart="on_failure", backoff=0.01)
    ws.services.create("never", "false", restart="never", backoff=0.01)
    left_behind = unique("left")
    first = ws.services.create("killed", f"setsid sh -c 'sleep 600; : {left_behind}' & {FOR_EVER}",
                               restart="on_failure")
    earlier = eventually(lambda: processes_with(f"sleep 600; : {left_behind}"), "the child")
    ws.run(f"kill -9 {first.pid}")
    second = eventually(lambda: (now := ws.services.get("killed")).process_id != first.process_id and now, "a new run")
    assert second.last_exited.exit_code == 137 and not set(earlier) & set(processes_with(left_behind))
    eventually(lambda: ws.services.get("always").restart_count >= 3, "restarts after success")
    assert await_state(ws, "once", "finished").restart_count == await_state(ws, "never", "failed").restart_count == 0
    running = {run.service for run in ws.processes.list() if run.kind == "service"}
    assert running == {"always", "once", "never", "killed"}


SERVER = """
import http.server, os, socket, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204 if os.path.exists("healthy") and self.path == "/health?x=1" else 503)
        self.end_headers()
class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
Server((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""


def test_ready_only_once_every_condition_holds(ws):
    ws.files.write_text("server.py", SERVER)
    ws.services.create("v6", "sleep 0.2; exec python server.py ::1 8001", readiness=Readiness(port=8001))
    ws.run("exec 3<>/dev/tcp/::1/8001", check=True)

    ws.services.create("web",
                       "python server.py 127.0.0.1 8000 & until [ -e say ]; do sleep 0.05; done; echo up >&2; wait",
                       readiness=Readiness(port=8000, http_path="/health?x=1", output_pattern="^up$"), wait_ready=False)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(ws.services.start, "web")
        for answered, next_step in ((b" 503 ", "healthy"), (b" 204 ", "say")):
            eventually(lambda: answered in log_of(ws, "web", "stderr"), f"the answer {answered}")
            assert ws.services.get("web").state == "starting" and not waiter.done()
            ws.files.write_text(next_step, "")
        assert waiter.result().state == "ready"
    ws.services.create("brief", "printf done", readiness=Readiness(output_pattern="done"), restart="never")


def test_line_of_an_earlier_run_does_not_make_the_next_one_ready(ws):
    ws.services.create("s", f"mkdir ran && echo up; {FOR_EVER}", readiness=Readiness(output_pattern="up$"))
    ws.services.start("s", restart=True, wait_ready=False)
    eventually(lambda: log_of(ws, "s", "stderr"), "the second run")
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(ws.services.start, "s")
        time.sleep(0.3)
        assert ws.services.get("s").state == "starting" and not waiter.done()
        ws.services.delete("s")
        assert isinstance(waiter.exception(), (errors.Aborted, errors.ServiceNotFound))


def test_failure_to_become_ready_gives_the_cause_and_the_end_of_the_log(ws):
    said = failure_of(ws, "crash", r"seq 1000 >&2; printf 'no \377 database\n' >&2; exit 7",
                      readiness=Readiness(port=1))
    assert "code 7 before it was ready" in said and said.endswith("999 1000 no ? database")
    assert "no-such-program" in failure_of(ws, "missing", ["no-such-program"], wait_ready=False)
    assert "/nowhere" in failure_of(ws, "lost", ["true"], cwd="/nowhere")
    marker = unique("deaf")
    assert "port 8000 accepted no connection" in failure_of(
        ws, "deaf", f"trap 'exit 0' TERM; sleep 600 & wait; : {marker}", readiness=Readiness(port=8000, timeout=0.2))
    assert not processes_with(marker)
    assert "no line" in failure_of(ws, "mute", FOR_EVER, readiness=Readiness(output_pattern="up", timeout=0.2))
    ws.files.write_text("server.py", SERVER)
    ws.services.create("server", "python server.py 127.0.0.1 8002", readiness=Readiness(port=8002))
    assert "GET / was answered with status 503" in failure_of(
        ws, "sick", FOR_EVER, readiness=Readiness(port=8002, http_path="/", timeout=1))


def test_sleep_does_not_use_up_the_time_to_become_ready(ws):
    first = ws.services.create("slow", f"until [ -e go ]; do sleep 0.05; done; echo up; {FOR_EVER}", wait_ready=False,
                               readiness=Readiness(output_pattern="up", timeout=3))
    ws.sleep()
    time.sleep(3.2)
    ws.files.write_text("go", "")
    assert await_state(ws, "slow", "ready").process_id == first.process_id


def test_bad_definition_is_refused_and_leaves_nothing(ws):
    for name, options, cause in (("../x", {}, "name"), ("s", {"readiness": Readiness(output_pattern="(")}, "regular"),
                                 ("s", {"env": {"A=B": ""}}, "A=B"), ("s", {"log_bytes": 1}, "log_bytes")):
        with pytest.raises(errors.InvalidArgument, match=cause):
            ws.services.create(name, "true", **options)
    assert not list(ws.services.list())
    for call in (ws.services.get, ws.services.start, ws.services.stop, ws.services.delete, lambda s: log_of(ws, s)):
        with pytest.raises(errors.ServiceNotFound, match="absent"):
            call("absent")


def test_create_is_repeatable_and_replaces_only_when_asked(ws):
    env = {name: "x" for name in "ABCDEFGH"}
    polite = "trap 'echo bye; exit' TERM; echo one; sleep 600 & wait"
    options = {"env": env, "readiness": Readiness(output_pattern="one|two")}
    with ThreadPoolExecutor(8) as pool:
        runs = set(pool.map(lambda _: ws.services.create("s", polite, **options).process_id, range(8)))
    assert len(runs) == 1
    with pytest.raises(errors.AlreadyExists, match="replace"):
        ws.services.create("s", f"echo two; {FOR_EVER}", **options)
    assert ws.services.create("s", f"echo two; {FOR_EVER}", replace=True, **options).process_id not in runs
    assert log_of(ws, "s") == b"one\nbye\ntwo\n"

    with ws.services.logs("s", follow=True) as follower:
        assert next(follower).data == b"one\nbye\ntwo\n"
        ws.services.delete("s")
        assert not list(follower)
    assert ws.files.listdir(DIR) == []
    ws.services.create("s", FOR_EVER)
    assert log_of(ws, "s") == b""


def test_stop_kills_what_ignores_sigterm_and_works_at_the_limit_of_processes(new_workspace):
    ws = new_workspace(resources=bothy.Resources(processes=8))
    marker = unique("stubborn")
    ws.services.create("s", f"trap '' TERM; echo up; sleep 600; : {marker}", grace_period=0.2,
                       readiness=Readiness(output_pattern="up"))
    ws.services.create("done", "true", restart="never")
    await_state(ws, "done", "finished")
    filler = ws.spawn(["perl", "-e",
                       '$| = 1; for (1 .. 8) { fork // last or sleep 600, exit } print "full\\n"; sleep 600'])
    with filler.output(follow=True) as output:  # To wait for the line would take a process.
        assert next(output.lines()) == "full"
    with pytest.raises(errors.TooManyProcesses):
        ws.run(["true"])
    ws.services.delete("done")
    stopped = ws.services.stop("s")
    assert (stopped.state, stopped.last_exited.exit_code) == ("stopped", 137) and not processes_with(marker)
    filler.cancel()
    filler.wait()
    assert ws.files.listdir(DIR) == ["s.service"]


def test_list_is_paged_by_name_and_bounded(ws):
    names = [f"s{number:02}" for number in range(64)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: ws.services.create(name, ["true"], restart="never", env={"A": "x" * 40000}), names))
    with pytest.raises(errors.ResourceExhausted, match="64 services"):
        ws.services.create("more", ["true"])
    for page_size in (3, 1000):
        assert [service.name for service in ws.services.list(page_size=page_size)] == names


def test_log_drops_its_oldest_and_says_how_much(ws):
    whole = b"".join(b"%d\n" % number for number in range(1, 300001))
    ws.services.create("loud", "echo early >&2; seq 300000", restart="never", log_bytes=MIB // 4)
    service = await_state(ws, "loud", "finished")
    first = next(chunk for chunk in ws.services.logs("loud") if chunk.stream == "stdout")
    kept = log_of(ws, "loud")
    assert first.dropped_bytes == first.offset_bytes == service.stdout_dropped_bytes == len(whole) - len(kept)
    assert whole.endswith(kept) and abs(len(kept) - MIB // 4) <= 32 << 10
    assert log_of(ws, "loud", "stderr") == b"early\n"
    assert log_of(ws, "loud", stdout_offset_bytes=len(whole) - 7) == b"300000\n"
    with pytest.raises(errors.OutOfRange):
        log_of(ws, "loud", stdout_offset_bytes=len(whole) + 1)


def test_services_come_back_with_the_workspace_and_their_logs_go_on(ws):
    polite = "trap 'echo bye; exit' TERM; echo hello; sleep 600 & wait"
    runs = [ws.services.create(name, polite, readiness=Readiness(output_pattern="hello")) for name in ("kept", "off")]
    ws.services.stop("off")
    with ws.services.logs("kept", follow=True) as follower:
        assert next(follower).data == b"hello\n"
        ws.stop()
        assert b"".join(chunk.data for chunk in follower) == b"bye\n"

    assert [(service.state, service.process_id) for service in ws.services.list()] == [
        ("stopped", run.process_id) for run in runs]
    assert ws.services.get("kept").last_exited.interruption.reason == "WORKSPACE_STOPPED"
    assert log_of(ws, "kept", follow=True) == b"hello\nbye\n" and ws.info().state == "stopped"

    ws.start()
    await_state(ws, "kept", "ready")
    assert log_of(ws, "kept", stdout_offset_bytes=10) == b"hello\n" and ws.services.get("off").state == "stopped"
    ws.services.start("off")
    ws.stop()
    ws.start()
    await_state(ws, "off", "ready")


def test_followed_log_neither_keeps_the_workspace_awake_nor_wakes_it(new_workspace):
    ws = new_workspace(idle=bothy.IdlePolicy(sleep_after=1))
    ws.services.create("tick",
                       ["perl", "-e", '$| = 1; for (;;) { print ++$n, "\\n"; select undef, undef, undef, 0.1 }'])
    with ws.services.logs("tick", follow=True) as follower:
        lines = follower.lines()
        assert int(next(lines)) == 1
        eventually(lambda: ws.info().state == "asleep", "sleep")
        before = len(log_of(ws, "tick").split())
        assert ws.services.get("tick").state == "ready" and ws.info().state == "asleep"
        ws.run(["sleep", "0.5"])
        assert [int(next(lines)) for _ in range(before + 2)] == list(range(2, before + 4))


def test_fork_has_the_services_and_restore_brings_back_those_of_its_snapshot(ws):
    ws.services.create("old", f"hostname; {FOR_EVER}")
    ws.snapshots.create("before")
    ws.services.delete("old")
    ws.services.create("new", f"hostname; {FOR_EVER}")
    await_log(ws, "new", f"{ws.name}\n".encode())
    fork = ws.fork()
    try:
        eventually(lambda: fork.info().state == "running", "the fork")
        await_log(fork, "new", f"{fork.name}\n".encode())
    finally:
        fork.delete()
    ws.snapshots.restore("before")
    await_state(ws, "old", "ready")
    assert [service.name for service in ws.services.list()] == ["old"]
    ws.services.create("new", FOR_EVER)
    assert log_of(ws, "new") == b""


def test_damaged_definition_is_reported_and_harms_no_other(ws):
    for name in ("cut", "good", "later"):
        ws.services.create(name, FOR_EVER, env={"SECRET": "x"})
    with pytest.raises(errors.FileAccessDenied):
        ws.files.read_bytes(f"{DIR}/good.service")
    ws.run(f"cd {DIR}; truncate -s -3 cut.service; sed -i '1s/ 1 / 2 /' later.service; "
           "mkfifo pipe.service; touch notes",
           user="root", check=True)
    ws.stop()
    ws.start()
    await_state(ws, "good", "ready")
    failed = {service.name: service.state_message for service in ws.services.list() if service.state == "failed"}
    assert failed.keys() == {"cut", "later", "pipe"} and all(f"{DIR}/{name}" in said for name, said in failed.items())
    assert "format 2" in failed["later"]
    with pytest.raises(errors.DataLoss, match="cut short"):
        ws.services.start("cut")
    with pytest.raises(errors.AlreadyExists):
        ws.services.create("later", FOR_EVER)
    assert ws.services.create("cut", FOR_EVER, replace=True).state == "ready"
    ws.services.delete("pipe")
    assert ws.files.listdir(DIR) == ["cut.service", "good.service", "later.service", "notes"]


def test_full_disk_keeps_no_service_from_starting_or_stopping(new_workspace):
    ws = new_workspace(resources=bothy.Resources(disk_bytes=16 * MIB))
    assert ws.info().resources.disk_bytes == 16 * MIB
    for name in ("kept", "spare"):
        ws.services.create(name, f"echo hello; {FOR_EVER}", env={"PADDING": "x" * 100000},
                           readiness=Readiness(output_pattern="hello"))
    ws.stop()
    fill = "for size in 1M 64K 4K; do dd if=/dev/urandom of=full$size bs=$size count=64 conv=fsync; sync .; done"
    assert "quota" in ws.run(fill, timeout=60).stderr
    ws.stop()
    ws.start()
    await_log(ws, "kept", b"hello\n" * 3)
    ws.run(fill.replace("full", "fuller"), timeout=60)
    with pytest.raises(errors.DiskFull):
        ws.services.create("kept", "true", env={"PADDING": "y" * 100000}, replace=True)
    assert ws.services.start("kept", restart=True).spec.shell.startswith("echo hello")
    with pytest.raises(errors.DiskFull, match="has stopped, but"):
        ws.services.stop("kept")
    assert ws.services.get("kept").state == "stopped"
    ws.services.delete("spare")
    assert [service.name for service in ws.services.list()] == ["kept"]
