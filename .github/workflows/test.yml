name: Test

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
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"] # the first gets mitmproxy 11 and openai 2, the second their successors
    env:
      TORCH: torch==2.13.0
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Allow user namespaces, for the sandboxes of bubblewrap and Chromium
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install fonts
        run: bash .ci/apt-install fonts-liberation fonts-dejavu-core
      - name: Install torch's CPU build, where pip would take the one for CUDA
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv/bin/python --torch-backend cpu "$TORCH"
      - run: make test
