//! What the whole-system tests and the benchmarks share: a launcher of MPI jobs on one host or
//! several.
//!
//! ```no_run
//! # use dash_system_tests::{Lane, Place};
//! let lane = Lane::open(Place::TwoHosts).unwrap();
//! lane.example("heat")
//!     .ranks(4)
//!     .args(["--size", "64", "--steps", "10"])
//!     .run()
//!     .assert_success();
//! ```

mod launcher;

pub use launcher::{
    Hosts, Job, Lane, Mpi, Outcome, Place, Placement, Running, Scratch, Signal, built,
    launcher_rank,
};
