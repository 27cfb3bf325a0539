//! DART, the runtime under DASH: teams, contexts, collectives and global memory that any thread may use.
//!
//! Every collective is matched across units by a name that the program gives, never by the order of arrival. Most programs
//! want the `dash` crate, which offers the global memory as arrays, adds algorithms, and re-exports what they need from
//! here.
//!
//! ```
//! let sums = dart::run_in_process(4, |ctx| ctx.all_reduce(ctx.team().unit(), |a, b| a + b)).unwrap();
//! assert_eq!(sums, [6; 4]);
//! ```

// Each layer uses only those above it in this list.

// Basics.
mod counters;
mod error;
mod id;
mod members;
mod notice;
mod panics;
mod settings;
mod sync;

// This machine.
mod cores;
mod launcher;
mod memory;
mod pool;
mod site;

// Messages.
mod transport;
mod wire;

// Delivery and waiting.
mod engine;
mod pending;

// Matching by name.
mod context;
mod matching;
mod team;

// What programs call.
mod collective;
mod runtime;
mod segment;

pub use bytemuck::{self, Pod};
pub use context::{Context, Policy};
pub use counters::Counters;
pub use error::{Error, ErrorKind, Result};
pub use id::AllocId;
pub use memory::word::{Atomic, Integer, Op};
pub use pending::Pending;
pub use runtime::builder::{Builder, is_threaded, run};
pub use runtime::simulation::{Simulation, run_in_process};
pub use segment::mutex::GlobalMutex;
pub use segment::pointer::GlobalPtr;
pub use settings::ThreadLevel;
pub use site::{AccessPath, JobInfo};
pub use team::Team;
/// The `mpi` crate, in the version that [`Builder::run_on`] takes.
#[cfg(feature = "mpi")]
pub use transport::mpi::bindings as mpi;

// What the crates above build on. It may change in any release, so they ask for this exact version.
#[doc(hidden)]
pub use {
    collective::call::{Call, Lookout},
    collective::neighbours::Posted,
    collective::workers::Workers,
    matching::header::{Arg, fingerprint},
    segment::{owned::Segment, read::ReadAccess, share::ShareAccess, shared::SharedSegment, window::Piece},
};
