site_name: genewinnow
site_description: Gene lists a scientist can trust, from single-cell RNA-seq counts
use_directory_urls: false  # so that the pages also open from a folder
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

# A page must ask no other host for anything: hence no web fonts, no repository badge, and formulas as text.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: ["docs/hooks.py:FilledDocstrings"]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - Genes that differ: tutorial-de.md
      - Gene programs: tutorial-programs.md
      - Panels and fractions: tutorial-bulk.md
  - Differential expression:
      - Use: de.md
      - Results: de-results.md
      - Plots and report: de-plots.md
      - Cell types together: cell-types-together.md
      - Proportions: proportions.md
      - Pathways: pathways.md
      - Screens: screens.md
      - Planning a study: plan.md
      - Method: de-method.md
  - Programs:
      - Use: programs.md
      - Method: programs-method.md
      - The autoencoder: programs-autoencoder.md
  - Panels and fractions:
      - Panels: panel.md
      - Method of panels: panel-method.md
      - Strategies and size: panel-strategies.md
      - The screening study: study.md
      - Fractions: deconvolve.md
      - Method of fractions: deconvolve-method.md
      - Plots and reports: bulk-plots.md
  - Files:
      - Cells and labels: inputs.md
      - R objects: r-objects.md
      - Bulk tables: bulk-tables.md
      - Gene sets: gene-sets.md
      - Looking into a file: inspect.md
      - Result folders: result-folders.md
      - Limits: limits.md
      - Atlases and clusters: scale.md
  - Reference:
      - Command line: reference-cli.md
      - Python: reference-python.md
      - From eSVD2: esvd2.md
      - From structboost: structboost.md
      - From DeCovarT: decovart.md
  - Benchmarks:
      - Accuracy: benchmarks.md
      - Programs: programs-benchmarks.md
      - Speed: speed.md
  - The project:
      - Architecture: architecture.md
      - Contributing: CONTRIBUTING.md
      - Changes: CHANGELOG.md
