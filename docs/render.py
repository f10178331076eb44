"""Run the manual's examples, and rewrite its pictures and printed outputs: `python docs/render.py [PAGE...]`.

A picture is a file that an example saves and that its page shows as `images/NAME`. An output is a text block
directly below a python or console block. `tests/test_docs.py` runs the pages in the same way.
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import pyplot
from PIL import Image

import fastreg
from fastreg.cli.main import main as fastreg_command

DOCS = Path(__file__).resolve().parent
PAGES = [*sorted(DOCS.glob("*.md")), *DOCS.parent.glob("README.md")]
BLOCK = re.compile(
    r"^```(?P<kind>\w*)\n(?P<code>.*?)^```\n(?:\s*^```text\n(?P<shown>.*?)^```$)?", re.M | re.S
)


def trimmed(text: str) -> str:
    return "".join(f"{line.rstrip()}\n" for line in text.expandtabs().strip("\n").splitlines())


def pictures(page: Path) -> list[str]:
    """Those that the page both saves and shows."""
    text = page.read_text("utf-8")
    code = "".join(block["code"] for block in BLOCK.finditer(text))
    return [name for name in re.findall(r"\]\((?:docs/)?images/([^)]+)\)", text) if name in code]


def _run_commands(code: str) -> None:
    for line in re.findall(r"^(?:\$ )?fastreg (.*)", code, re.M):
        if status := fastreg_command(shlex.split(line, comments=True)):
            raise RuntimeError(f"fastreg {line} exited with {status}")


def run_page(page: Path, folder: Path) -> list[tuple[re.Match[str], str]]:
    """Run the examples in `folder`. Returns each block that shows an output, and what it printed."""
    matplotlib.use("Agg")
    text, outputs = page.read_text("utf-8"), []
    names: dict[str, Any] = {"__name__": "__main__"}
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore", category=fastreg.FitWarning):
        for block in BLOCK.finditer(text):
            printed = io.BytesIO()  # the command line writes bytes as well as text
            stdout = io.TextIOWrapper(printed, "utf-8", write_through=True)
            try:
                with contextlib.redirect_stdout(stdout):
                    if block["kind"] == "python":
                        above = "\n" * text.count("\n", 0, block.start("code"))  # keeps the line numbers
                        exec(compile(above + block["code"], page, "exec"), names)
                    elif block["kind"] == "console" and page.name in ("cli.md", "service.md"):
                        _run_commands(block["code"])
                    else:
                        continue
            finally:
                pyplot.close("all")
            if block["shown"] is not None:
                outputs.append((block, trimmed(printed.getvalue().decode())))
    return outputs


def render(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        text = page.read_text("utf-8")
        for block, printed in reversed(run_page(page, Path(folder))):
            text = text[: block.start("shown")] + printed + text[block.end("shown") :]
        page.write_text(text, "utf-8")
        for name in pictures(page):
            with Image.open(Path(folder, name)) as image:
                image.convert("RGB").quantize(256).save(DOCS / "images" / name, optimize=True)


if __name__ == "__main__":
    for each in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        render(each)
