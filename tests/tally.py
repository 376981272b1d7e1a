"""Adds up what tests/run left in a directory: for each check NAME.status, NAME.log and perhaps a JUnit NAME.xml."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

SKIPPED_STATUS = 77


def junit_outcomes(report):
    """Yields a verdict and a description for each test."""
    for case in ElementTree.parse(report).iter("testcase"):
        name = case.get("name")
        # To ctest a cmocka program is one test; its output names the real ones, and those it skipped twice.
        output = case.findtext("system-out", "")
        passed = re.findall(r"^\[ +OK \] (\S+)$", output, re.M)
        skipped = set(re.findall(r"^\[ +SKIPPED \] (\S+)$", output, re.M))
        yield from (("passed", inner) for inner in passed)
        yield from (("skipped", f"{name}: {inner} skipped itself on this machine") for inner in sorted(skipped))
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif case.find("skipped") is not None:
            yield "skipped", f"{name}: {case.find('skipped').get('message')}"
        elif not passed and not skipped:
            yield "passed", name


def check_outcomes(status_file):
    status, report = int(status_file.read_text()), status_file.with_suffix(".xml")
    if status == SKIPPED_STATUS:
        return [("skipped", status_file.with_suffix(".log").read_text().strip().rpartition("\n")[2])]
    outcomes = list(junit_outcomes(report)) if report.exists() else []
    if status != 0 and all(verdict != "failed" for verdict, _ in outcomes):
        outcomes.append(("failed", f"exit status {status}"))
    return outcomes or [("passed", "")]


def main(directory):
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    for status_file in sorted(Path(directory).glob("*.status")):
        for verdict, description in check_outcomes(status_file):
            counts[verdict] += 1
            if verdict != "passed":
                print(f"{verdict.upper()} {status_file.stem}: {description}")
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
