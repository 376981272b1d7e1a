"""Images that come from registries, archives and workspaces."""

import gzip
import hashlib
import json
import os
import tarfile
import time
from pathlib import Path

import bothy
import pytest
from build_tools import link, tar_of
from edge_tools import MIB, configure
from harness import BOTHY, eventually, run, unique
from outside import HOST, PRIVATE_HOST
from registries import ARCHITECTURE, DIRECTORY, PASSWORD, USER, Image, Registry

TOOLS = ("sh", "cat", "ls", "find", "id")


@pytest.fixture(scope="module")
def registry(world):
    return Registry(world, 5000)


@pytest.fixture(scope="module")
def guarded(world):
    return {"basic": Registry(world, 5001, "basic"), "token": Registry(world, 5002, "token")}


def pulled(client, reference, **options):
    return client.images.get(client.builds.wait(client.images.pull(reference, **options)).image)


def imported(client, path, name="app"):
    return client.builds.wait(client.images.import_archive(path.read_bytes(), name=name)).image


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("options", [[], ["--dest-compress-format", "zstd"], ["--format", "v2s2"]],
                         ids=["gzip", "zstd", "docker"])
def test_a_pulled_image_has_its_layers_whiteouts_and_config(tenant, registry, tmp_path, options):
    image = Image(tmp_path, *TOOLS)
    image.add(tar_of(("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:70:71::/srv:/bin/sh\n"), ("data/gone", b""),
                     ("data/kept", b"old"), ("data/opaque/old", b""), ("data/tree/leaf", b"")))
    image.add(tar_of(("data/.wh.gone", b""), ("data/.wh.tree", b""), ("data/opaque/.wh..wh..opq", b""),
                     ("data/opaque/new", b""), ("data/kept", b"new"),
                     ("data/twin", link("data/kept", tarfile.LNKTYPE))))
    image.configure("--config.user", "app", "--config.workingdir", "/srv/app", "--config.env", "GREETING=hello there",
                    "--config.env", "PATH=/bin", "--config.label", "team=a", "--config.cmd", "serve")
    reference = registry.push(image, f"{unique('team')}/app:1.0", *options)
    manifest = registry.manifest(reference)
    assert ("zstd" in manifest.decode()) == ("zstd" in options)

    found = pulled(tenant, reference)
    assert (found.name, found.origin, found.origin_digest) == (reference, reference, digest_of(manifest))
    assert found.layer_digests == [layer["digest"] for layer in json.loads(manifest)["layers"]]
    assert (found.config.labels, found.config.cmd) == ({"team": "a"}, ["serve"])
    result = tenant.run("echo $GREETING $PWD $(id -u):$(id -g) $(cat /data/twin); find /data -type f", image=reference)
    first, *files = result.check().stdout.splitlines()
    assert (first, sorted(files)) == ("hello there /srv/app 70:71 new",
                                      ["/data/kept", "/data/opaque/new", "/data/twin"])


def test_an_image_with_no_shell_and_no_users_runs(tenant, registry, tmp_path):
    reference = registry.push(Image(tmp_path), "bare")
    name, digest = tenant.cli("image", "pull", reference, "--tag", "bare").stdout.split()
    assert (name, digest) == ("bare", tenant.images.get("bare").digest)
    assert tenant.cli("run", "--image", "bare", "/bin/busybox", "id", "-u").stdout == "0\n"
    ws = tenant.workspaces.create("bare", image=digest)
    ws.files.write_text("/note", "kept")
    ws.stop()
    assert ws.run(["busybox", "cat", "/note"], check=True).stdout == "kept"
    assert "sh" in tenant.cli("run", "--image", "bare", "--shell", "true", check=False).stderr


def test_an_index_gives_this_machines_image_or_the_one_that_is_asked_for(tenant, registry, tmp_path):
    entries = []
    for architecture in "s390x", ARCHITECTURE:
        image = Image(tmp_path).configure("--architecture", architecture, "--config.label", f"for={architecture}")
        manifest = registry.manifest(registry.push(image, f"multi:{architecture}"))
        entries.append({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest_of(manifest),
                        "size": len(manifest), "platform": {"os": "linux", "architecture": architecture}})
    reference = registry.put("multi", "all", {"schemaVersion": 2, "manifests": entries,
                                              "mediaType": "application/vnd.oci.image.index.v1+json"})
    own = pulled(tenant, reference)
    assert (own.config.labels["for"], own.origin_digest) == (ARCHITECTURE, digest_of(registry.manifest(reference)))
    assert pulled(tenant, reference, platform="linux/s390x", name="other").config.labels["for"] == "s390x"
    assert pulled(tenant, f"{registry.host}/multi:ignored@{own.origin_digest}", name="pinned").digest == own.digest
    with pytest.raises(bothy.Error, match="linux/riscv64"):
        pulled(tenant, reference, platform="linux/riscv64")
    with pytest.raises(bothy.Error, match="s390x"):
        pulled(tenant, f"{registry.host}/multi:s390x")


@pytest.fixture
def named_cluster(own_cluster, outside, tmp_path):
    """Its worker finds api.test, since a login is for a name."""
    outside.join(own_cluster.up()).down()
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost\n{HOST} api.test\n")
    (tmp_path / "hosts").chmod(0o644)
    run("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', tmp_path / "hosts", BOTHY, "up",
        "--dir", own_cluster.dir, env=own_cluster.env, timeout=300)
    return own_cluster


@pytest.mark.parametrize("login", ["basic", "token"])
def test_a_private_image_takes_a_login_and_stays_its_tenants(named_cluster, guarded, tmp_path, login):
    tenant, host = named_cluster.client(), f"api.test:{guarded[login].port}"
    reference = guarded[login].push(Image(tmp_path, *TOOLS), "private/app").replace(HOST, "api.test")
    with pytest.raises(bothy.errors.PermissionDenied, match="wants a login"):
        pulled(tenant, reference)
    for password in "wrong", PASSWORD:
        named_cluster.cli("secret", "set", "login", "--host", host, "--basic-user", USER, input=password)
        assert named_cluster.cli("image", "pull", reference, check=False).returncode == (password == "wrong")
    image = tenant.images.get(reference)
    tenant.run("true", image=reference, check=True)

    other = named_cluster.client(token=named_cluster.new_tenant()[1])
    for name in reference, image.digest:
        with pytest.raises(bothy.errors.ImageNotFound):
            other.run("true", image=name)
    with pytest.raises(bothy.errors.BlobNotFound):
        list(other.blobs.read(image.layer_digests[0]))
    with pytest.raises(bothy.errors.PermissionDenied):
        pulled(other, reference)
    assert not [each.name for each in other.images.list() if each.project]


def test_an_open_image_takes_an_anonymous_token(tenant, guarded, tmp_path):
    assert pulled(tenant, guarded["token"].push(Image(tmp_path), "open/app")).layer_digests


def test_a_redirect_gets_no_token_and_cannot_lead_to_a_closed_address(tenant, outside, tmp_path):
    reference = Registry(outside, 5003, "token", blobs_at=HOST).push(Image(tmp_path), "open/app")
    outside.requests.clear()
    assert pulled(tenant, reference).layer_digests
    assert [fields["Authorization"] for _, _, fields in outside.requests] == [None, None]
    reference = Registry(outside, 5004, blobs_at=PRIVATE_HOST).push(Image(tmp_path), "app")
    with pytest.raises(bothy.errors.PermissionDenied, match=f"{PRIVATE_HOST} cannot be reached"):
        pulled(tenant, reference)


def test_a_layer_is_fetched_once_however_many_wait(linked_cluster, tenant, registry, tmp_path):
    image = Image(tmp_path, *TOOLS).add(tar_of(("big", os.urandom(20 * MIB))))
    references = [registry.push(image.configure("--config.label", f"n={n}"), f"shared:{n}") for n in range(4)]
    for build in [tenant.images.pull(reference) for reference in references]:
        tenant.builds.wait(build)
    layers = tenant.images.get(references[0]).layer_digests
    eventually(lambda: registry.fetches(layers[1]), "the registry's log")
    assert [registry.fetches(layer) for layer in layers] == [1, 1]

    def unpacked():
        return len(list(linked_cluster.dir.glob(f"**/images/**/*{layers[1][7:]}*/big")))
    commands = [tenant.exec("ls /big", image=reference) for reference in references]
    assert [command.wait().exit_code for command in commands] == [0] * 4
    assert 1 <= unpacked() <= linked_cluster.nodes


@pytest.mark.parametrize("part", ["layer", "config", "manifest"])
def test_a_damaged_download_is_detected_and_names_no_image(tenant, registry, tmp_path, part):
    reference = registry.push(Image(tmp_path), unique("damaged"))
    manifest = registry.manifest(reference)
    parts = json.loads(manifest)
    digest = {"layer": parts["layers"][0]["digest"], "config": parts["config"]["digest"],
              "manifest": digest_of(manifest)}
    stored = registry.blob_file(digest[part])
    sound = stored.read_bytes()
    stored.write_bytes(sound.replace(b'"size":', b'"size": ', 1) if part == "manifest"
                       else sound[:-9] + b"?" + sound[-8:])
    wanted = f"{reference}@{digest['manifest']}"
    with pytest.raises(bothy.errors.DataLoss, match=f"{digest[part][:19]} is damaged"):
        pulled(tenant, wanted, name="app")
    assert not [image.name for image in tenant.images.list() if image.project]
    stored.write_bytes(sound)
    assert pulled(tenant, wanted, name="app").origin_digest == digest["manifest"]


def test_a_pull_keeps_to_closed_addresses_and_to_the_tenants_bound(tenant, registry, tmp_path):
    reference = registry.push(Image(tmp_path), "bounded")
    # The same registry answers at the first, and the cluster's own API at the second.
    for host in f"{PRIVATE_HOST}:{registry.port}", tenant.url.removeprefix("https://"):
        with pytest.raises(bothy.errors.PermissionDenied, match="cannot be reached"):
            pulled(tenant, f"{host}/bounded")
    tenant.egress.set_bound(bothy.EgressBound(allow=["pypi"]))
    with pytest.raises(bothy.errors.PermissionDenied, match=f"{HOST} cannot be reached"):
        pulled(tenant, reference)
    tenant.egress.set_bound(None)
    assert pulled(tenant, reference).name == reference
    with pytest.raises(bothy.errors.ImageNotFound, match="check the name and the tag"):
        pulled(tenant, f"{reference}:none")
    with pytest.raises(bothy.errors.InvalidArgument):
        tenant.images.pull("UPPER/Case::")


@pytest.mark.parametrize("kind, name", [("oci", "app:2"), ("docker", "example.com/team/app:2")])
def test_an_archive_is_imported_under_its_own_name(tenant, tmp_path, kind, name):
    image = Image(tmp_path, *TOOLS).add(tar_of(("a", b"one"), ("b", b""))).add(tar_of((".wh.b", b"")))
    archive = image.configure("--config.env", "MODE=test").archive(kind, name)
    assert tenant.cli("image", "import", "--input", archive).stdout.split()[0] == name
    assert tenant.run("cat /a; echo $MODE; ls /b", image=name).stdout == "onetest\n"
    archive.write_bytes(archive.read_bytes()[:100_000])
    with pytest.raises(bothy.errors.BadArchive):
        imported(tenant, archive, name="short")


def escapes(target):
    return {"dots": [("../" * 12 + str(target), b"out")],
            "link": [("door", link(str(target.parent))), (f"door/{target.name}", b"out")],
            "hard link": [("twin", link("../" * 12 + "etc/hostname", tarfile.LNKTYPE))]}


@pytest.mark.parametrize("way", escapes(Path("/a/b")))
def test_a_layer_or_a_source_that_points_outside_is_refused(tenant, tmp_path, way):
    tmp_path.chmod(0o777)
    evil = tar_of(*escapes(tmp_path / "escaped")[way])
    with pytest.raises(bothy.errors.BadArchive):
        imported(tenant, Image(tmp_path, *TOOLS).add(evil).archive("oci", "evil"))
    assert not [image.name for image in tenant.images.list() if image.project]
    source = bothy.Source(blob_digest=tenant.blobs.create(evil).digest)
    with pytest.raises(bothy.errors.BadArchive):
        tenant.builds.wait(tenant.builds.create(source, pipeline="steps: {a: {run: 'true', inputs: .}}"))
    with pytest.raises(bothy.errors.BadArchive):
        tenant.builds.wait(tenant.images.import_archive(evil))
    assert not (tmp_path / "escaped").exists()


def test_a_link_in_a_lower_layer_leads_nowhere_outside(tenant, tmp_path):
    tmp_path.chmod(0o777)
    image = Image(tmp_path, *TOOLS).add(tar_of(("door", link(str(tmp_path))))).add(tar_of(("door/escaped", b"in")))
    assert tenant.run("cat /door/escaped", image=imported(tenant, image.archive("oci", "doors"))).stdout == "in"
    assert not (tmp_path / "escaped").exists()


def test_a_workspace_becomes_an_image(tenant):
    ws = tenant.workspaces.create("dev")
    ws.run("echo first >note; sudo rm /etc/debian_version", check=True)
    ws.snapshots.create("first")
    ws.run("echo second >note", check=True)
    tenant.cli("image", "capture", "dev", "then", "--snapshot", "first")
    tenant.builds.wait(tenant.images.capture("dev", "now"))
    ws.delete()
    for image, note in ("then", "first"), ("now", "second"):
        assert tenant.run("cat note; id -un; test -e /etc/debian_version || echo gone", image=image).stdout.split() == [
            note, "user", "gone"]
    tenant.cli("image", "tag", "now", "copy:1", "--to-project", "other")
    tenant.cli("image", "rm", "now", "then")
    assert tenant.run("cat note", image="copy:1", project="other").stdout == "second\n"
    listed = [line.split()[:2] for line in tenant.cli("image", "ls").stdout.splitlines()]
    assert ["default", "(all)"] in listed and [name for name, owner in listed if owner != "(all)"] == ["NAME", "copy:1"]
    assert "/workspace" in tenant.cli("image", "get", "copy:1", "--project", "other").stdout


def test_size_limits_hold_and_what_nothing_needs_is_collected(own_cluster, tmp_path):
    own_cluster.up()
    configure(own_cluster, "nodelet-n1", layer_size="16M", evict_after="2s")
    configure(own_cluster, "worker", build_space="64M")
    configure(own_cluster, "scheduler", collect_after="1s")
    own_cluster.cli("up", "--dir", own_cluster.dir, "--restart", timeout=300)
    client = own_cluster.client()
    with pytest.raises(bothy.errors.TooBig):
        imported(client, Image(tmp_path).add(tar_of(("zeros", b"0" * 32 * MIB))).archive("oci", "bomb"))
    with pytest.raises(bothy.Error, match="64 MiB"):
        client.builds.wait(client.builds.create(bothy.Source(blob_digest=client.blobs.create(
            gzip.compress(tar_of(("zeros", b"0" * 80 * MIB)), 1)).digest)))
    assert not list(own_cluster.dir.glob("**/zeros"))

    layers = {}
    for name in "named", "used", "unused":
        image = Image(tmp_path, *TOOLS).add(tar_of(("data", DIRECTORY), ("data/noise", os.urandom(2 * MIB))))
        layers[name] = client.images.get(imported(client, image.archive("oci", name), name)).layer_digests[1]
    ws = client.workspaces.create("user", image="used")
    client.images.delete("used")
    client.images.delete("unused")

    def is_stored(digest):
        time.sleep(0.5)
        client.cluster.collect()
        try:
            return any(client.blobs.read(digest))
        except bothy.errors.BlobNotFound:
            return False
    eventually(lambda: not is_stored(layers["unused"]), "the layer to go")
    assert is_stored(layers["named"]) and is_stored(layers["used"])

    def on_node():
        return {name for name, digest in layers.items()
                if any(own_cluster.dir.glob(f"data/*/images/*/*{digest[7:]}*/"))}
    eventually(lambda: on_node() == {"used"}, "the node to drop the others", 90)
    own_cluster.cli("up", "--dir", own_cluster.dir, "--restart", timeout=300)
    ws.run("ls /data/noise", check=True)
    client.run("ls /data/noise", image="named", check=True)
