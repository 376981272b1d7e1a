import contextlib
import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Cluster, unique
from outside import Outside


@functools.cache
def claim(file):
    try:
        os.mkdir(Path(os.environ["BOTHY_CLAIMS"], file.name))
    except FileExistsError:
        return False
    return True


def pytest_runtestloop(session):
    """Runs that are given one directory as BOTHY_CLAIMS share the work: each takes the next file that none has."""
    if "BOTHY_CLAIMS" not in os.environ or session.testsfailed or session.config.option.collectonly:
        return None
    mine = (item for item in session.items if claim(item.path))
    for item, following in itertools.pairwise(itertools.chain(mine, [None])):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if session.shouldfail or session.shouldstop:
            break
    return True


@contextlib.contextmanager
def temporary_cluster(nodes):
    # Not pytest's own directory: /tmp may be a small tmpfs.
    parent = Path(tempfile.mkdtemp(prefix="bothy-test-", dir="/var/tmp"))
    cluster = Cluster(parent / "cluster", nodes)
    try:
        yield cluster
    finally:
        cluster.connections.close()
        reports = ""
        if cluster.dir.exists():
            try:
                cluster.down()  # Leaks are reported as the programs exit, so read the logs after this.
                reports = cluster.sanitizer_reports()
            finally:
                cluster.down(purge=True)
        shutil.rmtree(parent)
        assert not reports, reports


@pytest.fixture(scope="session")
def cluster():
    """Two nodes, shared by every test that stops none of its programs."""
    with temporary_cluster(nodes=2) as shared:
        yield shared.up()


@pytest.fixture
def own_cluster():
    """One node, not yet up."""
    with temporary_cluster(nodes=1) as own:
        yield own


@pytest.fixture
def make_workspace(cluster):
    """make_workspace("--memory", "64M") returns the name of a workspace that is deleted after the test."""
    names = []

    def make(*options):
        names.append(unique("ws"))
        cluster.cli("create", names[-1], *options)
        return names[-1]

    yield make
    for name in names:
        cluster.cli("rm", name, check=False)


@pytest.fixture
def workspace(make_workspace):
    return make_workspace()


@pytest.fixture(scope="session")
def client(cluster):
    return cluster.client()


@pytest.fixture(scope="session")
def stubs(cluster):
    return cluster.stubs()


@pytest.fixture
def own_client(own_cluster):
    """Brings own_cluster up."""
    return own_cluster.up().client()


@pytest.fixture
def new_workspace(client):
    """Takes the options of client.workspaces.create, and returns a bothy.Workspace that is deleted after the test."""
    with contextlib.ExitStack() as made:
        def make(name=None, **options):
            workspace = client.workspaces.create(name or unique("ws"), **options)
            made.callback(workspace.delete, missing_ok=True)
            return workspace

        yield make


@pytest.fixture
def ws(new_workspace):
    return new_workspace()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Outside(tmp_path_factory.mktemp("outside")) as made:
        yield made


@pytest.fixture
def outside(world):
    """The mock hosts, with their DNS as at first and nothing seen yet."""
    world.reset()
    return world


@pytest.fixture(scope="module")
def linked_cluster(world):
    """Two nodes, whose gateways lead to the mock hosts."""
    with temporary_cluster(nodes=2) as linked:
        yield world.join(linked.up())


@pytest.fixture
def tenant(linked_cluster, outside):
    """A client for a new tenant of that cluster, which is deleted after the test. It also has `name` and `cli`."""
    name, token = linked_cluster.new_tenant()
    made = linked_cluster.client(token=token)
    made.name, made.cli = name, functools.partial(linked_cluster.cli, token=token)
    yield made
    made.tenants.delete(name)
