site_name: cmblenslike
# `make docs` copies the pages here as they lie in the checkout, so that their links work in both places.
docs_dir: site/pages
site_dir: site/html
use_directory_urls: false
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # The theme would fetch its fonts from the network.
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "^__init__$", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: README.md
  - Tutorials:
      - From a map to a posterior: docs/tutorial.md
      - The real sky: docs/real_sky.md
  - Making a data set:
      - Forecasts: docs/forecast.md
      - Delensing: docs/delensing.md
      - Building from maps: docs/build.md
      - Maps from the ground: docs/ground.md
      - Several frequencies: docs/frequencies.md
      - Several reconstructions: docs/reconstructions.md
      - Null tests and blinding: docs/null_tests.md
      - The reconstructed sky: docs/maps.md
      - Your own stages: docs/stages.md
      - Joining: docs/join.md
  - Using one:
      - Planck, ACT and SPT-3G: docs/published.md
      - Sampling: docs/sampling.md
      - Comparing models: docs/models.md
      - Do the experiments agree?: docs/consistency.md
      - Fisher errors and amplitudes: docs/analysis.md
      - Figures and tables: docs/figures.md
      - Exporting: docs/export.md
  - Explanation:
      - The physics: docs/physics.md
      - How a build works: docs/build_method.md
      - Beside other codes: docs/other_codes.md
  - Reference:
      - Commands: docs/commands.md
      - Settings of a forecast: docs/settings/forecast.md
      - Settings of a build: docs/settings/build.md
      - Settings of a join: docs/settings/join.md
      - The likelihoods: docs/likelihood.md
      - Data sets: docs/datasets.md
      - Covariance terms: docs/covariance_terms.md
      - Text inputs: docs/tables.md
      - Thresholds of the checks: docs/checks.md
      - Kept chains: chains/README.md
  - Python:
      - Examples: docs/python.md
      - Data sets: docs/api/datasets.md
      - Likelihoods and sampling: docs/api/likelihood.md
      - Analysis: docs/api/analysis.md
      - Builders: docs/api/builders.md
      - Formats: docs/api/formats.md
      - Theory: docs/api/theory.md
      - Maps: docs/api/maps.md
  - The project:
      - Validation: docs/validation.md
      - Validation of maps from the ground: docs/validation_ground.md
      - Validation on published data: docs/validation_published.md
      - Performance: docs/performance.md
      - Contributing: docs/contributing.md
      - Layout: docs/layout.md
      - Changelog: CHANGELOG.md
