"""The code interpreter."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from bothy import errors
from cli_tools import started
from harness import ROOT, eventually
from mcp_tools import connected

MIB = 1 << 20
SPINS = {"python": ["while True: pass", "import time; time.sleep(300)", "import os; os.system('sleep 300'); input()",
                    "import asyncio; await asyncio.sleep(300)"],
         "javascript": ["for (;;);", "await new Promise(() => {})", "await 1; for (;;);",
                        "await new Promise(() => setTimeout(() => { for (;;); }))",
                        "require('child_process').execSync('sleep 300')"]}


@pytest.fixture(scope="module")
def box(client):
    with client.sandbox() as made:
        yield made


@pytest.fixture(scope="module")
def data(client):
    with client.sandbox(image="data", resources=bothy.Resources(memory_bytes=1024 * MIB)) as made:
        yield made


def size_of(png):
    assert png.startswith(b"\x89PNG")
    return struct.unpack(">II", png[16:24])


def is_busy(workspace):
    return any(context.busy for context in workspace.contexts.list())


@pytest.mark.parametrize("language, steps", [
    ("python", [("x = 6\nprint('é\\0')", None), ("def f(): return x * 7\nf()", "42"), ("f();", None), ("_ + 1", "43"),
                ("import asyncio\nawait asyncio.sleep(0, 'a')", "'a'"), ("\ufeffy = 1\r\ny\r\n", "1"), ("", None)]),
    ("javascript", [("const x = 6; console.log('é\\0')", None), ("function f() { return x * 7 }\nf()", "42"),
                    ("const x = 1; await f()", "7"), ("import { sep as s } from 'node:path'\ns", "'/'"),
                    ("import os from 'os'; import * as u from 'util'; [typeof os.cpus, typeof u.format].join()",
                     "'function,function'"), ("require('path').sep", "'/'"), ("(async () => 10n)()", "10n"),
                    ("({ a: NaN })", "{ a: NaN }"), ("(await import('node:path')).sep", "'/'"), ("null", "null"),
                    ("`\nimport a from 'b'\n`.length + 'import('.length", "26")])])
def test_variables_last_and_the_last_value_is_returned(ws, language, steps):
    results = [ws.run_code(code, language=language) for code, _ in steps]
    assert [(result.text, result.error) for result in results] == [(text, None) for _, text in steps]
    assert results[0].stdout == "é\0\n" and [result.run_count for result in results] == [*range(1, len(steps) + 1)]


def test_an_error_has_its_traceback_and_no_frame_of_ours(box):
    box.run_code("def divide(a):\n    return a / 0")
    error = box.run_code("kept = 1\ndivide(kept)").error
    assert (error.name, error.message) == ("ZeroDivisionError", "division by zero")
    assert "return a / 0" in error.traceback and "divide(kept)" in error.traceback and "bothy" not in error.traceback
    assert [box.run_code(code).error.name for code in ("def", "raise SystemExit(3)", "input()")] == [
        "SyntaxError", "SystemExit", "EOFError"]
    assert box.run_code("kept").text == "1"
    error = box.run_code("function f() { null.x }\nf()", language="javascript").error
    assert error.name == "TypeError" and "at f (<run-" in error.traceback and "bothy" not in error.traceback
    assert [(error.name, error.message[:4]) for code in ("throw 'text'", "1 +", "Promise.reject(new RangeError('r'))")
            if (error := box.run_code(code, language="javascript").error)] == [
        ("Error", "text"), ("SyntaxError", "Unex"), ("RangeError", "r")]


@pytest.mark.parametrize("language, spin", [(language, spin) for language in SPINS for spin in SPINS[language]])
def test_a_timeout_interrupts_and_the_variables_stay(box, language, spin):
    box.run_code("kept = 41", language=language)
    result = box.run_code(spin, language=language, timeout=0.5)
    assert result.timed_out and result.error
    assert box.run_code("kept + 1", language=language).text == "42"


def test_an_interrupt_or_a_client_that_leaves_ends_the_very_first_run_and_keeps_the_context(cluster, ws):
    with started(cluster, "code", "run", ws.name, "kept = 1\nprint('go')\nwhile True: pass") as cli:
        assert cli.stdout.readline() == b"go\n"
        cli.kill()
    assert ws.run_code("kept").text == "1" and not ws.contexts.interrupt()
    with ThreadPoolExecutor() as pool:
        spinning = pool.submit(ws.run_code, "kept += 1\nwhile True: pass")
        eventually(lambda: is_busy(ws), "it to run")
        with pytest.raises(errors.DeadlineExceeded, match="busy with other code"):
            ws.run_code("1", timeout=0.2)
        assert ws.contexts.interrupt()
        assert (spinning.result().error.name, spinning.result().timed_out) == ("KeyboardInterrupt", False)
    assert ws.run_code("kept").text == "2"


def test_code_that_ignores_interruptions_is_reported_and_can_be_replaced(box):
    name = box.contexts.create().name
    with pytest.raises(errors.DeadlineExceeded, match="goes on though it was interrupted"):
        box.run_code("import signal, time\nsignal.signal(2, signal.SIG_IGN)\ntime.sleep(300)", context=name, timeout=1)
    box.contexts.create(name, replace=True)
    assert box.run_code("'time' in dir()", context=name).text == "False"
    box.contexts.delete(name)


def test_output_comes_as_it_is_made_in_order_and_from_subprocesses(box):
    seen = []

    def note(kind, shown):
        seen.append(shown.text if kind == "value" else shown)
        box.files.write_text("seen", "")
    result = box.run_code("import os, sys, time\nprint('first', end='')\nwhile not os.path.exists('seen'): "
                          "time.sleep(.01)\ndisplay([1])\n!echo shell >&2", on_output=note)
    assert seen[0] == "first" and sorted(seen[1:]) == ["[1]", "shell\n"]
    assert (result.stderr, result.values[0].json, result.value) == ("shell\n", "[1]", None)
    assert box.run_code("print('€' * 1_000_000, end='')").stdout == "€" * 1_000_000
    assert box.run_code("console.log('€'.repeat(1e6))", language="javascript").stdout == "€" * 1_000_000 + "\n"
    assert box.run_code("print('x' * 300_000)", max_output_bytes=100_000).dropped_bytes >= 200_000
    assert "5,000,002 characters in all" in box.run_code("'x' * 5_000_000").text


def test_contexts_are_apart_and_have_a_directory_and_variables_for_one_run(ws):
    assert ws.contexts.list() == []
    ws.contexts.create("other", cwd="/tmp")
    ws.contexts.create("node", language="javascript")
    ws.run_code("x = 1")
    assert ws.run_code("import os; os.getcwd(), 'x' in dir(), os.environ['A']", context="other",
                       env={"A": "b"}).text == "('/tmp', False, 'b')"
    assert ws.run_code("'A' in os.environ", context="other").text == "False"
    assert [ws.run_code("process.env.A", context="node", env=env).text for env in ({"A": "b"}, {})] == ["'b'", None]
    assert [(each.name, each.language, each.run_count) for each in ws.contexts.list()] == [
        ("node", "javascript", 2), ("other", "python", 2), ("python", "python", 1)]
    for kind, call in [(errors.ContextNotFound, lambda: ws.run_code("1", context="absent")),
                       (errors.ContextNotFound, lambda: ws.contexts.delete("absent")),
                       (errors.InvalidArgument, lambda: ws.run_code("1", context="node", language="python")),
                       (errors.InvalidArgument, lambda: ws.contexts.create("a b")),
                       (errors.AlreadyExists, lambda: ws.contexts.create("other", cwd="/")),
                       (errors.FileNotFound, lambda: ws.contexts.create(cwd="/absent"))]:
        with pytest.raises(kind):
            call()


def test_contexts_come_in_pages(cluster, ws):
    for name in "bca":
        ws.contexts.create(name)
    first = cluster.api("CodeService/List", {"workspace": ws.id, "pageSize": 2})
    rest = cluster.api("CodeService/List", {"workspace": ws.id, "pageSize": 2, "pageToken": first["nextPageToken"]})
    assert [[each["name"] for each in page["contexts"]] for page in (first, rest)] == [["a", "b"], ["c"]]
    assert not rest.get("nextPageToken")


def test_a_context_outlasts_sleep_and_not_a_stop_and_leaves_nothing_on_the_disk(ws):
    ws.snapshots.create("before")
    ws.run_code("x = 1")
    ws.sleep()
    assert ws.run_code("x").text == "1" and list(ws.snapshots.diff("before")) == []
    ws.stop()
    assert ws.run_code("x").error.name == "NameError"


def test_an_interpreter_that_dies_says_so_and_is_replaced(new_workspace):
    small = new_workspace(resources=bothy.Resources(memory_bytes=96 * MIB))
    assert small.info().resources.memory_bytes == 96 * MIB
    error = small.run_code("import os; os._exit(3)").error
    assert error.name == "ContextEnded" and "status 3" in error.message
    assert small.run_code("1").run_count == 1
    small.run("pkill -9 -f '[b]othy_kernel'; sleep 1.2")
    assert "variables are lost" in small.run_code("1").stderr


def test_a_package_that_a_run_installs_can_be_imported_by_the_next(ws):
    ws.run_code("import os, site\nos.makedirs(site.USER_SITE)\nopen(site.USER_SITE + '/new.py', 'w').write('x = 1')")
    ws.files.write_text("node_modules/own/index.js", "exports.x = 2")
    assert ws.run_code("import new; new.x").text == "1"
    assert ws.run_code("import own from 'own'; own.x + require('own').x", language="javascript").text == "4"


def test_tables(data):
    value = data.run_code("import pandas as pd\nframe = pd.DataFrame({'n': range(5000), 'k': ['a', None] * 2500})\n"
                          "frame").value
    assert (value.table.columns, value.table.row_count, len(value.table.rows)) == (["n", "k"], 5000, 1000)
    assert value.table.rows[0].cells == ["0", "a"] and "<table" in value.html and "5000 rows" in value.text
    assert json.loads(value.json)["k"][:2] == ["a", None]
    table = data.run_code("frame.groupby('k').n.max()").value.table
    assert (table.columns, table.rows[0].cells) == (["k", "n"], ["a", "4998"])
    table = data.run_code("[{ a: 1 }, { b: 'x' }]", language="javascript").value.table
    assert (table.columns, [row.cells for row in table.rows]) == (["a", "b"], [["1", ""], ["", "x"]])


def test_pictures(data):
    result = data.run_code("%matplotlib inline\nimport matplotlib\nmatplotlib.use('Agg')\nimport matplotlib.pyplot "
                           "as plt\nplt.plot([1, 2]); plt.show()\nplt.figure(figsize=(2, 2)); plt.bar([1], [1]);")
    (wide, _), (narrow, _) = (size_of(value.png) for value in result.values)
    assert wide > 2 * narrow and (result.stderr, result.error) == ("", None)
    assert [value.last for value in data.run_code("figure, axes = plt.subplots()\nfigure").values] == [True]
    assert size_of(data.run_code("from PIL import Image\nImage.new('RGB', (3, 5))").value.png) == (3, 5)
    assert data.run_code("import numpy, openpyxl, requests, scipy").values == []


def test_a_token_for_code_alone_needs_no_other_method(client, box):
    narrow = client.with_token(client.tokens.mint(methods=["CodeService/Run"], workspace=box.id).secret)
    assert narrow.workspace(box.id).run_code("6 * 7").text == "42"
    with pytest.raises(errors.PermissionDenied):
        narrow.workspace(box.id).contexts.list()


def test_a_helper_that_the_workspace_has_replaced_cannot_pose_as_the_cluster(ws):
    for says, complaint in [('{"failure":"UNAUTHENTICATED","message":"m"}', "m"), ("nonsense", "bad answer"),
                            ("{}\n{}", "answered twice"), ("", "no answer")]:
        ws.files.write_text("/home/user/.local/bin/python3", f"#!/bin/sh\necho '{says}'\n", mode=0o755)
        with pytest.raises(errors.FailedPrecondition, match=complaint):
            ws.contexts.list()
    ws.run("rm ~/.local/bin/python3; sudo rm /usr/bin/python3", check=True)
    with pytest.raises(errors.CommandNotFound, match="needs python3"):
        ws.run_code("1")


def test_the_cli(cluster, data, tmp_path):
    def code(command, *words, **options):
        return cluster.cli("code", command, data.name, *words, **options)
    (tmp_path / "a.py").write_bytes("\ufeffimport matplotlib.pyplot as plt\r\nplt.plot([1])\r\nprint('é')\r\n".encode())
    assert code("run", "-f", tmp_path / "a.py", "--pictures", tmp_path / "out").stdout.startswith("é\n<Figure")
    assert size_of((tmp_path / "out/1.png").read_bytes())
    assert code("create", "mine", "-l", "javascript").stdout == "mine\n" and "mine " in code("ls").stdout
    assert code("run", "-c", "mine", input="6 * 7").stdout == "42\n"
    assert json.loads(code("run", "--json", "[1]").stdout)["value"]["json"] == "[1]"
    failed, late = code("run", "1 / 0", check=False), code("run", "--timeout", "0.2s", "while 1: pass", check=False)
    assert (failed.returncode, late.returncode) == (1, 124) and "ZeroDivisionError" in failed.stderr
    assert "timeout of 0.2s" in late.stderr
    code("interrupt", "mine")
    code("rm", "mine")
    assert "mine " not in code("ls").stdout


def test_through_mcp(cluster, data):
    with connected(cluster, "http") as agent:
        text, picture = agent.result("run_code", workspace=data.name, code="import matplotlib.pyplot as plt\n"
                                     "plt.plot([1]); print('a' * 50_000); 6 * 7")["content"]
        assert picture["mimeType"] == "image/png" and "--- value\n42\n" in text["text"]
        assert len(text["text"]) < 13_000 and "of 50001 bytes are left out" in text["text"]
        assert "ReferenceError" in agent("run_code", workspace=data.name, code="absent", language="javascript")


def test_the_manuals_example_runs(client, capsys):
    exec((ROOT / "docs/interpreter.md").read_text().split("```python\n")[1].split("```")[0], {"client": client})
    assert capsys.readouterr().out.split("\n")[:2] == ["['city', 'sales']", "b'\\x89PNG'"]
