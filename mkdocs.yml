site_name: pessopt
strict: true
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [docs/reference/commands.py]
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            show_if_no_docstring: true
            filters: ["!^_", "!^(of|summary|as_json)$"]
            docstring_options: { warnings: false }
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
validation: { anchors: warn, omitted_files: warn }
nav:
  - index.md
  - Guide:
      - guide/critic.md
      - guide/pooled-critics.md
      - guide/formulations.md
      - guide/back-ends.md
      - guide/relaxations.md
      - guide/export.md
      - guide/regression.md
      - guide/inputs.md
      - guide/learning.md
      - guide/pessimistic-value.md
      - guide/average-reward.md
      - guide/paper-algorithms.md
      - guide/instances.md
      - guide/sweep.md
      - guide/extending.md
  - Notebooks:
      - notebooks/inspect_a_critic.ipynb
      - notebooks/compare_relaxations.ipynb
      - notebooks/export_and_solve.ipynb
      - notebooks/average_reward.ipynb
  - Measurements:
      - benchmarks.md
      - evidence.md
  - Reference:
      - reference/python.md
  - Internals:
      - internals/architecture.md
      - internals/regression-search.md
      - internals/critic-search.md
