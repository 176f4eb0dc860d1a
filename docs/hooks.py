"""A Sphinx extension that adds, at each build, what would not read well in a clone.

That is the navigation, the reference as the code has it, and the text of two files at the root.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import genewinnow as gw
from genewinnow.cli import COMMANDS, help_rows

ROOT_PAGES = {"changelog": "CHANGELOG.md", "contributing": "CONTRIBUTING.md"}


def setup(app):
    app.add_config_value("navigation", {}, "env")
    app.connect("source-read", complete)
    return {"parallel_read_safe": True}


def complete(app, page, source):
    text = source[0]
    if page in ROOT_PAGES:
        path = Path(app.srcdir).parent / ROOT_PAGES[page]
        app.env.note_dependency(path)
        text = path.read_text(encoding="utf-8").replace("](docs/", "](")
    for name, file in ROOT_PAGES.items():
        text = text.replace(f"](../{file}", f"]({name}.md")
    for mark, write in (("<!-- commands -->", commands), ("<!-- python -->", python_names)):
        if mark in text:
            app.env.note_reread()
            text = text.replace(mark, "\n".join(write()))
    source[0] = "\n".join([text, *toctrees(page, app.config.navigation, app.env.found_docs)])


def toctrees(page, navigation, found):
    """The hidden tables of contents that hang from one page."""
    under = {parent: children for part in navigation.values() for parent, children in part.items()}
    if page == "index":
        trees = {caption: list(part) for caption, part in navigation.items()}
        trees[list(trees)[-1]] += sorted(found.difference([page], under, *under.values()))
    else:
        trees = {"": under.get(page, [])}
    for caption, names in trees.items():
        if present := [name for name in names if name in found]:
            options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
            yield from ("", "```{toctree}", *options, "", *present, "```")


def commands():
    for name, command in COMMANDS.items():
        yield from (f"## `genewinnow {name}`", "", _plain(command.sentence), "")
        for heading, rows in help_rows(command).items():
            yield from (f"**{heading}**", "")
            yield from (f"- `{usage}`: {_plain(meaning)}" for usage, meaning in rows)
            yield ""


def _plain(text):
    """A sentence of the help as Markdown, with its options set as code."""
    return re.sub(r"--[a-z][a-z\d-]*", r"`\g<0>`", re.sub(r"[\\*_<\[]", r"\\\g<0>", text))


def python_names():
    public = {name: getattr(gw, name) for name in gw.__all__}
    sections = {
        "Functions": (gw, [name for name, value in public.items() if inspect.isfunction(value)]),
        "Results and settings": (gw, [name for name, value in public.items() if inspect.isclass(value)]),
        "Figures: `gw.plot`": (gw.plot, gw.plot.__all__),
        "Simulated data: `gw.simulate`": (gw.simulate, gw.simulate.__all__),
    }
    for title, (module, names) in sections.items():
        yield from (f"## {title}", "", "```{eval-rst}", f".. currentmodule:: {module.__name__}", "")
        for name in names:
            yield from _autodoc(name, getattr(module, name))
        yield from ("```", "")


def _autodoc(name, value):
    if not inspect.isclass(value):
        return [f".. autofunction:: {name}", ""]
    # Fields are described in the docstring, and a result's constructor is not for users.
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    return [
        f".. autoclass:: {name}{'()' if issubclass(value, gw.Result) else ''}",
        "   :members:",
        "   :inherited-members: BaseException",
        f"   :exclude-members: {', '.join(['TABLES', 'MIGRATIONS', *fields])}",
        "",
    ]
