"""Sandboxes: inputs in, one command, declared outputs out, and nothing left."""

import base64
import hashlib
import json
import os
import signal
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from harness import BOTHY, SLOWNESS, ApiError, eventually, unique
from host import cgroups_named, processes_with

MIB = 1 << 20


def b64(data):
    return base64.b64encode(data).decode()


def digest(data):
    return hashlib.sha256(data).hexdigest()


def sh(cluster, script, **fields):
    answer = cluster.api("SandboxService/Run", {"argv": ["sh", "-c", script], **fields})
    return {**answer, **{name: base64.b64decode(answer[name]) for name in ("stdout", "stderr")}}


def outputs_of(answer):
    return {file["path"]: base64.b64decode(file["content"]) for file in answer["outputs"]}


def stream(cluster, *messages):
    """Sends SandboxService/Exec all of its messages, and returns its events and its error, if it has one."""
    body = b"".join(struct.pack(">BI", 0, len(text)) + text for text in (json.dumps(m).encode() for m in messages))
    rest = cluster.curl("--http2", "-H", f"Authorization: Bearer {cluster.token}", "-H",
                        "Content-Type: application/connect+json", "--data-binary", "@-",
                        f"{cluster.url}/bothy.v1.SandboxService/Exec", input=body, text=False).stdout
    events = []
    while rest:
        end = 5 + struct.unpack(">I", rest[1:5])[0]
        events.append(json.loads(rest[5:end]))
        rest = rest[end:]
    return events[:-1], events[-1].get("error")


@pytest.fixture(autouse=True)
def every_grant_is_given_back(cluster):
    yield
    # Sooner than an unused grant would expire by itself.
    eventually(lambda: not any(node["sandboxCount"] for node in cluster.api(
        "NodeService/List", token=cluster.admin_token)["nodes"]), "the sandboxes to be reported gone", seconds=5)


def test_command_gets_its_input_and_settings(cluster):
    answer = sh(cluster, 'cat; echo " $A $(id -un) $PWD"; echo oops >&2; exit 3', stdin=b64(b"\xff\0"), env={"A": "b"})
    assert (answer["exitCode"], answer["stdout"], answer["stderr"]) == (3, b"\xff\0 b user /workspace\n", b"oops\n")
    assert not answer.get("interruption")
    assert sh(cluster, "id -u; pwd", user="root", cwd="/tmp")["stdout"] == b"0\n/tmp\n"


def test_nothing_is_left_of_a_sandbox(cluster):
    marker = unique("left")
    unusual = {"processes": 999}  # So that none is ready, and its cgroup bears its id.
    answer = sh(cluster, f"touch here; sh -c 'sleep 300; : {marker}' >/dev/null 2>&1 &", resources=unusual)
    eventually(lambda: not processes_with(marker) and not cgroups_named(answer["sandboxId"]), "the sandbox to go")
    assert sh(cluster, "ls -A")["stdout"] == b""


def test_inputs_cannot_be_changed_even_by_root(cluster):
    inputs = [{"path": "job.txt", "content": b64(b"one\n")}, {"path": "/opt/data", "type": "FILE_TYPE_DIRECTORY"},
              {"path": "/opt/data/deep/b", "content": b64(b"two\n"), "mode": 0o600}]
    attempts = ["echo x > job.txt", "rm job.txt", "mv job.txt other", "chmod 777 job.txt", "touch /opt/data/new",
                "echo x > /opt/data/deep/b", "rm -r /opt/data"]
    script = "".join(f"sudo sh -c '{attempt}' && echo 'could {attempt}'; " for attempt in attempts)
    answer = sh(cluster, script + "sudo touch beside && cat job.txt /opt/data/deep/b", inputs=inputs)
    assert answer["stdout"] == b"one\ntwo\n"


def test_only_declared_outputs_return_under_their_declared_paths(cluster):
    answer = sh(cluster, "mkdir -p out/sub; echo a > out/sub/a; echo b > b; echo no > secret; "
                "sudo sh -c 'umask 077; echo c > /c'; exit 1",
                cwd="/tmp", outputs=["out/", "./b", "absent", "/c", "b/x"])
    assert outputs_of(answer) == {"out/": b"", "out/sub": b"", "out/sub/a": b"a\n", "./b": b"b\n", "/c": b"c\n"}
    assert (answer["exitCode"], answer["missingOutputs"]) == (1, ["absent", "b/x"])


def test_outputs_are_read_after_every_process_has_ended(cluster):
    # A process that still ran would have a `stat` to return.
    answer = sh(cluster, "setsid sleep 300 >/dev/null 2>&1 & ln -s /proc/$!/stat survivor; test -e survivor",
                outputs=["survivor"])
    assert (answer["exitCode"], answer["missingOutputs"]) == (0, ["survivor"])


def test_run_bounds_what_it_collects(cluster):
    answer = sh(cluster, f"head -c {MIB + 5} /dev/zero; head -c {MIB} /dev/zero >&2; yes | head -c {7 * MIB} > big",
                outputs=["big"])
    assert (len(answer["stdout"]), answer["stdoutDroppedBytes"]) == (MIB, "5")
    assert (len(answer["stderr"]), answer["stderrDroppedBytes"]) == (MIB, "0")
    assert [file["more"] for file in answer["outputs"]] == [False]
    assert outputs_of(answer)["big"] == b"y\n" * (7 * MIB // 2)
    with pytest.raises(ApiError) as refusal:
        sh(cluster, f"head -c {8 * MIB + 1} /dev/zero > big", outputs=["big"])
    assert refusal.value.reason == "TOO_BIG" and "SandboxService/Exec" in refusal.value.message


def test_large_messages_fit_a_small_sandbox(cluster):
    data = os.urandom(7 * MIB)
    for fields in ({"stdin": b64(data)}, {"inputs": [{"path": "in", "content": b64(data)}]}):
        answer = sh(cluster, "cat - in 2>/dev/null | sha256sum", resources={"memoryBytes": 16 * MIB}, **fields)
        assert answer["stdout"].split()[0].decode() == digest(data)


def test_exec_streams_files_past_those_bounds(cluster, tmp_path):
    data = os.urandom(20 * MIB)
    (tmp_path / "in").write_bytes(data)
    cluster.cli("run", "-i", "--input", f"{tmp_path}/in:in", "--output", f"out:{tmp_path}/out", "--",
                "sh", "-c", "cat in - > out", input=data[:9 * MIB], text=False)
    assert digest((tmp_path / "out").read_bytes()) == digest(data + data[:9 * MIB])


def test_exec_takes_inputs_in_parts_and_sends_events_in_order(cluster):
    events, error = stream(
        cluster, {"argv": ["sh", "-c", "cat a - | tee b"], "outputs": ["b", "c"], "moreInputs": True},
        {"inputs": [{"path": "a", "content": b64(b"1"), "more": True}], "moreInputs": True},
        {"inputs": [{"content": b64(b"2")}], "stdin": b64(b"3")}, {"stdin": b64(b"4")})
    kinds = [next(name for name in event if name != "sandboxId") for event in events]
    assert error is None and events[0]["sandboxId"]
    assert list(dict.fromkeys(kinds)) == ["started", "stdout", "exited", "output", "missingOutput"]
    assert base64.b64decode(events[-2]["output"]["content"]) == b"1234"


@pytest.mark.parametrize("messages, cause", [
    ([{"moreInputs": True}], "the last message had `more_inputs`"),
    ([{"moreInputs": True, "stdin": b64(b"x")}, {}], "`stdin` came with `more_inputs`"),
    ([{}, {"inputs": [{"path": "late"}]}], "after the command had started"),
])
def test_exec_refuses_messages_out_of_order(cluster, messages, cause):
    events, error = stream(cluster, {"argv": ["cat"], **messages[0]}, *messages[1:])
    assert cause in error["message"] and not any("exited" in event for event in events)


@pytest.mark.parametrize("fields, reason, cause", [
    ({"argv": []}, "INVALID_ARGUMENT", "`argv`"),
    ({"env": {"A=B": ""}}, "INVALID_ARGUMENT", "A=B"),
    ({"env": {f"A{number}": "" for number in range(1024)}}, "TOO_BIG", "inherits"),
    ({"timeout": "86401s"}, "INVALID_ARGUMENT", "24 hours"),
    ({"outputs": [""]}, "INVALID_ARGUMENT", "output"),
    ({"inputs": [{"path": "../x"}]}, "INVALID_ARGUMENT", "../x"),
    ({"argv": ["no-such-program"]}, "COMMAND_NOT_FOUND", "no-such-program"),
    ({"user": "nobody-here", "inputs": [{"path": "a"}]}, "USER_NOT_FOUND", "nobody-here"),
    ({"cwd": "nowhere"}, "FILE_NOT_FOUND", "/workspace/nowhere"),
])
def test_bad_request_is_refused_with_its_cause(cluster, fields, reason, cause):
    with pytest.raises(ApiError) as refusal:
        cluster.api("SandboxService/Run", {"argv": ["true"], **fields})
    assert refusal.value.reason == reason and cause in refusal.value.message


def test_timeout_keeps_what_was_made_so_far(cluster):
    answer = sh(cluster, "echo begun | tee log; sleep 300", timeout=f"{SLOWNESS}s", outputs=["log"])
    assert (answer["exitCode"], answer["interruption"]["reason"]) == (124, "DEADLINE_EXCEEDED")
    assert (answer["stdout"], outputs_of(answer)) == (b"begun\n", {"log": b"begun\n"})


def test_cancelling_deletes_the_sandbox(cluster):
    marker = unique("cancelled")
    # It writes more than is read, so the cancellation has to pass every full queue on the way.
    with subprocess.Popen([BOTHY, "run", "--", "yes", marker], env=cluster.env, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as client:
        assert client.stdout.readline().decode() == marker + "\n"
        client.kill()
    eventually(lambda: not processes_with(marker), "the command to end")


def test_sandboxes_at_the_same_time_each_get_their_own_answer(cluster):
    def copy(number):
        return outputs_of(sh(cluster, "cp a b", inputs=[{"path": "a", "content": b64(b"%d" % number)}], outputs=["b"]))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(copy, range(24))) == [{"b": b"%d" % number} for number in range(24)]


def test_shell_and_terminal_work_collected_as_in_a_workspace(client, ws):
    line = '[[ -t 0 ]] && stty size; seq 1 100000; echo "$LANG $A" >&2'
    expected = "30 100\r\n" + "".join(f"{number}\r\n" for number in range(1, 100001)) + "C.UTF-8 b\r\n"
    for place in (client, ws):
        result = place.run(line, env={"A": "b"}, terminal=bothy.Terminal(columns=100, rows=30), unary=True)
        is_whole = result.stdout == expected
        assert is_whole and (result.exit_code, result.stderr) == (0, ""), result.stdout[-100:]


def test_running_command_takes_a_new_size_the_end_of_its_input_and_a_signal(client):
    with client.exec("trap 'stty size' WINCH; echo up; while :; do sleep 0.05; done",
                     terminal=bothy.Terminal(), stdin=bothy.PIPE) as command:
        lines = command.lines()
        assert next(lines).strip() == "up" and not command.process_id
        command.resize(120, 50)
        assert next(lines).strip() == "50 120"
    with client.exec("cat; echo; exec sleep 600", stdin=bothy.PIPE) as command:
        command.write("last")
        command.close_stdin()
        assert next(command.lines()).strip() == "last"
        command.signal(signal.SIGUSR1)
        assert command.wait().exit_code == 128 + signal.SIGUSR1


def test_hard_links_stay_linked_on_the_way_in_and_out(cluster):
    inputs = [{"path": "in", "type": "FILE_TYPE_DIRECTORY"}, {"path": "in/a", "content": b64(b"x")},
              {"path": "in/b", "type": "FILE_TYPE_HARD_LINK", "linkTarget": "in/a"}]
    answer = sh(cluster, "[ in/a -ef in/b ] && mkdir -p deep/out && cp -a in/. deep/out", cwd="/tmp", inputs=inputs,
                outputs=["deep/out"])
    assert answer["exitCode"] == 0
    content, link = answer["outputs"][1:]
    assert (link["type"], link["linkTarget"]) == ("FILE_TYPE_HARD_LINK", content["path"])
    assert {content["path"], link["path"]} == {"deep/out/a", "deep/out/b"}
