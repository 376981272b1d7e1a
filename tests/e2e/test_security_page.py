"""docs/security.md claims nothing that no test shows."""

import re

from harness import ROOT

CLAIMS = re.findall(r"(?m)^\| (?!What holds)(.*) \|([^|]*)\|$", (ROOT / "docs/security.md").read_text())


def test_every_line_names_a_test():
    assert CLAIMS and [claim for claim, tests in CLAIMS if not re.fullmatch(r" `\w+`(, `\w+`)* ", tests)] == []


def test_every_named_test_exists():
    def find(pattern, files):
        return {name for file in ROOT.glob(files) for name in re.findall(pattern, file.read_text(), re.MULTILINE)}

    known = find(r"^def (test_\w+)\(", "tests/e2e/*.py")
    known |= find(r"^static void (\w+)\(void \*\*", "tests/unit/**/*_test.c")
    assert [name for _, tests in CLAIMS for name in re.findall(r"\w+", tests) if name not in known] == []
