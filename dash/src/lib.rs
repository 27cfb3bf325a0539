//! Distributed arrays and algorithms that any thread may call.
//!
//! Every collective is matched across units by a name, never by the order of calls. An allocation
//! is matched by its ID, and everything else by the [`Context`] that it runs on, so threads with
//! their own names never interfere.
//!
//! ```
//! use dash::{Array, Distribution};
//!
//! // `dash::run` does the same with one unit for each MPI rank.
//! dash::run_in_process(4, |ctx| {
//!     let team = ctx.team();
//!     let mut table =
//!         Array::<u64>::with_distribution(team, "table", 10_000, Distribution::BlockCyclic(64))?;
//!     dash::generate(ctx, &mut table, |i| 3 * i as u64)?;
//!
//!     // Each query runs on some thread of every unit, and meets itself on the others.
//!     let hits = dash::par_map(ctx, [30, 3000], |ctx, least| {
//!         dash::find_if(ctx, &table, |&x| x >= least)
//!     })?;
//!     assert_eq!(
//!         hits.into_iter().collect::<dash::Result<Vec<_>>>()?,
//!         [Some(10), Some(1000)]
//!     );
//!     Ok(())
//! })?;
//! # dash::Result::Ok(())
//! ```
//!
//! Each item says whether it is *local* (involves no other unit), *one-sided* (reaches other units
//! without their help), *two-sided* (a send and its receive) or *collective* (every unit of the team
//! must call it).
//!
//! # Cargo features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `mpi` | on | the MPI transport, `Builder::run_on` for use inside an MPI program, and the `mpi` crate as `dash::mpi` |
//! | `any-mpi` | off | in place of `mpi`: the same transport, on the MPI that it finds at run time. It builds with Rust alone |
//! | `fft` | off | `Fft` and `RealFft`, distributed Fourier transforms on the crates `rustfft` and `realfft` |
//! | `hdf5` | off | `io::Hdf5` for datasets and attributes, and `io::Series` for frames that ParaView opens |
//! | `npz` | off | `io::Npy::member`, which reads the arrays of `.npz` files |
//! | `serde` | off | the `_serialized` broadcasts, gathers and sends, for any value that `serde` can write |
//! | `tracing` | off | spans and events under the target `dash` |
//!
//! The items of `mpi` and `hdf5` need system libraries, so build their docs locally:
//! `cargo doc --all-features`.

mod array;
mod axes;
#[cfg(feature = "fft")]
mod fft;
mod ghosts;
mod grouping;
mod halo;
mod handle;
pub mod io;
mod linalg;
mod list;
mod map;
mod padded;
mod pattern;
pub mod plumbing;
mod random;
mod renumbering;
mod shared;
mod solve;
mod space;
mod sparse;

pub use array::{Array, IndexMailer, Matrix, NArray, View, ViewMut, copy_between_teams};
pub use axes::{
    Axes, exclusive_scan_axis, for_each_lane, inclusive_scan_axis, max_axis, min_axis, reduce_axis,
    sum_axis,
};
#[cfg(any(feature = "mpi", feature = "any-mpi"))]
pub use dart::TeamCommunicator;
#[cfg(feature = "mpi")]
pub use dart::mpi;
pub use dart::{
    AccessPath, AllocId, Atomic, Builder, Context, Counters, Error, ErrorKind, GlobalMutex,
    GlobalPtr, Integer, JobInfo, Mailer, Op, Payload, Pending, Pod, Policy, Result, Service,
    Simulation, Tagged, Team, ThreadLevel, bytemuck, is_threaded, mailbox, par_for_each, par_map,
    run, run_in_process, serve, thread,
};
pub use dash_algorithms::algorithms::*;
pub use dash_algorithms::{Element, GlobalIndex, GlobalRange, GlobalRangeMut, Number, Ordered};
#[cfg(feature = "fft")]
pub use fft::{Fft, FftFloat, RealFft};
pub use ghosts::GhostPlan;
pub use grouping::{filter, filter_by_mask, reduce_by_key, unique};
pub use half::f16;
pub use halo::{Halo, HaloView, Stencil};
pub use handle::{Aggregator, Iter, ReadHandle, ShareHandle};
pub use io::types::Bool;
pub use linalg::{matmul, permute_axes, transpose, transpose_with};
pub use list::List;
pub use map::{AsKey, HashMap, Key, KeyMailer, MapSnapshot};
pub use ndarray;
pub use num_complex::Complex;
pub use padded::{
    Border, Colour, Deposit, Ghosted, Inside, Padded, RoundedDeposit, SweepInputs, Taps, exchange,
    exchange_all, exchange_while, prolong, restrict, restrict_scaled,
};
pub use pattern::{Axis, Coordinates, Distribution, IndexBox, Pattern, Region};
pub use random::Random;
pub use renumbering::Renumbering;
pub use shared::{Shared, SharedArray};
pub use solve::{
    Chebyshev, Convergence, Jacobi, SolveError, SolveErrorKind, Solver, unpreconditioned,
};
pub use space::{Bisection, CellList, Domain, ImagePlan, Images, Neighbours, Particle, Shell};
pub use sparse::{CompressedRows, RefillPlan, SparseMatrix};

// Only rustdoc reads the pages, so that editing one rebuilds nothing.
#[cfg(any(doc, doctest))]
pub mod manual;
