import re
import runpy

import pytest

from tests.helpers.paths import DATA_DIRECTORY, REPOSITORY_ROOT

PAGES = [
    path
    for pattern in ("*.md", "docs/**/*.md", "checkpoints/*.md", "pcc/**/*.md")
    for path in sorted(REPOSITORY_ROOT.glob(pattern))
]


def format_page_id(page):
    return page.relative_to(REPOSITORY_ROOT).as_posix()


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


EXAMPLES = [
    pytest.param(code, id=format_page_id(page))
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]
RELEASED_EXAMPLES = [
    pytest.param(path.read_text("utf-8"), id=f"0.1/{path.stem}")
    for path in sorted(DATA_DIRECTORY.glob("examples_v0_1/*.txt"))
]


@pytest.mark.parametrize("code", EXAMPLES + RELEASED_EXAMPLES)
def test_python_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_page_links_resolve_to_files_and_headings(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []


def test_reference_pages_match_source():
    generator = runpy.run_path(str(REPOSITORY_ROOT / "docs" / "generate_reference.py"))
    for name, expected in generator["generate_pages"]().items():
        actual = (REPOSITORY_ROOT / "docs" / "reference" / name).read_text("utf-8")
        assert actual == expected, f"docs/reference/{name} is stale; run `make reference`"
