"""Debian's docker-registry among the mock hosts, and images that umoci and skopeo make for it."""

import base64
import http.server
import json
import platform
import shutil
import ssl
import tarfile
import time
import urllib.parse
import urllib.request

import jwt
from build_tools import link, tar_of
from harness import run, unique
from outside import HOST, Server
from web_tools import need

USER, PASSWORD = "robot", "sesame: open"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
DIRECTORY = {"type": tarfile.DIRTYPE, "mode": 0o755}


class Tokens(http.server.BaseHTTPRequestHandler):
    """Anyone may pull what is under open/. The rest wants the password."""

    def log_message(self, *words):
        pass

    def do_GET(self):
        outside, query = self.server.outside, urllib.parse.parse_qs(self.path.partition("?")[2])
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        access = [{"type": kind, "name": name, "actions": actions.split(",")}
                  for kind, name, actions in (scope.split(":") for scope in query.get("scope", ()))
                  if known or (name.startswith("open/") and actions == "pull")]
        claims = {"iss": "mock", "sub": USER, "aud": "registry", "exp": int(time.time()) + 300, "access": access}
        chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(outside.chain.decode())).decode()]
        body = json.dumps({"token": jwt.encode(claims, outside.key, "ES256", {"x5c": chain})}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


class Registry:
    def __init__(self, outside, port, login=None, blobs_at=None):
        """`login` is None, "basic" or "token". With `blobs_at`, it redirects downloads to that host's web server."""
        self.outside, self.port, self.host = outside, port, f"{HOST}:{port}"
        self.folder = folder = outside.folder / f"registry-{port}"
        folder.mkdir()
        hashed = run("perl", "-e", "print crypt(shift, shift)", PASSWORD, "$2b$04$" + "salt." * 4 + "se").stdout
        for name, content in [("ca.crt", outside.ca), ("chain", outside.chain), ("key", outside.key),
                              ("users", f"{USER}:{hashed}\n".encode())]:
            (folder / name).write_bytes(content)
        settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
                    "http": {"addr": f":{port}", "tls": {"certificate": f"{folder}/chain", "key": f"{folder}/key"}},
                    "log": {"level": "error"}}
        if blobs_at:
            (outside.folder / "www/docker").unlink(missing_ok=True)
            (outside.folder / "www/docker").symlink_to(folder / "data/docker")
            settings["middleware"] = {"storage": [{"name": "redirect", "options": {"baseurl": f"https://{blobs_at}"}}]}
        if login == "basic":
            settings["auth"] = {"htpasswd": {"realm": "mock", "path": f"{folder}/users"}}
        if login == "token":
            outside.serve(Server, ("::", port + 100), Tokens, outside.chain + outside.key)
            settings["auth"] = {"token": {"realm": f"https://{HOST}:{port + 100}/token", "service": "registry",
                                          "issuer": "mock", "rootcertbundle": f"{folder}/ca.crt"}}
        (folder / "config.yaml").write_text(json.dumps(settings))
        program = need("docker-registry", "docker-registry is not installed")
        outside.start_program(port, "sh", "-c", 'exec "$0" serve "$1" >"$2/log" 2>&1', program,
                              folder / "config.yaml", folder)

    def push(self, image, name, *options):
        """Returns its reference."""
        skopeo("copy", "--dest-cert-dir", self.folder, "--dest-creds", f"{USER}:{PASSWORD}", *options,
               f"oci:{image.name}", f"docker://{self.host}/{name}")
        return f"{self.host}/{name}"

    def manifest(self, reference):
        """Its bytes."""
        return skopeo("inspect", "--raw", "--cert-dir", self.folder, f"docker://{reference}").stdout.encode()

    def put(self, path, tag, document):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cadata=self.outside.ca.decode())))
        opener.open(urllib.request.Request(f"https://{self.host}/v2/{path}/manifests/{tag}",
                                           json.dumps(document).encode(),
                                           {"Content-Type": document["mediaType"]}, method="PUT")).close()
        return f"{self.host}/{path}:{tag}"

    def blob_file(self, digest):
        digits = digest.removeprefix("sha256:")
        return self.folder / "data/docker/registry/v2/blobs/sha256" / digits[:2] / digits / "data"

    def fetches(self, digest):
        lines = (self.folder / "log").read_text().splitlines()
        return sum('"GET ' in line and digest in line and "bothy/" in line for line in lines)


def skopeo(*words):
    return run(need("skopeo", "skopeo is not installed"), "--insecure-policy", *words)


class Image:
    """In an OCI layout. Its first layer is busybox, and holds something of its own."""

    def __init__(self, folder, *commands):
        self.layout = folder / unique("layout")
        self.name = f"{self.layout}:latest"
        run(need("umoci", "umoci is not installed"), "init", "--layout", self.layout)
        run("umoci", "new", "--image", self.name)
        with open(shutil.which("busybox"), "rb") as busybox:
            program = tarfile.TarInfo("bin/busybox")
            program.mode, content = 0o755, busybox.read()
        program.size = len(content)
        head = tar_of(("bin", DIRECTORY), ("own", self.name.encode()))[:3 * tarfile.BLOCKSIZE]
        self.add(head + program.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE) +
                 tar_of(*[(f"bin/{name}", link("busybox")) for name in commands]))

    def add(self, layer):
        (self.layout / "layer.tar").write_bytes(layer)
        run("umoci", "raw", "add-layer", "--image", self.name, self.layout / "layer.tar")
        return self

    def configure(self, *options):
        run("umoci", "config", "--image", self.name, *options)
        return self

    def archive(self, kind, name):
        """`kind` is oci or docker."""
        path = self.layout / f"{unique(kind)}.tar"
        skopeo("copy", f"oci:{self.name}", f"{kind}-archive:{path}:{name}")
        return path
