import re
import shlex
import shutil
from pathlib import Path

import pytest

import fastmeda as fm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Python blocks, and the fastmeda commands in shell blocks, in order."""
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            yield code
        else:
            yield from (
                shlex.split(line, comments=True)[1:] for line in code.splitlines() if line.startswith("fastmeda")
            )


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, cli, folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "photos")
    shutil.copytree(folder / "down", tmp_path / "new_photos")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(example, names) if isinstance(example, str) else cli(*example)
    assert names["fm"] is fm


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in [*fm.__all__, *fm.metrics.__all__, *fm.kernels.__all__] if name not in page] == []
