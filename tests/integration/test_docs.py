"""Run the Python blocks of every page, in order, as a reader would."""

import importlib.util
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
    if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))
]


def run_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # ONNX Runtime has no build for Python 3.15.
        if "import onnxruntime" in block[1] and not importlib.util.find_spec("onnxruntime"):
            continue
        # Padded, so that a traceback points at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])
        exec(compile(source, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BOOSTKIT_DATA", raising=False)
    plt.switch_backend("Agg")
    request.addfinalizer(lambda: plt.close("all"))
    if "from skimage" in page.read_text(encoding="utf-8"):
        pytest.importorskip("skimage", reason="scikit-image has no build for Python 3.15")
    run_page(page)


def test_blocks_share_namespace_and_traceback_has_page_line_number(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nzero = 0\n```\n\n```sh\nls\n```\n\n```python\n1 / zero\n```\n")
    with pytest.raises(ZeroDivisionError) as exception_info:
        run_page(page)
    assert exception_info.traceback[-1].lineno + 1 == 10
