//! The user manual. Start with [`first_hour`], and then read [`guide`].
//!
//! This module holds only documentation. Each page is a file of the repository's `docs` directory,
//! and its programs run as tests.

/// Makes a module of one page. The path leads through the link `dash/docs`, which `cargo package`
/// follows. A page whose programs need a feature is always shown, but tested only with it.
macro_rules! page {
    ($module:ident, $file:literal $(, needs $feature:literal)?) => {
        $(#[cfg(any(not(doctest), feature = $feature))])?
        #[doc = include_str!(concat!("../docs/", $file))]
        #[cfg_attr(not(doctest), doc = include_str!("manual_links.html"))]
        pub mod $module {}
    };
}

page!(analysis, "analysis.md");
page!(checkpoints, "checkpoints.md");
page!(clusters, "clusters.md");
page!(communication, "communication.md");
page!(errors, "errors.md");
page!(examples, "examples.md");
page!(fft, "fft.md", needs "fft");
page!(files, "files.md");
page!(first_hour, "first-hour.md");
page!(grids, "grids.md");
page!(guide, "guide.md");
page!(halos, "halos.md");
page!(hdf5, "hdf5.md", needs "hdf5");
page!(irregular, "irregular.md");
page!(matrices, "matrices.md");
page!(meshes, "meshes.md");
page!(mpi, "mpi.md", needs "mpi");
page!(particles, "particles.md");
page!(porting, "porting.md");
page!(profiling, "profiling.md");
page!(reproducibility, "reproducibility.md");
page!(series, "series.md", needs "hdf5");
page!(settings, "settings.md");
page!(solvers, "solvers.md");
page!(testing, "testing.md");
page!(threads, "threads.md");

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
