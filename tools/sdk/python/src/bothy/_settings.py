"""Which cluster, and as whom: the program's choice, then the environment's, then the saved profile's."""

import dataclasses
import json
import os
import re
import ssl
from pathlib import Path

from google.protobuf.message import Message

from . import errors

PROFILE_VERSION = 1
PROFILE_BYTES_MAX = 64 * 1024
_VARIABLES = {"url": "BOTHY_URL", "token": "BOTHY_TOKEN", "admin_token": "BOTHY_ADMIN_TOKEN", "ca_file": "BOTHY_CA"}
_URL = re.compile(r"https://(\[[0-9a-f:.]+\]|[a-z0-9._-]{1,253})(?::([0-9]{1,5}))?/*", re.IGNORECASE | re.ASCII)
_REMEDY = "correct it, or remove it and run `sudo bothy up` for a new one"


def authority(url: str) -> str:
    """HOST:PORT"""
    found = _URL.fullmatch(url)
    if not found or not 0 < int(found[2] or 443) < 65536:
        shown = url[max(url.rfind("@"), 0):][:200]  # What stands before an @ may be a password.
        raise errors.InvalidArgument(f"the cluster's URL {shown!r} is not of the form https://HOST[:PORT]")
    return f"{found[1].lower()}:{int(found[2] or 443)}"


def _profile_path() -> Path | None:
    config, home = os.environ.get("XDG_CONFIG_HOME", ""), os.environ.get("HOME")
    if os.path.isabs(config):
        return Path(config, "bothy", "profile.json")
    return Path(home, ".config", "bothy", "profile.json") if home else None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)


def _read_profile(path: Path) -> dict[str, str]:
    try:
        with path.open("rb") as file:
            text = file.read(PROFILE_BYTES_MAX + 1)
        if len(text) > PROFILE_BYTES_MAX:
            raise errors.TooBig(f"the profile {path} is over {PROFILE_BYTES_MAX} bytes; {_REMEDY}")
        saved = json.loads(text.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
    except FileNotFoundError:
        return {}
    except OSError as problem:
        raise errors.FailedPrecondition(f"cannot read the profile {path}: {problem.strerror}") from None
    except (ValueError, RecursionError):  # Its own sentence may quote a token.
        raise errors.Malformed(f"the profile {path} is not JSON in UTF-8, or repeats a key; {_REMEDY}") from None
    if not isinstance(saved, dict) or type(saved.get("version")) not in (int, float):
        raise errors.Malformed(f'the profile {path} has no "version" number; {_REMEDY}')
    if saved["version"] != PROFILE_VERSION:
        raise errors.UnsupportedVersion(f"the profile {path} has version {saved['version']}, and this SDK reads "
                                        f"version {PROFILE_VERSION}; upgrade it")
    for key in _VARIABLES:
        if not isinstance(saved.get(key), (str, type(None))) or (key == "url" and not saved.get(key)):
            raise errors.Malformed(f'"{key}" in the profile {path} is not a string; {_REMEDY}')
    profile = {key: saved[key] for key in _VARIABLES if saved.get(key)}
    if "ca_file" in profile:
        profile["ca_file"] = str(path.parent / profile["ca_file"])
    return profile


def choose(**given: str | None) -> dict[str, str]:
    """A value, perhaps empty, for each of url, token, admin_token and ca_file."""
    chosen = {key: given[key] or os.environ.get(variable) or "" for key, variable in _VARIABLES.items()}
    path = _profile_path()
    try:
        profile = _read_profile(path) if path else {}
        # Its tokens go to no other cluster.
        if profile and authority(profile["url"]) == authority(chosen["url"] or profile["url"]):
            chosen = {key: value or profile.get(key, "") for key, value in chosen.items()}
    except errors.Error:
        if not chosen["url"]:  # A damaged profile stops only those who depend on it.
            raise
    if not chosen["url"]:
        raise errors.FailedPrecondition("no cluster is chosen; start one with `sudo bothy up`, or set BOTHY_URL and "
                                        "BOTHY_TOKEN")
    return chosen


def authorities(ca_file: str) -> bytes | None:
    """The certificates to trust: the file's, or else the system's. None leaves it to gRPC's own list."""
    path = ca_file or ssl.get_default_verify_paths().cafile
    if not path:
        return None
    try:
        certificates = Path(path).read_bytes()
    except OSError as problem:
        raise errors.InvalidArgument(f"cannot read the CA file {path}: {problem.strerror}") from None
    if b"-----BEGIN CERTIFICATE-----" not in certificates:
        raise errors.InvalidArgument(f"the CA file {path} holds no certificate in PEM")
    return certificates


def header_word(what: str, value: str) -> str:
    if not re.fullmatch("[!-~]+", value):
        raise errors.InvalidArgument(f"{what} is empty, or has a space or a character that is not ASCII in it")
    return value


@dataclasses.dataclass(frozen=True)
class Caller:
    token: str = dataclasses.field(repr=False)
    admin_token: str = dataclasses.field(repr=False)
    tenant: str | None = None
    operator: bool = False

    def headers(self, request: Message, for_operator: bool) -> list[tuple[str, str]]:
        names_tenant = bool(getattr(request, "tenant", ""))
        as_operator = self.operator or for_operator or getattr(request, "operator_key", False)
        token = self.token
        if as_operator or names_tenant or self.tenant is not None:
            token = self.admin_token or token  # That may be an operator's key too. The cluster refuses any other.
        if not token:
            raise errors.Unauthenticated(f"there is no token; set BOTHY_{'ADMIN_' * as_operator}TOKEN")
        headers = [("authorization", "Bearer " + header_word("the token", token))]
        if self.tenant is not None and not as_operator and not names_tenant:
            headers.append(("bothy-tenant", header_word("the tenant's name", self.tenant)))
        return headers
