"""The one web server behind every mock name: registries for pip, npm and apt, git, and a few endpoints."""

import base64
import hashlib
import http.server
import io
import json
import os
import subprocess
import tarfile
import zipfile

from harness import run

BLOCK = bytes(range(251)) * 256


def stock(folder):
    """Makes a package named `tiny` for each installer, and a git repository."""
    www = folder / "www"
    (www / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(www / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('from pip')")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    (www / "simple/tiny/index.html").write_text('<!DOCTYPE html><a href="/tiny-1.0-py3-none-any.whl">tiny</a>')

    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(www / "tiny.tgz", "w:gz") as package:
        for name, text in [("package.json", json.dumps(manifest)), ("index.js", "console.log('from npm')")]:
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    (www / "tiny").write_text(json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {
        "1.0.0": {**manifest, "dist": {"tarball": "https://registry.npmjs.org/tiny.tgz"}}}}))

    control = "Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: tiny\n"
    (folder / "deb/DEBIAN").mkdir(parents=True)
    (folder / "deb/DEBIAN").chmod(0o755)
    (folder / "deb/DEBIAN/control").write_text(control)
    (folder / "deb/tiny.txt").write_text("from apt\n")
    run("dpkg-deb", "--root-owner-group", "--build", folder / "deb", www / "tiny.deb")
    deb = (www / "tiny.deb").read_bytes()
    (www / "Packages").write_text(f"{control}Filename: tiny.deb\nSize: {len(deb)}\n"
                                  f"SHA256: {hashlib.sha256(deb).hexdigest()}\n")

    git = ["git", "-C", folder / "source", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", folder / "source")
    (folder / "source/README").write_text("from git\n")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "Start")
    for name in "public", "private":
        run("git", "clone", "--bare", folder / "source", folder / f"git/{name}.git")


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, request, address, server):
        self.outside = server.outside
        super().__init__(request, address, server, directory=str(self.outside.folder / "www"))

    def log_message(self, *words):
        pass

    def answer(self, body, status=200, fields=()):
        self.send_response(status)
        for field in [*fields, ("Content-Length", len(body))]:
            self.send_header(*field)
        self.end_headers()
        self.wfile.write(body)

    def pieces(self):
        if "Content-Length" in self.headers:
            yield self.rfile.read(int(self.headers["Content-Length"]))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            piece = self.rfile.read(size + 2)[:-2]
            if not piece:
                return
            yield piece

    def git(self):
        expected = "Basic " + base64.b64encode(f"robot:{self.outside.git_password}".encode()).decode()
        body = b"".join(self.pieces())
        if "private" in self.path and self.headers["Authorization"] != expected:
            return self.answer(b"", 401, [("WWW-Authenticate", 'Basic realm="git"')])
        path, _, query = self.path.partition("?")
        cgi = subprocess.run(["git", "http-backend"], input=body, capture_output=True, check=True, env={
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": self.outside.folder / "git", "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query, "REMOTE_USER": "robot",
            "CONTENT_TYPE": self.headers.get("Content-Type", ""), "GIT_PROTOCOL": self.headers.get("Git-Protocol", "")})
        head, _, content = cgi.stdout.partition(b"\r\n\r\n")
        self.answer(content, fields=[line.split(": ", 1) for line in head.decode().split("\r\n")])

    def mirror(self):
        """Sends each piece of the body back as it comes."""
        self.send_response(200)
        self.send_header("Content-Type", self.headers.get("Accept", "*/*"))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in self.pieces():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def switch(self):
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", self.headers["Upgrade"])
        self.end_headers()
        self.close_connection = True
        while data := self.rfile.read1():
            self.wfile.write(data)

    def do_GET(self):
        self.outside.requests.append((self.command, self.path, self.headers))
        first = self.path.partition("?")[0].split("/")[1]
        if first.endswith(".git"):
            self.git()
        elif first == "bytes":
            count = int(self.path.split("/")[2])
            self.answer((BLOCK * (count // len(BLOCK) + 1))[:count])
        elif first in ("mirror", "switch"):
            getattr(self, first)()
        elif first in ("ok", "v1"):
            self.answer(hashlib.sha256(body).hexdigest().encode() if (body := b"".join(self.pieces())) else b"ok")
        else:
            super().do_GET()

    do_POST = do_PUT = do_DELETE = do_TRACE = do_GET
