site_name: gputree
site_description: Decision trees, forests and boosting, with the same model on CPU and CUDA
use_directory_urls: false # so that the built site also opens from a folder
exclude_docs: "*.py"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Training:
      - Tuning: tuning.md
      - Trees and forests: guide.md
      - Gradient boosting: boosting.md
      - Groups and times: validation.md
      - Ranking and survival: ranking-and-survival.md
      - The textbook's trees: textbook.md
      - From scikit-learn: scikit-learn.md
      - From XGBoost or LightGBM: migrating.md
      - Importing a model: importing.md
  - Your data:
      - Tables: tables.md
      - Files: files.md
      - Categories: categories.md
      - Weighted events: weighted-events.md
      - Large tables: scale.md
      - Dask: dask.md
      - Limits and faults: limits.md
  - Using a model:
      - Evaluation: evaluation.md
      - Explaining: explaining.md
      - Serving: serving.md
      - Deploying: exports.md
      - Command line: command-line.md
      - Docker: docker.md
  - Speed and accuracy:
      - Compare on your table: compare.md
      - Results: results.md
      - Benchmarks: benchmarks.md
      - Check a GPU: gpu-check.md
  - Reference:
      - Overview: reference/index.md
      - reference/trees.md
      - reference/ensembles.md
      - reference/boosting.md
      - reference/data.md
      - reference/metrics.md
      - reference/compare.md
      - reference/plot.md
      - reference/export.md
      - reference/distributed.md
  - Internals:
      - Contributing: contributing.md
      - Architecture: architecture.md
      - Algorithms: algorithms.md
      - The CUDA back end: cuda.md
      - Testing CUDA code: testing-cuda.md
      - The model file: file-format.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/reference/signatures.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
