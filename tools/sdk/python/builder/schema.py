"""Writes the modules that restate the cluster's own tables: its methods, its messages and its reasons for failure."""

import re
from collections.abc import Iterator

from google.protobuf.descriptor_pb2 import (DescriptorProto, EnumDescriptorProto, FieldDescriptorProto,
                                            FileDescriptorProto, FileDescriptorSet)

Field = FieldDescriptorProto

# The messages that users see, as dataclasses. Their names are promised, so none gets here by merely being added to the
# schema.
SHOWN = {name: name for name in """
    Account Activity Assignment AuditItem Budget BudgetAlert Cost CostLine Credit Denial EgressBound EgressDecision
    EgressPolicy Event Exited FileChange FileEvent FileInfo FileMatch FileVersion IdlePolicy Interruption Invoice
    InvoiceLine LateNode MeterEvent Mount Node Party Plan Price Principal Project Quota Quote Readiness Resources
    Retention Route Scheduling Secret SecretRule Service ServiceSpec Share Snapshot Storage Tenant Terminal Tier Token
    Verification Visit Volume VolumeUser Wait Webhook
    App Approval Artifact Build Difference Environment Image ImageConfig Release ReleaseRule Source Step
    Trigger CodeContext CodeError CodeValue Table TableRow TimeLimit
    Comment CommentAnchor ModelPrices ModelTokens Review Task TaskBudget TaskChange TaskCost TaskGroup TaskNote
    TaskReport TaskSpend TaskTurn TaskVerification TaskWaiver TraceItem""".split()} | {
    "CommentServiceWaitResponse": "Feedback",
    "ReviewServiceOpenAppResponse": "ReviewApp",
    "TaskServiceCreateResponse": "NewTask",
    "TaskServiceCreateTokenResponse": "TaskToken",
    "TaskServiceGetDiffResponse": "TaskDiff",
    "BrowserServiceOpenResponse": "DevTools",
    "BrowserServiceScreenshotResponse": "Screenshot",
    "BlobServiceCreateResponse": "Blob",
    "BuildServiceWatchResponse": "BuildNews",
    "EnvironmentServiceDeleteResponse": "EnvironmentDeletion",
    "EnvironmentServiceSetResponse": "EnvironmentChange",
    "TriggerServiceCreateResponse": "NewTrigger",
    "ClusterServiceCollectResponse": "Collection",
    "ClusterServiceExplainResponse": "Explanation",
    "ClusterServiceRestoreResponse": "Restoration",
    "NodeServiceInviteResponse": "Invitation",
    "NodeServiceJoinResponse": "Membership",
    "WebhookServiceCreateResponse": "NewWebhook",
    "EgressServiceSetBoundResponse": "BoundChange",
    "EgressServiceSuggestResponse": "EgressSuggestion",
    "SecretServiceSetResponse": "SecretChange",
    "Workspace": "WorkspaceInfo",
    "Process": "ProcessInfo",
    "FileServiceUploadResponse": "Transfer",
    "PrincipalServiceUpdateResponse": "RoleChange",
    "RouteServiceGetProofResponse": "DomainProof",
    "TenantServiceCreateResponse": "NewTenant",
    "TenantServiceSuspendResponse": "Suspension",
    "TokenServiceCreateResponse": "NewToken",
    "TokenServiceRevokeResponse": "Revocation",
}
BASES = {"FileInfo": "(_Stat)"}
# A field of one of these types is None where it is absent. Any other message is always there.
ABSENT_TYPES = {"Activity", "Exited", "FileVersion", "Interruption", "Storage", "Table", "Terminal", "CommentAnchor",
                "ModelPrices", "TaskReport", "TaskVerification", "TaskWaiver"}
ABSENT_FIELDS = {"App.files", "Build.app", "Build.source", "BuildNews.build", "NewTenant.token", "Storage.time",
                 "Task.egress", "TraceItem.tokens"}
PRESENT_TIMES = {"time", "create_time", "modify_time"}
# Strings that hold a decimal number, which is None where there is none, or none yet.
DECIMALS = {"above", "allowance", "amount", "credit", "minimum", "price", "quantity", "recomputed_total", "remaining",
            "spent", "total", "unit_price", "amount_per_accepted", "wasted_amount", "input", "output", "cached"}
ABSENT_DECIMALS = {"InvoiceLine.quantity", "InvoiceLine.unit_price", "Budget.spent", "TaskBudget.amount",
                   "TaskGroup.amount_per_accepted"}
SCALARS = {Field.TYPE_STRING: ("str", '""'), Field.TYPE_BYTES: ("bytes", 'b""'), Field.TYPE_BOOL: ("bool", "False"),
           Field.TYPE_DOUBLE: ("float", "0.0"), Field.TYPE_FLOAT: ("float", "0.0")}

# The reasons that Python has an exception of its own for, with their errno.
BUILTINS = {
    "FILE_NOT_FOUND": ("FileNotFoundError", "ENOENT"),
    "FILE_EXISTS": ("FileExistsError", "EEXIST"),
    "FILE_ACCESS_DENIED": ("PermissionError", "EACCES"),
    "IS_A_DIRECTORY": ("IsADirectoryError", "EISDIR"),
    "NOT_A_DIRECTORY": ("NotADirectoryError", "ENOTDIR"),
    "DIRECTORY_NOT_EMPTY": ("OSError", "ENOTEMPTY"),
    "DISK_FULL": ("OSError", "ENOSPC"),
    "DEADLINE_EXCEEDED": ("TimeoutError", "ETIMEDOUT"),
}


def _module(file: FileDescriptorProto) -> str:
    return file.name.removeprefix("bothy/v1/").removesuffix(".proto") + "_pb2"


def _last(type_name: str) -> str:
    return type_name.rpartition(".")[2]


def _camel(word: str) -> str:
    return word.title().replace("_", "")


def methods(files: FileDescriptorSet, table: str) -> str:
    public = table[table.index("#define PUBLIC_METHODS"):table.index("#define INTERNAL_METHODS")]
    lines = ['"""Generated from proto/wire/method.h."""', "", "from ._wire import Method",
             *(f"from .v1 import {_module(file)}" for file in files.file), ""]
    homes = {service.name: _module(file) for file in files.file for service in file.service}
    for row in re.findall(r"^ +X\((.*)\)", public, re.MULTILINE):
        name, service, rpc, _, scope, _, _, _, effect, _ = (cell.strip(' "') for cell in row.split(","))
        service = _camel(service) + "Service"
        stem = f"{homes[service]}.{service}{rpc}"
        lines.append(f'{name} = Method("{service}/{rpc}", {stem}Request, {stem}Response, '
                     f'changes={effect == "CHANGES"}, for_operator={scope in ("OPERATE", "ACCOUNTING")})')
    return "\n".join(lines) + "\n"


def _docstring(file: FileDescriptorProto, *path: int) -> Iterator[str]:
    for location in file.source_code_info.location:
        if tuple(location.path) == path and location.leading_comments:
            yield f"    {' '.join(location.leading_comments.split())!r}"


def _enum(file: FileDescriptorProto, index: int, enum: EnumDescriptorProto) -> Iterator[str]:
    yield f"\n\nclass {enum.name}(_Word):"
    prefix = enum.value[0].name.removesuffix("UNSPECIFIED")
    for at, value in enumerate(enum.value):
        word = value.name.removeprefix(prefix)
        yield f'    {word} = "{word.lower()}"'
        yield from _docstring(file, file.ENUM_TYPE_FIELD_NUMBER, index, enum.VALUE_FIELD_NUMBER, at)


def _annotate(owner: str, field: FieldDescriptorProto) -> tuple[str, str]:
    """The type and the default of a field that is not repeated."""
    kind = _last(field.type_name)
    if field.type == Field.TYPE_ENUM:
        return kind, f"{kind}.UNSPECIFIED"
    if field.type == Field.TYPE_STRING and field.name in DECIMALS:
        return ("_Decimal | None", "None") if f"{owner}.{field.name}" in ABSENT_DECIMALS else ("_Decimal", "_Decimal()")
    if field.type != Field.TYPE_MESSAGE:
        return SCALARS.get(field.type, ("int", "0"))
    if kind == "Duration":
        return "float | None", "None"
    if kind == "Timestamp":
        is_present = field.name in PRESENT_TIMES and f"{owner}.{field.name}" not in ABSENT_FIELDS
        return ("_datetime", "_EPOCH") if is_present else ("_datetime | None", "None")
    if kind in ABSENT_TYPES or f"{owner}.{field.name}" in ABSENT_FIELDS:
        return f"{SHOWN[kind]} | None", "None"
    return SHOWN[kind], f"_field(default_factory=lambda: {SHOWN[kind]}())"


def _dataclass(file: FileDescriptorProto, index: int, message: DescriptorProto) -> Iterator[str]:
    name = SHOWN[message.name]
    yield f"\n\n@_dataclass(frozen=True, kw_only=True)\nclass {name}{BASES.get(name, '')}:"
    yield from _docstring(file, file.MESSAGE_TYPE_FIELD_NUMBER, index)
    for at, field in enumerate(message.field):
        if field.type_name.endswith("Entry"):
            annotation, default = "dict[str, str]", "_field(default_factory=dict)"
        elif field.label == Field.LABEL_REPEATED:
            annotation, default = f"list[{_annotate(name, field)[0]}]", "_field(default_factory=list)"
        elif field.name == "secret":
            annotation, default = "str", '_field(default="", repr=False)'
        else:
            annotation, default = _annotate(name, field)
        yield f"    {field.name}: {annotation} = {default}"
        yield from _docstring(file, file.MESSAGE_TYPE_FIELD_NUMBER, index, message.FIELD_FIELD_NUMBER, at)


def types(files: FileDescriptorSet) -> str:
    enums = [(file, index, enum) for file in files.file for index, enum in enumerate(file.enum_type)]
    lines = ['"""What the cluster describes, generated from its schema. Durations are seconds."""', "",
             "from __future__ import annotations", "",
             "from dataclasses import dataclass as _dataclass, field as _field",
             "from datetime import datetime as _datetime", "from decimal import Decimal as _Decimal", "",
             "from ._bases import EPOCH as _EPOCH, Stat as _Stat, Word as _Word", "",
             f"__all__ = {sorted([*SHOWN.values(), *(enum.name for _, _, enum in enums)])}"]
    for described in enums:
        lines += _enum(*described)
    for file in files.file:
        for index, message in enumerate(file.message_type):
            if message.name in SHOWN:
                lines += _dataclass(file, index, message)
    renamed = ", ".join(f'"{name}": {shown}' for name, shown in SHOWN.items())
    lines.append(f"\n\n_DECIMALS = {sorted(DECIMALS)}")
    return "\n".join([*lines, f"_BY_MESSAGE: dict[str, type] = {{{renamed}}}\n"])


def errors(header: str) -> str:
    reasons = re.findall(r"^ +X\((\w+), (\w+)\)", header, re.MULTILINE)
    lines = ['"""One exception for each reason that a cluster gives. Each is a kind of the one for its gRPC code."""',
             "", "import errno as _errno", "", "from ._error import CommandFailed as CommandFailed, Error as Error"]
    for reason, code in reasons:
        bases = ["Error" if reason == code else _camel(code), *BUILTINS.get(reason, ())[:1]]
        lines += [f"\n\nclass {_camel(reason)}({', '.join(bases)}):", f'    reason = "{reason}"',
                  f'    code = "{code.lower()}"']
        if reason in BUILTINS:
            lines.append(f"    _errnum = _errno.{BUILTINS[reason][1]}")
    lines += ["\n\nclass ConnectionLost(Unavailable, ConnectionError):",
              '    """The cluster gave no answer: it was not reached, or the connection broke."""']
    by_reason = ", ".join(f'"{reason}": {_camel(reason)}' for reason, _ in reasons)
    return "\n".join([*lines, f"\n\n_BY_REASON: dict[str, type[Error]] = {{{by_reason}}}\n"])
