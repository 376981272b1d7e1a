"""Judges what a cluster's clients saw. It knows nothing but their history.

Each entry has a `kind`, and the `start` and `end` of the call by one clock. An entry is there only if the call was
acknowledged, except for the kinds that end in "?", which are written before a call that may or may not take effect.
"""

from collections import defaultdict

# How long an edge that has shown a client a move may take to route by it.
ROUTING_GRACE_S = 2


def of_kind(history, kind, **fields):
    return [entry for entry in history if entry["kind"] == kind and fields.items() <= entry.items()]


def check_workspaces(history, final):
    doubtful = {entry["workspace"] for entry in of_kind(history, "delete?")}
    for entry in of_kind(history, "create"):
        if entry["workspace"] not in doubtful and entry["workspace"] not in final["workspaces"]:
            yield f"lost workspace: {entry['workspace']}"
    for entry in of_kind(history, "delete"):
        if entry["workspace"] in final["workspaces"]:
            yield f"deleted workspace is back: {entry['workspace']}"


def check_snapshots(history, final):
    doubtful = {entry["snapshot"] for entry in of_kind(history, "unsnapshot?")}
    for entry in of_kind(history, "snapshot"):
        lines = final["snapshots"].get(entry["snapshot"])
        if entry["snapshot"] not in doubtful and (lines is None or entry["line"] not in lines):
            yield f"lost snapshot: {entry['snapshot']} of {entry['workspace']}"


def check_revocations(history, final):
    for entry in of_kind(history, "revoke"):
        for use in of_kind(history, "use", token=entry["token"]):
            if use["start"] > entry["end"] and (use["is_final"] or not entry["unconfirmed"]):
                yield f"lost revocation: {entry['token']} worked at {use['edge']}"


def check_disks(history, final):
    """Each write appends a line of its own to one file, and shows the whole file."""
    for workspace in {entry["workspace"] for entry in of_kind(history, "write")}:
        writes = of_kind(history, "write", workspace=workspace)
        made_in = {write["line"]: write["generation"] for write in writes}
        views = defaultdict(set)
        for write in writes:
            views[write["generation"]] |= set(write["lines"])
        views[final["generations"][workspace] + 0.5] = set(final["lines"][workspace])
        for save in of_kind(history, "save", workspace=workspace):
            later = [generation for generation in views if generation > save["generation"]]
            if any(save["line"] not in views[generation] for generation in later):
                yield f"lost write: {workspace} had {save['line']} saved in generation {save['generation']}"
        # A generation starts from the store, so it shows all that earlier ones will ever have committed.
        for generation, view in views.items():
            for later in (each for each in views if each > generation):
                if stale := [line for line in views[later] - view if made_in.get(line, generation) < generation]:
                    yield f"stale disk: {workspace} has {min(stale)} in generation {int(later)}, not in {generation}"


def check_routes(history, final):
    generation_of = {write["boot"]: write["generation"] for write in of_kind(history, "write")}
    told = defaultdict(list)
    for entry in of_kind(history, "get"):
        told[entry["edge"], entry["workspace"]].append(entry)
    for entry in of_kind(history, "route"):
        served = generation_of.get(entry["boot"])
        newer = [get["end"] for get in told[entry["edge"], entry["workspace"]]
                 if served and get["generation"] > served and get["end"] < entry["start"]]
        if newer and max(newer) - min(newer) > ROUTING_GRACE_S:
            yield f"stale route: {entry['edge']} served generation {served} of {entry['workspace']}"


def check_bills(history, final):
    spent_us = defaultdict(int)
    for row in final["usage"]:
        spent_us[row["workspace_id"], row["state"] == "stored", row["time"]] += row["duration_us"]
    for (workspace, _, second), us in spent_us.items():
        if us > 1_000_000:
            yield f"billed twice: {us} us of {workspace} at {second}"


CHECKS = (check_workspaces, check_snapshots, check_revocations, check_disks, check_routes, check_bills)


def check(history):
    """The violations, as sentences that start with their kind."""
    (final,) = of_kind(history, "final")
    return sorted({violation for each in CHECKS for violation in each(history, final)})
