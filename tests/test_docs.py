"""The manual's links lead somewhere, its tutorials print what they show, and the names in it exist."""

import ast
import dataclasses
import inspect
import pkgutil
import re
from functools import reduce
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest
from support import shared_file

import genewinnow as gw
from genewinnow.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
NUMBER = r"-?\b\d+\.?\d*"
OPTIONS = {
    name: {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
    for name, command in app.commands.items()
}
CLASSES = {
    name: value
    for module in (gw, gw.simulate)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name))
}


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda path: path.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@each(PAGES)
def test_links_lead_to_pages_and_headings(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_stages_can_be_called_one_by_one(capsys):
    [code] = blocks(ROOT / "docs" / "esvd2.md", "python")
    exec(code, {})
    assert "estimated" in capsys.readouterr().out


@each(page for page in PAGES if page.name.startswith("tutorial"))
def test_a_tutorial_prints_what_it_shows(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert_shown(page, capsys.readouterr().out)


def kang_files():
    cells = ad.read_h5ad(shared_file("cells/kang2018_bcells.h5ad"))
    cells.obs = cells.obs.rename(columns={"donor": "ind", "condition": "stim"}).assign(multiplets="singlet")
    return {"cells": cells, "hallmark": shared_file("gene_sets/hallmark_2023.1.gmt")}


def velmeshev_files():
    cells = ad.read_h5ad(shared_file("cells/velmeshev2019_asd.h5ad"))
    labels = cells.obs.astype(str).replace("control", "Control").rename_axis("cell")
    names = {"donor": "individual", "condition": "diagnosis", "cell_type": "cluster"}
    labels.rename(columns=names).to_csv("meta.tsv", sep="\t")
    cells.obs = cells.obs[[]]
    return {"cells": cells, "labels": "meta.tsv"}


def islet_files():
    folder = shared_file("tissue/islets")
    cells = ad.read_h5ad(folder / "reference.h5ad")
    cells.obs = cells.obs.rename(columns={"donor": "SubjectName", "cell_type": "cellType"})
    pd.read_csv(folder / "samples.tsv", sep="\t", index_col=0).to_csv("donors.csv")
    return {"cells": cells, "bulk": folder / "bulk.tsv.gz", "sheet": "donors.csv"}


@pytest.mark.parametrize(
    ("name", "files"), [("stimulation", kang_files), ("no-calls", velmeshev_files), ("bulk", islet_files)]
)
def test_a_case_study_prints_what_it_shows(name, files, capsys, monkeypatch, tmp_path):
    """A page's first block names its downloads. The same data, in other files, stand in for them."""
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / f"case-{name}.md"
    exec("\n".join(blocks(page, "python")[1:]), files())
    assert_shown(page, capsys.readouterr().out)


def assert_shown(page, printed):
    """The page shows what its code printed, and the figures that it drew in this folder."""
    text, shown = page.read_text(encoding="utf-8"), "".join(blocks(page, "text"))
    for image in re.findall(r"\]\(images/\w+/([^)]+)\)", text):
        assert Path(image).exists()
    assert re.sub(NUMBER, "#", printed).split() == re.sub(NUMBER, "#", shown).split()
    for now, then in zip(re.findall(NUMBER, printed), re.findall(NUMBER, shown), strict=True):
        # Another processor may round the last digit the other way, or move a gene across a cut-off.
        last_digit = 10.0 ** -len(then.partition(".")[2])
        assert float(now) == pytest.approx(float(then), rel=0.05, abs=1.01 * last_digit), printed


def member(owner, name):
    is_field = dataclasses.is_dataclass(owner) and name in {field.name for field in dataclasses.fields(owner)}
    return None if is_field else getattr(owner, name)


def check_name(dotted, keywords):
    """Raise if a name that is ours does not exist, or does not take these keywords."""
    first, *rest = dotted.split(".")
    if first == "genewinnow":
        found = pkgutil.resolve_name(dotted)
    elif first == "gw" or first in CLASSES:
        found = reduce(member, filter(None, rest), CLASSES.get(first, gw))
    else:
        return
    if keywords:
        inspect.signature(found).bind_partial(**dict.fromkeys(keywords))


@pytest.mark.parametrize(
    ("dotted", "keywords"), [("gw.plot.vulcano", []), ("Panel.gene", []), ("gw.boost", ["nu"])]
)
def test_a_wrong_name_is_noticed(dotted, keywords):
    with pytest.raises((AttributeError, TypeError)):
        check_name(dotted, keywords)


@each(page for page in PAGES if "architecture" not in page.name)
def test_python_names_exist(page):
    for node in ast.walk(ast.parse("\n".join(blocks(page, "python")))):
        if isinstance(node, ast.Call) and re.fullmatch(r"[\w.]+", dotted := ast.unparse(node.func)):
            check_name(dotted, [keyword.arg for keyword in node.keywords if keyword.arg])
    for dotted, arguments in re.findall(r"`([\w.]+)(\([^`()]*\))?`", page.read_text(encoding="utf-8")):
        check_name(dotted, re.findall(r"(\w+)=", arguments))


@each(PAGES)
def test_commands_take_the_options_shown(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    for name, rest in re.findall(
        r"(?:^|[`/])genewinnow ([a-z]+)([^`#&|\n]*)", "\n".join(commands(text)), re.M
    ):
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= OPTIONS[name]


def commands(text):
    return re.findall(r"```sh\n(.*?)```", text, re.DOTALL) + re.findall(r"`genewinnow [^`]*`", text)


@each(ROOT / "docs" / name for name in ("esvd2.md", "decovart.md"))
def test_the_options_in_the_tables_of_other_tools_exist(page):
    assert set(re.findall(r"`(--[\w-]+)", page.read_text(encoding="utf-8"))) <= set().union(*OPTIONS.values())


def test_the_citation_names_this_version():
    assert f"\nversion: {gw.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")


def test_messages_are_quoted_truly():
    """Between its dots, each quotation is text of the source."""
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.glob("src/**/*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    written = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    page = (ROOT / "docs" / "messages.md").read_text(encoding="utf-8")
    quotations = [lines.replace("\n> ", " ") for lines in re.findall(r"^> (.+(?:\n> .+)*)", page, re.M)]
    parts = [part.strip() for quotation in quotations for part in quotation.split("…")]
    assert parts
    assert [part for part in parts if part not in written] == []
