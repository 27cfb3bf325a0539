name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # Debian 12 has the MPI versions that the lanes are named for; the two test hosts need namespaces.
    container:
      image: rust:1-bookworm
      options: --cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt apparmor=unconfined --shm-size 1g
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  # Neither job below has run yet, so they may fail without failing the workflow. Remove that once they have passed.
  arm:
    name: ARM Linux (untested)
    runs-on: ubuntu-24.04-arm
    continue-on-error: true
    timeout-minutes: 45
    container:
      image: rust:1-bookworm
      options: --cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt apparmor=unconfined --shm-size 1g
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test

  macos:
    name: macOS without MPI (untested)
    runs-on: macos-latest
    continue-on-error: true
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --package dash-pgas --no-default-features --features fft,npz,tracing --lib --examples
      - run: cargo run --locked --package dash-pgas --no-default-features --example threaded_search 100000
