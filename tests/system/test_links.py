"""Every link in the Markdown, and every page of the manual that another file names, exists."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHIPPED = ["benchmarks", "config", "connectors", "docs", "examples", "gateway_client", "packaging", "systemd"]
FILES = [
    path
    for folder in [*SHIPPED, "rig", "tests"]
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and path.suffix != ".pyc"
] + [path for path in ROOT.iterdir() if path.is_file()]
PAGES = [path for path in FILES if path.suffix == ".md"]
# The Debian package installs the manual in /usr/share/doc/doorstep.
NAMED_PAGE = re.compile(
    r"(?:(?<![\w/.-])docs|/usr/share/doc/doorstep)/([\w/.-]+\.(?:md|json|png|svg))(#[\w-]+)?"
)


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {"#" + re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link of the page, as its file and its anchor."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)(#[^)\s]*)?\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def resolves(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    found = [(page, *link) for page in PAGES for link in links(page)]

    assert len(found) > 100
    assert [
        f"{page}: {target}{anchor}" for page, target, anchor in found if not resolves(target, anchor)
    ] == []


def test_every_page_that_code_or_a_shipped_file_names_exists():
    found = [(file, *name) for file in FILES for name in NAMED_PAGE.findall(file.read_text(errors="replace"))]

    assert len(found) > 10
    assert [
        f"{file}: {path}{anchor}"
        for file, path, anchor in found
        if not resolves(ROOT / "docs" / path, anchor)
    ] == []
