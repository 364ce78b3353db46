# These use the tools in .venv. Run `make setup`, then `.venv/bin/pre-commit install`.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: format, name: format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, types: [python], pass_filenames: false}
      - {id: layers, name: layers, entry: .venv/bin/lint-imports, language: system, types: [python], pass_filenames: false}
