version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - forbidigo
    - intrange
    - misspell
    - nilerr
    - unconvert
    - wastedassign
  settings:
    forbidigo:
      forbid:
        - pattern: ^(debug\.Set\w+|os\.(Setenv|Unsetenv|Chdir|Exit)|signal\.(Notify\w*|Ignore|Reset)|(syscall|unix)\.(Setrlimit|Umask)|log\.Set\w+)$
          msg: the process belongs to the command, not to a library
  exclusions:
    rules:
      - linters: [forbidigo]
        path: (^|/)(cmd|internal/testing)/|_test\.go$
    presets:
      # Unchecked Close and Print calls. Files that hold results check theirs.
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
