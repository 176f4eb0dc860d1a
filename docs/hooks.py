"""MkDocs hooks: the reference is written from the code at each build, and two root files become pages."""

import inspect
import pkgutil
from html import escape
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import genewinnow as gw
from genewinnow.cli import COMMANDS, help_rows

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
    for name, command in COMMANDS.items():
        yield from (f"## `genewinnow {name}`", "", command.sentence, "")
        yield from ("| Give | Meaning |", "| --- | --- |")
        for heading, rows in help_rows(command).items():
            yield f"| **{heading}** | |"
            yield from (f"| <code>{_cell(usage)}</code> | {_cell(meaning)} |" for usage, meaning in rows)
        yield ""


def _cell(text):
    return escape(text, quote=False).replace("|", "&#124;").replace("[", "&#91;")


class FilledDocstrings(griffe.Extension):
    """Show a docstring as `help` does, with the settings' sentences filled in."""

    def on_object(self, *, obj, **_):
        if obj.docstring and "{options}" in obj.docstring.value and obj.name != "documented":
            obj.docstring.value = pkgutil.resolve_name(obj.path).__doc__
            if obj.is_class:  # its fields are described as parameters
                for name in obj.attributes.keys() & obj.members.keys():
                    del obj.members[name]


def python_names():
    public = [value for name in gw.__all__ if not inspect.ismodule(value := getattr(gw, name))]
    sections = {
        "Functions": filter(inspect.isfunction, public),
        "Results and settings": filter(inspect.isclass, public),
        "Figures: `gw.plot`": (getattr(gw.plot, name) for name in gw.plot.__all__),
        "Simulated data: `gw.simulate`": (getattr(gw.simulate, name) for name in gw.simulate.__all__),
    }
    for title, values in sections.items():
        yield f"## {title}\n"
        yield from (f"::: {value.__module__}.{value.__name__}\n" for value in values)
