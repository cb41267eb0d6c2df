version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - intrange
    - misspell
    - nilerr
    - unconvert
    - wastedassign
  exclusions:
    presets:
      # Unchecked Close and Print calls. Files that hold results check theirs.
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
