# shellcheck shell=bash
# Installs system packages where that is possible, and says what to install where it is not.

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif [[ -t 0 ]]; then
        sudo "$@"
    else
        sudo -n "$@"
    fi
}

# install_packages DEBIAN_PACKAGE...: fails unless all are there afterwards.
install_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if have apt-get && as_root true 2>/dev/null; then
        say "installing ${missing[*]}"
        # A stale index may still serve, so only the install decides.
        [[ -n ${index_is_fresh:-} ]] || as_root apt-get update -qq >&2 || true
        index_is_fresh=1
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" \
            >/dev/null && return
    fi
    say "cannot install packages here. On Debian or Ubuntu: sudo apt-get install ${missing[*]}"
    return 1
}

have_libclang() {
    local pattern
    [[ -n ${LIBCLANG_PATH:-} ]] && return
    for pattern in '/usr/lib/llvm-*/lib/libclang.so' '/usr/lib*/libclang.so*' '/usr/local/lib/libclang.so*' \
        '/Library/Developer/CommandLineTools/usr/lib/libclang.dylib'; do
        compgen -G "$pattern" >/dev/null && return
    done
    return 1
}

# The mpi crate generates its bindings with libclang.
ensure_libclang() { have_libclang || install_packages libclang-dev; }

# Finds or installs an HDF5, and names Debian's serial one in HDF5_DIR. Installing PETSc, now or later, makes the
# parallel one pkg-config's choice, and that would tie every build to Open MPI.
ensure_hdf5() {
    local directory
    [[ -z ${HDF5_DIR:-} ]] || return 0
    if have dpkg-query && install_packages libhdf5-dev pkg-config; then
        for directory in /usr/lib/*/hdf5/serial; do export HDF5_DIR=$directory; done
    else
        pkg-config --exists hdf5 2>/dev/null
    fi
}

# install_conda PREFIX SPEC: a conda-forge package in a prefix of its own.
install_conda() {
    [[ -e $1/.complete ]] && return
    if ! have micromamba; then
        say "cannot install $2 from conda-forge: micromamba is missing"
        return 1
    fi
    say "installing $2 from conda-forge into $1"
    rm -rf "$1"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2" >&2 &&
        touch "$1/.complete"
}

# install_pypi PREFIX SPEC...: packages from PyPI in a virtual environment of their own.
install_pypi() {
    [[ -e $1/.complete ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv || return
    say "installing ${*:2} from PyPI into $1"
    python3 -m venv --clear "$1" && "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2 &&
        touch "$1/.complete"
}
