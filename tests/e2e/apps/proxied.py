"""The web app that the proxy's tests run inside a workspace: python proxied.py PORT"""

import hashlib
import json
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MIB = 1 << 20
go_on = threading.Event()
RAW = {
    "/short": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf",
    "/unfinished": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    "/until-close": b"HTTP/1.0 200 OK\r\n\r\nwhole",
    "/not-http": b"SSH-2.0-app\r\n",
    "/two-lengths": b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "/two-sizes": b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "/redirect": b"HTTP/1.1 302 Found\r\nLocation: http://localhost:1/x\r\nAccess-Control-Allow-Origin: *\r\n"
                 b"Set-Cookie: s=1; Domain=example.test; SameSite=Lax\r\nSet-Cookie: __Host-bothy=x; Secure; Path=/\r\n"
                 b"Content-Length: 0\r\nConnection: close\r\n\r\n",
    "/silent": b"",
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    served = 0

    def start(self, fields, status=200):
        self.send_response(status)
        for name, value in fields:
            self.send_header(name, value)
        self.end_headers()

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def describe(self):
        text = json.dumps({"path": self.path, "fields": [(name.lower(), value) for name, value in self.headers.items()],
                           "sha256": hashlib.sha256(self.body()).hexdigest(), "served": self.served}).encode()
        self.start([("Content-Length", len(text)), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")])
        if self.command != "HEAD":
            self.wfile.write(text)

    def send_two_lines(self):
        go_on.clear()
        self.start([("Transfer-Encoding", "chunked"), ("Content-Type", self.headers["Accept"] or "text/plain")])
        self.wfile.write(b"6\r\nfirst\n\r\n")
        go_on.wait()
        self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")

    def send_zeros(self, mib):
        self.start([("Content-Length", mib * MIB)])
        for sent in range(mib):
            Path("progress").write_text(str(sent))
            self.wfile.write(bytes(MIB))

    def shout(self):
        self.start([("Connection", "Upgrade"), ("Upgrade", self.headers["Upgrade"])], 101)
        for line in self.rfile:
            self.wfile.write(line.upper())
        self.close_connection = True

    def answer(self):
        self.served += 1
        if self.path in RAW or (self.path == "/hang-up-if-reused" and self.served > 1):
            self.body()
            self.wfile.write(RAW.get(self.path, b""))
            self.connection.shutdown(socket.SHUT_WR)
            self.close_connection = True
        elif self.path == "/two-lines":
            self.send_two_lines()
        elif self.path.startswith("/zeros/"):
            self.send_zeros(int(self.path.split("/")[2]))
        elif self.headers["Upgrade"]:
            self.shout()
        else:
            if self.path == "/go-on":
                go_on.set()
            if self.path.startswith("/slow/"):
                time.sleep(float(self.path.split("/")[2]))
            self.describe()

    do_GET = do_HEAD = do_POST = answer


class Server(ThreadingHTTPServer):
    request_queue_size = 256


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
