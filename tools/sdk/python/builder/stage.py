"""Puts the written and the generated parts of the package together, as a plain setuptools project.

    stage.py DIRECTORY
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import schema
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from unasync import unasync

SDK = Path(__file__).resolve().parents[1]
ROOT = SDK.parents[2]
PLAIN_BUILD = '[build-system]\nrequires = ["setuptools>=64", "wheel"]\nbuild-backend = "setuptools.build_meta"\n\n'


def _program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise SystemExit(f"cannot build the Python SDK without {name}; install Debian's protobuf-compiler-grpc")
    return found


def _compile_schema(out: Path) -> FileDescriptorSet:
    described = out / "schema.bin"
    subprocess.run([_program("protoc"), f"-I{ROOT}/proto", f"--python_out={out}", f"--pyi_out={out}",
                    f"--plugin=protoc-gen-grpc={_program('grpc_python_plugin')}", f"--grpc_out={out}",
                    f"--descriptor_set_out={described}", "--include_source_info",
                    *sorted(ROOT.glob("proto/bothy/v1/*.proto"))], check=True)
    files = FileDescriptorSet.FromString(described.read_bytes())
    described.unlink()
    return files


def stage(project: Path) -> None:
    package = project / "src" / "bothy"
    shutil.copytree(SDK / "src" / "bothy", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", project)
    settings = (SDK / "pyproject.toml").read_text()
    (project / "pyproject.toml").write_text(PLAIN_BUILD + settings[settings.index("[project]"):])

    files = _compile_schema(package.parent)
    version = re.findall(r"project\(bothy VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    generated = {
        "v1/__init__.py": '"""The messages and gRPC stubs of the API, as protoc makes them."""\n',
        "_version.py": f'VERSION = "{version}"\n',
        "_methods.py": schema.methods(files, (ROOT / "proto/wire/method.h").read_text()),
        "types.py": schema.types(files),
        "errors.py": schema.errors((ROOT / "common/base/err.h").read_text()),
    }
    for source in (package / "aio").glob("*.py"):
        if not (package / "_sync" / source.name).exists():
            generated[f"_sync/{source.name}"] = unasync(source.read_text())
    for name, text in generated.items():
        (package / name).write_text(text)


if __name__ == "__main__":
    stage(Path(sys.argv[1]))
