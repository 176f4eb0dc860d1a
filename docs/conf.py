"""Sphinx's settings. Build with `sphinx-build -W docs site`."""

import sys
from pathlib import Path

import genewinnow as gw

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "genewinnow"
author = copyright = "The genewinnow maintainers"
release = gw.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton", "hooks"]
source_suffix = [".md"]
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes only, so that quoted messages stay as they are printed

add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in words
default_role = "literal"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

# A page must ask no other host for anything: hence no web fonts, no repository badge, and formulas as text.
html_theme = "sphinx_book_theme"
html_theme_options = {"use_download_button": False, "home_page_in_toc": True, "navbar_persistent": []}
html_copy_source = False
copybutton_exclude = ".linenos, .gp, .go"

# The three parts, their pages, and the pages under those. A page that is not named here comes last.
navigation = {
    "Guide": {
        "which-method": [],
        "case-studies": ["case-stimulation", "case-no-calls", "case-bulk"],
        "gallery": [],
        "inputs": ["inspect", "r-objects", "bulk-tables", "gene-sets", "scale"],
        "de": ["tutorial-de", "de-results", "de-plots", "cell-types-together", "pathways", "screens", "plan"],
        "proportions": [],
        "programs": ["tutorial-programs"],
        "deconvolve": ["tutorial-bulk", "panel", "spots", "type-expression", "bulk-plots"],
        "result-folders": ["reports"],
        "scverse": [],
        "seurat": [],
        "messages": [],
        "out-of-scope": [],
        "glossary": [],
    },
    "Methods": {
        "de-method": ["design-method"],
        "programs-method": ["programs-autoencoder"],
        "panel-method": ["panel-strategies", "study"],
        "deconvolve-method": ["deconvolve-details"],
        "more-methods": [],
    },
    "Benchmarks and reference": {
        "benchmarks": ["programs-benchmarks", "spots-benchmarks"],
        "speed": [],
        "sources": [],
        "reference-cli": [],
        "reference-python": [],
        "input-details": [],
        "table-details": [],
        "folder-details": [],
        "limits": [],
        "esvd2": [],
        "structboost": [],
        "decovart": [],
        "changelog": [],
        "contributing": ["architecture"],
    },
}
