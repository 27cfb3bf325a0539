//! Sets `has_mpi` for either MPI feature, and stops a build that would keep a linked MPI which is no
//! longer the chosen one.
//!
//! The crate `mpi-sys` looks for MPI once, and does not notice when `MPICC` changes. So this script
//! looks again, and writes an assertion that the bindings have the version of the `mpi.h` that it
//! finds.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_mpi)");
    if cfg!(any(feature = "mpi", feature = "any-mpi")) {
        println!("cargo::rustc-cfg=has_mpi");
    }
    #[cfg(feature = "mpi")]
    chosen::check();
}

#[cfg(feature = "mpi")]
mod chosen {
    use std::path::{Path, PathBuf};

    /// What chooses an MPI, and what changes when a module or an environment brings another
    /// `mpicc`. `PATH` is left out: an editor's and a terminal's often differ, and each would then
    /// rebuild what the other has built.
    const VARIABLES: [&str; 6] = [
        "MPICC",
        "MPI_PKG_CONFIG",
        "CRAY_MPICH_DIR",
        "LOADEDMODULES",
        "SPACK_LOADED_HASHES",
        "CONDA_PREFIX",
    ];

    struct Mpi {
        /// The MPI whose binary interface it has.
        family: &'static str,
        version: String,
        macros: Vec<(&'static str, u32)>,
    }

    pub fn check() {
        for variable in VARIABLES {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        let mut code = String::new();
        if let Some(header) = find_header()
            && let Some(mpi) = identify(&header)
        {
            println!("cargo::rerun-if-changed={}", header.display());
            // For the build script of `dash`.
            println!("cargo::metadata=family={}", mpi.family);
            code = assertion(&mpi, &header);
        }
        let out_dir = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
        std::fs::write(out_dir.join("chosen_mpi.rs"), code).expect("OUT_DIR is writable");
    }

    fn find_header() -> Option<PathBuf> {
        let library = build_probe_mpi::probe().ok()?;
        library
            .include_paths
            .iter()
            .map(|directory| directory.join("mpi.h"))
            .find(|header| header.exists())
    }

    /// `None` for an MPI that derives from neither Open MPI nor MPICH.
    fn identify(header: &Path) -> Option<Mpi> {
        let text = std::fs::read_to_string(header).ok()?;
        let defined = |name: &'static str| {
            let value =
                text.lines().find_map(
                    |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                        ["#define", defined, value] if defined == name => value.parse::<u32>().ok(),
                        _ => None,
                    },
                );
            Some((name, value?))
        };
        if let Some(number) = defined("MPICH_NUMVERSION") {
            let version = format!("{}.{}", number.1 / 10_000_000, number.1 / 100_000 % 100);
            return Some(Mpi {
                family: "MPICH",
                version,
                macros: vec![number],
            });
        }
        let major = defined("OMPI_MAJOR_VERSION")?;
        let minor = defined("OMPI_MINOR_VERSION")?;
        let release = defined("OMPI_RELEASE_VERSION")?;
        let version = format!("{}.{}.{}", major.1, minor.1, release.1);
        Some(Mpi {
            family: "Open MPI",
            version,
            macros: vec![major, minor, release],
        })
    }

    /// The bindings of another family lack the macros. Each has a stand-in, which the import hides
    /// if it can.
    fn assertion(mpi: &Mpi, header: &Path) -> String {
        let message = format!(
            "the crate mpi-sys was built for another MPI than the one that is chosen now, which \
             is {} {} ({}). Run `cargo clean --package mpi-sys`, with `--release` for a release \
             build, and build again.",
            mpi.family,
            mpi.version,
            header.display()
        );
        let mut stand_ins = String::new();
        let mut is_chosen = String::from("true");
        for (name, value) in &mpi.macros {
            stand_ins += &format!("const {name}: u32 = u32::MAX;\n");
            is_chosen += &format!(" && {name} == {value}");
        }
        format!(
            "#[allow(unused, clippy::all)]\nconst _: () = {{\n{stand_ins}{{\nuse \
             ::mpi::ffi::*;\nassert!({is_chosen}, \"{{}}\", {message:?});\n}}\n}};\n"
        )
    }
}
