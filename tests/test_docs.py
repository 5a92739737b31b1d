"""The code in the README and the manual runs, and the files they name exist."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page.name: page.read_text(encoding="utf-8") for page in PAGES}
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [name for name in TEXTS if "```python" in TEXTS[name]])
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    text, namespace = TEXTS[page], {}
    blocks = list(CODE.finditer(text))
    assert len(blocks) == text.count("```python")
    try:
        for block in blocks:
            # Padded, so that a traceback gives the line of the page.
            padding = "\n" * text.count("\n", 0, block.start(1))
            exec(compile(padding + block[1], page, "exec"), namespace)
    finally:
        plt.close("all")


def test_source_files_that_are_named_exist():
    """A page may name a file by any tail of its path."""
    files = [
        path.as_posix()
        for folder in ("benchmarks", "docs", "skkernel", "tests")
        for path in (ROOT / folder).rglob("*.py")
    ]
    missing = [
        (page, name)
        for page, text in TEXTS.items()
        for name in re.findall(r"[\w/]+\.py\b", text)
        if not any(file.endswith(f"/{name}") for file in files)
    ]
    assert missing == []


def test_readme_links_to_every_page_and_to_no_other():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", TEXTS["README.md"]))
    assert linked == TEXTS.keys() - {"README.md", "index.md"}
