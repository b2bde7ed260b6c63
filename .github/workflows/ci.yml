name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tox:
    runs-on: ubuntu-latest
    # audits/xfails.toml lists what this release's drivers cannot do.
    container:
      image: debian:12
      # Reaps the processes that the isolation tests orphan.
      options: --init
    timeout-minutes: 45
    steps:
      # audits/released reads the last release from the history. Without git, the action would fetch only the files.
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
      - run: .ci/run -m more
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports/
