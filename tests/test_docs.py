"""The manual's examples run and print what it shows, its links lead somewhere, and its reference is whole."""

import re
import runpy
from pathlib import Path

import pytest

import fastreg as fr
from fastreg.cli.arguments import build_parser

pytest.importorskip("matplotlib")
DOCS = Path(__file__).parents[1] / "docs"
RENDER = runpy.run_path(str(DOCS / "render.py"))
each_page = pytest.mark.parametrize("page", RENDER["PAGES"], ids=lambda page: page.name)


def prose(page):
    return RENDER["BLOCK"].sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_examples(page, tmp_path):
    for block, printed in RENDER["run_page"](page, tmp_path):
        assert printed == RENDER["trimmed"](block["shown"]), "if this is intended, run docs/render.py"
    for name in RENDER["pictures"](page):
        assert (tmp_path / name).is_file()


@each_page
def test_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor and target.suffix == ".md":
            assert anchor in anchors(target), link


def test_reference_has_every_public_name():
    classes = (fr.Fit, fr.Accumulator, fr.Test)
    members = [name for each in classes for name in vars(each) if not name.startswith("_")]
    words = re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]*`", prose(DOCS / "reference.md"))))
    assert not {*fr.__all__, *members, *fr.Sums._fields, *fr.Interval._fields} - set(words)


@pytest.mark.parametrize("command", ["demo", "fit", "update", "show", "predict", "cor"])
def test_command_line_page_has_every_option(command, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    options, listed = (
        set(re.findall(r"--\w[\w-]*\w", text)) for text in (capsys.readouterr().out, prose(DOCS / "cli.md"))
    )
    assert not options - listed
