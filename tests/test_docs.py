"""The manual's Python examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# One that needs a card or a download has `<!-- not run: why -->` on the line before it.
EXAMPLE = re.compile(r"^(<!-- not run: .+ -->\n)?```python\n((?s:.*?))^```$", re.MULTILINE)
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def program_of(page, *, runnable_only):
    """A page's examples as one program, each on the lines that it has in the page."""
    text, program = page.read_text(), ""
    for example in EXAMPLE.finditer(text):
        if not (runnable_only and example[1]):
            program += "\n" * (text.count("\n", 0, example.start(2)) - program.count("\n"))
            program += example[2]
    return program


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_examples(page, tmp_path, request):
    if "HuggingFaceTB" in program_of(page, runnable_only=True):
        request.getfixturevalue("checkpoint")
    assert len(EXAMPLE.findall(page.read_text())) == page.read_text().count("```python")
    compile(program_of(page, runnable_only=False), page, "exec")
    script = tmp_path / "example.py"
    script.write_text(program_of(page, runnable_only=True))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}
