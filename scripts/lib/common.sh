# shellcheck shell=bash
# Sourced by every script: moves to the checkout's root, and offers messages, packages and the choice of an MPI.

# shellcheck disable=SC2034
CALLER_DIR=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
TARGET_ROOT=${CARGO_TARGET_DIR:-target}
[[ $TARGET_ROOT == /* ]] || TARGET_ROOT=$PWD/$TARGET_ROOT

say() { printf '==> %s\n' "$*" >&2; }
die() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}
have() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the running script.
usage() { (cd "$CALLER_DIR" && sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"); }

have cargo || PATH=$HOME/.cargo/bin:$PATH
have cargo || die "cargo is missing; install Rust from https://rustup.rs"

source scripts/lib/packages.sh
source scripts/lib/mpi.sh
