name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Check against the baseline
        run: make replay REPORT="$RUNNER_TEMP/check.md"
      - name: Put the check's table in the job summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/check.md" ]; then
            cat "$RUNNER_TEMP/check.md" >> "$GITHUB_STEP_SUMMARY"
          fi
      # Real proxies and agents run in a network namespace, which Ubuntu allows only to root.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
