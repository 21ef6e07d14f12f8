name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      NERF_REQUIRE_BROWSER: ${{ matrix.os == 'ubuntu-latest' && '1' || '' }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - name: Install bubblewrap, which Ubuntu's runners don't let make namespaces at first
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
      - run: test -z "$(git status --porcelain)"

  # Windows has no make, so these are the plain commands of docs/install.md.
  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - name: Allow long paths, which Orbax needs
        run: reg add HKLM\SYSTEM\CurrentControlSet\Control\FileSystem /v LongPathsEnabled /t REG_DWORD /d 1 /f
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: python -m venv .venv
      - run: .venv\Scripts\python -m pip install -r requirements.txt -e .
      - run: .venv\Scripts\python -m pytest
      - run: .venv\Scripts\python -m pytest --nbval-lax --nbval-current-env notebooks

  weekly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        target:
          - test-stacks STACKS=colab
          - test-stacks STACKS=python311
          - test-stacks STACKS=newest
          - test-installs
          - test-full
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - name: Install bubblewrap, which Ubuntu's runners don't let make namespaces at first
        run: |
          sudo apt-get update -qq && sudo apt-get install -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}
