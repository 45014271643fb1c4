name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  readme:
    name: The README's commands (${{ matrix.os }}, Python ${{ matrix.python }})
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install and train
        run: |
          python -m pip install --no-cache-dir -c constraints.txt .
          neuro-envs train jump-runner-3
      - name: Install and test
        run: |
          python -m pip install --no-cache-dir -c constraints.txt -e ".[dev]"
          pytest -n 2

  checks:
    name: All checks, with the CUDA kernels compiled
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      PIP_NO_CACHE_DIR: "1" # a second copy of torch's 3 GB would crowd the runner's disk
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  lowest:
    name: The main job on the lowest allowed versions
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -c constraints.txt hypothesis pytest uv
      - run: pytest -m slow -k lowest tests/install/test_versions.py
