"""The build backend that pyproject.toml names: setuptools, run on a staged copy, so the checkout stays as it is."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from setuptools import build_meta
from stage import stage


@contextlib.contextmanager
def _staged() -> Iterator[None]:
    before = os.getcwd()
    with tempfile.TemporaryDirectory(prefix="bothy-sdk-") as directory:
        stage(Path(directory))
        os.chdir(directory)
        try:
            yield
        finally:
            os.chdir(before)


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    wheel_directory = os.path.abspath(wheel_directory)
    with _staged():
        return str(build_meta.build_wheel(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    sdist_directory = os.path.abspath(sdist_directory)
    with _staged():
        return str(build_meta.build_sdist(sdist_directory))
