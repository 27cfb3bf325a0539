//! DART, the runtime under DASH: teams, contexts, collectives and global memory that any thread may
//! use.
//!
//! Every collective is matched across units by a name that the program gives, never by the order of
//! arrival. Most programs want the `dash` crate, which offers the global memory as arrays, adds
//! algorithms, and re-exports what they need from here.
//!
//! ```
//! let sums =
//!     dart::run_in_process(4, |ctx| ctx.all_reduce(ctx.team().unit(), |a, b| a + b)).unwrap();
//! assert_eq!(sums, [6; 4]);
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | start a program | [`run`] under MPI, [`run_in_process`] without |
//! | reduce, broadcast, gather, and make teams | [`Context`] |
//! | allocate global memory, and put, get and update in it | [`Segment`] |
//! | send many small messages | [`mailbox`](fn@mailbox) |
//! | write a collective whose arguments are compared across units | [`Call`] |

// Each layer uses only those above it in this list.

// Errors, names and settings.
mod base;

// What wraps the kernel.
mod sys;

// Locks, atomics and the clock, which a loom model replaces.
mod sync;

// The heap that the units of a node share.
mod memory;

// Threads, and the scheduler that runs them in a deterministic simulation.
pub mod thread;

// Messages, and what carries them.
mod transport;

// Where the time goes.
mod profile;

// Waiting, matching messages to calls, serving requests, and failures.
mod engine;

// Teams, contexts, and the calls that all their units make.
mod collective;

// Global memory.
mod segment;

// Work items, services and mailboxes.
mod work;

// Start-up and shutdown.
mod runtime;

// Jobs in one process.
mod sim;

// What the crates above build on.
#[doc(hidden)]
pub mod internal;

pub use base::counters::Counters;
pub use base::error::{Error, ErrorKind, Result};
pub use base::id::AllocId;
pub use base::settings::ThreadLevel;
pub use bytemuck::{self, Pod};
pub use collective::call::Call;
#[cfg(has_mpi)]
pub use collective::communicator::TeamCommunicator;
pub use collective::stream::context::{Context, Policy, Tagged};
pub use collective::stream::header::{Arg, fingerprint};
pub use collective::stream::team::Team;
pub use engine::pending::Pending;
pub use engine::site::{AccessPath, JobInfo};
pub use memory::word::{Atomic, Integer, Op};
pub use runtime::builder::{Builder, is_threaded, run};
pub use segment::map::Piece;
pub use segment::mutex::GlobalMutex;
pub use segment::owned::Segment;
pub use segment::pointer::GlobalPtr;
pub use segment::read::ReadAccess;
pub use segment::share::ShareAccess;
pub use sim::simulation::{Simulation, run_in_process};
/// The `mpi` crate, in the version that [`Builder::run_on`] takes.
#[cfg(feature = "mpi")]
pub use transport::mpi::bindings as mpi;
pub use transport::wire::payload::Payload;
pub use work::mailbox::mailer::{Mailer, mailbox};
pub use work::map::{par_for_each, par_map};
pub use work::service::{Service, serve};
