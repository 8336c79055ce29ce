name: Tests

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "0 5 * * 1" # a new torch can break an unchanged gmapkit

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", torch: "torch==2.13.0" }
          - { python: "3.13", torch: "torch" } # the newest
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash tests/run
        env:
          GMAPKIT_TORCH: ${{ matrix.torch }}
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
