name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # weekly, on the newest libraries
  workflow_dispatch:
    inputs:
      newest:
        description: Lift the upper version limits
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ hashFiles('course_utils/loading/pins.toml') }}
      - name: Lift the upper version limits, to find claims that have stopped being true
        if: github.event_name == 'schedule' || inputs.newest
        run: sed -i -E 's/,<[0-9.]+$//' environment.yml
      - name: Allow the user namespaces that the grading sandbox needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - name: Resolve the dependencies for the other platforms
        run: pipx install uv && .venv/bin/python tools/check_platforms.py
      - name: Run each cell twice, and then backwards
        if: github.event_name == 'schedule' || inputs.newest
        run: python3 run.py test -m rerun --dist load
      - name: Run the worked examples
        if: github.event_name == 'schedule' || inputs.newest
        run: python3 run.py test -m examples

  # The tool without the course, on the oldest libraries that it allows.
  oldest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - run: pipx install uv && tools/oldest_libraries.sh

  # The pip route, and the chapters with their exercises.
  laptops:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, python: "3.11" }
          - { os: windows-latest, python: "3.14" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ runner.os }}-${{ hashFiles('course_utils/loading/pins.toml') }}
      - run: python run.py test notebooks --numprocesses 0 # 7 GB do not hold two chapters
