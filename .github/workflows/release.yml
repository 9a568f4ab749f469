# Makes the wheel, the archive and the runner image, and keeps them as artifacts of the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    # Linked against the runner's own glibc, the binary would not start on Ubuntu 22.04, Debian 12 or RHEL 9.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install maturin
        run: |
          . .ci/lib.sh
          apt_install python3-venv
          bash .ci/setup.d/release.sh
          echo "$TOOLS/bin" >> "$GITHUB_PATH"
        shell: bash

      - run: deploy/release.sh wheel dist

      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.arch }}
          path: dist
          if-no-files-found: error

  # A job in a container has no Docker.
  rest:
    needs: wheel
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v8
        with:
          name: wheel-${{ matrix.arch }}
          path: dist

      - name: Install the wheel, and test an agent with it
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index dist/*.whl
          cd "$(mktemp -d)"
          "$RUNNER_TEMP/venv/bin/gauntlet" init
          "$RUNNER_TEMP/venv/bin/gauntlet" plan apply

      - run: deploy/release.sh archive dist
      - run: deploy/release.sh image dist

      - uses: actions/upload-artifact@v7
        with:
          name: gauntlet-${{ matrix.arch }}
          path: dist
          if-no-files-found: error
