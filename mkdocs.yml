site_name: skkernel
site_description: Fast, certified kernel machines for scikit-learn

nav:
  - Home: index.md
  - Choosing a model: choosing.md
  - Migrating: migrating.md
  - Tuning: tuning.md
  - Large data: large-data.md
  - Plots: plots.md
  - Troubleshooting: troubleshooting.md
  - Mathematics: mathematics.md
  - Performance: performance.md
  - Architecture: architecture.md
  - API reference: api.md
  - Changelog: changelog.md

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
