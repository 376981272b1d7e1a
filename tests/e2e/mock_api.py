"""A gRPC server that is not ours and answers as a test tells it to: what a broken or hostile cluster would send."""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from harness import BOTHY, ROOT, run


class Schema:
    """schema.sandbox.SandboxServiceRunResponse, and so on, compiled into the directory."""

    def __init__(self, directory):
        run("protoc", f"-I{ROOT}/proto", f"--python_out={directory}", *ROOT.glob("proto/bothy/v1/*.proto"))
        sys.path.append(str(directory))

    def __getattr__(self, name):
        return importlib.import_module(f"bothy.v1.{name}_pb2")


class MockApi(grpc.GenericRpcHandler):
    def __init__(self, directory, options=()):
        self.directory, self.answers, self.ca = directory, {}, directory / "ca.pem"
        key = directory / "key.pem"
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
            "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", self.ca)
        self.server = grpc.server(ThreadPoolExecutor(4), handlers=[self], options=options)
        credentials = grpc.ssl_server_credentials([(key.read_bytes(), self.ca.read_bytes())])
        self.url = f"https://localhost:{self.server.add_secure_port('127.0.0.1:0', credentials)}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("BOTHY_")}
        self.env.update(XDG_CONFIG_HOME=str(directory), BOTHY_URL=self.url, BOTHY_TOKEN="t", BOTHY_CA=str(self.ca))

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *exception):
        self.server.stop(0).wait()

    def service(self, call):
        answer = self.answers[call.method.removeprefix("/bothy.v1.")]
        return grpc.stream_stream_rpc_method_handler(lambda requests, context: answer(next(requests), context),
                                                     response_serializer=lambda message: message.SerializeToString())

    def on(self, method, answer):
        """The answer is a list of responses, or a generator function of the first request's bytes and the context."""
        self.answers[method] = answer if callable(answer) else lambda request, context: iter(answer)

    def cli(self, *argv, **options):
        return run(BOTHY, *argv, env=self.env, check=False, **options)
