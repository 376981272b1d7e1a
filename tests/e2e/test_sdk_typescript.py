"""The TypeScript SDK as its users get it: the package, installed outside the checkout. node/ has its own tests."""

import json
import re
import shutil

import pytest
from harness import BUILD, ROOT, run
from methods import METHODS

SDK = ROOT / "tools/sdk/typescript"
PAGE = (ROOT / "docs/sdk-typescript.md").read_text()
SNIPPETS = "".join(re.findall(r"```ts\n(.*?)```", PAGE, re.DOTALL))
NODE = shutil.which("node")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    built = BUILD.with_name("build") / "typescript"
    run(SDK / "make-package", built, timeout=300)
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(built / "node_modules", folder / "node_modules")
    shutil.copytree(ROOT / "tests/e2e/node", folder, dirs_exist_ok=True)
    return folder


def node(project, env, *argv, **options):
    return run(NODE, *argv, cwd=project, env=env, **{"timeout": 150, **options})


@pytest.mark.parametrize("name", ["calls", "breaks"])
def test_its_own_tests_pass(cluster, project, name):
    result = node(project, cluster.env, "--test-reporter=tap", f"{name}.test.mjs", check=False)
    assert result.returncode == 0 and re.search(r"# pass [1-9]\d*\n# fail 0\n",
                                                result.stdout), result.stdout + result.stderr


def compile_as_a_user(project, source):
    (project / "user.mts").write_text(source)
    return node(project, None, SDK / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "--target", "es2022",
                "--typeRoots", SDK / "node_modules/@types", "--types", "node", "user.mts", check=False).stdout


def test_the_manuals_snippets_compile_and_run_and_mistakes_do_not_compile(cluster, project):
    mistakes = ["(await client.run('x')).stdout * 2;", "client.workspaces.create({ idle: { sleepAfter: 1 } });",
                "client.api.principal.create({ role: 'king' });", "dev.snapshots.list({ workspace: 'other' });"]
    report = compile_as_a_user(project, SNIPPETS + "if (false) {\n" + "\n".join(mistakes) + "\n}")
    assert [int(line) - SNIPPETS.count("\n") for line in re.findall(r"(?m)^\S.*?\((\d+),", report)] == [2, 3, 4,
                                                                                                        5], report
    output = node(project, cluster.env, "user.mjs").stdout
    for part in "42\n", "a\nb\n", "hello\n", "ONE\nTWO\n", "todo.txt 16", "volume.created", "not_found":
        assert part in output


def test_it_has_every_method_and_the_manual_lists_its_own_calls(cluster, project):
    found = json.loads(node(project, cluster.env, "--input-type=module", "-e", """
        import { Client, VERSION } from "bothy";
        const client = new Client(), workspace = client.workspace("w"), command = await client.exec("true");
        const calls = (it) => Object.getOwnPropertyNames(it.constructor === Object ? it : it.constructor.prototype);
        const objects = { Client: client, "client.workspaces": client.workspaces, "client.blobs": client.blobs,
                          Workspace: workspace, "workspace.files": workspace.files, Command: command,
                          Process: workspace.process("p"), ...client.api };
        console.log(JSON.stringify({ VERSION, ...Object.fromEntries(Object.entries(objects).map(
            ([name, it]) => [name, calls(it).filter((call) => call !== "constructor")])) }));""").stdout)
    assert found.pop("VERSION") == json.loads((SDK / "package.json").read_text())["version"]
    for name, calls in re.findall(r"(?m)^\| `([\w.]+)` \| (.*) \|$", PAGE):
        assert set(found.pop(name)) == set(re.findall(r"`(\w+)`", calls)), name
    assert {f"{service}service/{call}".lower() for service, calls in found.items() for call in calls} == {
        method.name.lower() for method in METHODS}


def test_the_profile_is_used_and_its_token_goes_to_no_other_cluster(cluster, project):
    def identify(**more):
        script = "import { Client } from 'bothy'; " \
            "console.log(await new Client().api.token.identify().then(() => 'OK', (error) => error.message))"
        return node(project, {"XDG_CONFIG_HOME": cluster.env["XDG_CONFIG_HOME"], **more}, "--input-type=module", "-e",
                    script).stdout
    assert identify() == "OK\n"
    assert "there is no token" in identify(BOTHY_URL=f"https://127.0.0.1:{cluster.port}")
