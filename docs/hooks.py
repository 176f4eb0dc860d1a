"""MkDocs hooks: the reference is written from the code at each build, and two root files become pages."""

import inspect
from html import escape
from pathlib import Path

from mkdocs.structure.files import File
from typer.main import get_command

import genewinnow as gw
from genewinnow.cli import app

ROOT_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")


def on_files(files, config):
    for name in ROOT_PAGES:
        text = (Path(config.docs_dir).parent / name).read_text(encoding="utf-8")
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown, **_):
    for name in ROOT_PAGES:
        markdown = markdown.replace(f"](../{name}", f"]({name}")
    for mark, write in (("<!-- commands -->", commands), ("<!-- python -->", python_names)):
        if mark in markdown:
            markdown = markdown.replace(mark, "\n".join(write()))
    return markdown


def commands():
    for name, command in get_command(app).commands.items():
        yield from (f"## `genewinnow {name}`", "", command.help, "")
        yield from ("| Give | Default | Meaning |", "| --- | --- | --- |")
        yield from map(_parameter_row, command.params)
        yield ""


def _parameter_row(parameter):
    flags = ", ".join(flag for flag in parameter.opts if flag.startswith("-"))
    usage = escape(f"{flags} {parameter.metavar or ''}".strip() or parameter.name.upper())
    is_unset = parameter.default is None or parameter.default is False
    default = "required" if parameter.required else "" if is_unset else f"`{parameter.default}`"
    cells = (f"<code>{usage}</code>", default, escape(parameter.help or "", quote=False))
    return f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"


def python_names():
    own = [value for name in gw.__all__ if not inspect.ismodule(value := getattr(gw, name))]
    sections = {
        "Functions": filter(inspect.isfunction, own),
        "Results and settings": filter(inspect.isclass, own),
        "Figures: `gw.plot`": (getattr(gw.plot, name) for name in gw.plot.__all__),
        "Simulated data: `gw.simulate`": (getattr(gw.simulate, name) for name in gw.simulate.__all__),
    }
    for title, values in sections.items():
        yield f"## {title}\n"
        yield from (f"::: {value.__module__}.{value.__name__}\n" for value in values)
