"""The docs name what the code has."""

import re

from harness import ROOT, run
from methods import METHODS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_api_page_lists_every_reason():
    page = (ROOT / "docs/api.md").read_text()
    reasons = re.findall(r"^    X\((\w+), \w+\)", (ROOT / "common/base/err.h").read_text(), re.MULTILINE)
    assert reasons and [reason for reason in reasons if f"`{reason}`" not in page] == []


def test_the_api_reference_is_what_the_schema_gives():
    made = run(ROOT / "tools/api-reference").stdout
    assert made == (ROOT / "docs/api-reference.md").read_text(), "run tools/api-reference >docs/api-reference.md"
    assert set(re.findall(r"(?m)^### (\w+/\w+)$", made)) == {method.name for method in METHODS}


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)# ]*)#?([^) ]*)[^)]*\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or anchor and anchor not in anchors:
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
