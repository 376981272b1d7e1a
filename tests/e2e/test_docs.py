"""The docs name what the code has."""

import json
import re

from harness import BOTHY, ROOT, run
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


def test_every_command_that_a_page_or_a_message_shows_exists_with_its_options():
    options = {each["name"]: {option["name"] for option in each["options"]} | {"json", "help"}
               for each in json.loads(run(BOTHY, "help", "--json").stdout)["commands"]}
    sources = [path for part in "billing common edge nodelet proto scheduler tools/cli".split()
               for path in (ROOT / part).rglob("*.c")]
    shown, wrong = 0, []
    for path in PAGES + sources:
        text = re.sub(r"(?ms)^```.*?^```", lambda block: block[0].replace("\nbothy ", "\n$ bothy "), path.read_text())
        for line in re.findall(r'(?:`|\$\(|\$ |sudo )bothy ([a-z][^`#|)\n"]*)', text):
            words = line.split(" -- ")[0].split()
            names = [name for name in options if name.split() == words[:len(name.split())]]
            is_group = any(name.split()[:len(words)] == words for name in options) or words[-1] == "..."
            given = set(re.findall(r"(?<![\w-])--([a-z][a-z0-9-]*)", " ".join(words)))
            shown += 1
            if not is_group and words[0] != "help" and not (names and given <= options[max(names, key=len)]):
                wrong.append((path.name, line))
    assert shown > 500 and wrong == [], wrong


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
