# shellcheck shell=bash
# Chooses one of the MPIs that DASH is tested on, each with a target directory of its own.

# shellcheck disable=SC2034
ALL_MPIS=(openmpi mpich openmpi5 mpich5)

# use_mpi NAME: installs it if need be, then exports MPICC, MPIRUN and CARGO_TARGET_DIR. Fails if it cannot be had.
# NAME is one of ALL_MPIS; `intel`; `system`, for the mpicc and mpirun on the path; or `none`. Only for the feature
# `any-mpi` there is `mpich5-abi`: MPICH 5 through the binary interface of the MPI 5 standard.
use_mpi() {
    choose_mpi "$1" || return
    export CARGO_TARGET_DIR=$TARGET_ROOT/mpi/$1
    seed_target_dir
}

# choose_mpi NAME: the same, but it leaves the target directory alone.
choose_mpi() {
    local prefix=$TARGET_ROOT/conda/$1
    MPI_LIBRARY_DIR='' MPI_ENVIRONMENT=()
    case $1 in
    none) ;;
    system)
        export MPICC=mpicc MPIRUN=mpirun
        { have mpicc && have mpirun; } || install_packages libopenmpi-dev openmpi-bin || return
        ;;
    openmpi)
        export MPICC=mpicc.openmpi MPIRUN=mpirun.openmpi
        install_packages libopenmpi-dev openmpi-bin || return
        ;;
    mpich)
        export MPICC=mpicc.mpich MPIRUN=mpirun.mpich
        install_packages libmpich-dev mpich || return
        ;;
    openmpi5 | mpich5)
        export MPICC=$prefix/bin/mpicc MPIRUN=$prefix/bin/mpirun
        # conda's wrappers would call conda's compiler.
        export OMPI_CC=${CC:-gcc} MPICH_CC=${CC:-gcc}
        MPI_LIBRARY_DIR=$prefix/lib
        install_conda "$prefix" "${1%5}=5" || return
        # Debian's name for the library, so that a program built for its MPICH 4 runs on this one.
        [[ $1 != mpich5 ]] || ln -sf libmpi.so.12 "$prefix/lib/libmpich.so.12"
        ;;
    mpich5-abi)
        choose_mpi mpich5 || return
        MPICC+=_abi
        MPI_ENVIRONMENT=("DASH_MPI_LIBRARY=$MPI_LIBRARY_DIR/libmpi_abi.so.1")
        ;;
    intel)
        prefix=$TARGET_ROOT/pypi/intel
        export MPICC=$prefix/bin/mpicc MPIRUN=$prefix/bin/mpiexec I_MPI_ROOT=$prefix
        MPI_LIBRARY_DIR=$prefix/lib
        # Of its libfabric's providers, TCP is the one that can be kept on one network device.
        MPI_ENVIRONMENT=(FI_PROVIDER=tcp "FI_PROVIDER_PATH=$prefix/lib")
        install_pypi "$prefix" impi_rt==2021.18.1 impi-devel==2021.18.1 || return
        ln -sf libmpi.so.12 "$prefix/lib/libmpich.so.12"
        ;;
    *) die "no MPI is called '$1'; choose from ${ALL_MPIS[*]} mpich5-abi intel system none" ;;
    esac
    [[ $1 == none ]] || ensure_libclang
}

# A new MPI starts from a copy of another's build, so that only mpi-sys and what depends on it are compiled again.
seed_target_dir() {
    local other draft=$TARGET_ROOT/mpi/.draft
    [[ -d $CARGO_TARGET_DIR ]] && return
    for other in "$TARGET_ROOT"/mpi/*/debug; do
        [[ -d $other ]] || continue
        # mpi-sys does not notice a change of MPICC, so the copy gets its name only once that crate is gone.
        rm -rf "$draft" && mkdir "$draft" && cp -a "$other" "${other%/*}/CACHEDIR.TAG" "$draft" &&
            cargo clean --quiet --package mpi-sys --target-dir "$draft" && mv "$draft" "$CARGO_TARGET_DIR"
        break
    done
    return 0
}

# with_mpi_libraries COMMAND...: runs a program that was linked against the chosen MPI.
with_mpi_libraries() {
    if [[ -n $MPI_LIBRARY_DIR ]]; then
        LD_LIBRARY_PATH=$MPI_LIBRARY_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
            env ${MPI_ENVIRONMENT[@]+"${MPI_ENVIRONMENT[@]}"} "$@"
    else
        "$@"
    fi
}

# built_test NAME CARGO_ARGUMENT...: builds, and prints the path of the test binary NAME.
built_test() {
    local name=$1
    shift
    cargo build --locked --message-format=json-render-diagnostics --test "$name" "$@" |
        sed -n "s|.*\"executable\":\"\([^\"]*/deps/$name-[^\"]*\)\".*|\1|p"
}
