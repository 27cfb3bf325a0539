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
//!
//! | To | Start at |
//! |---|---|
//! | start a program | [`run`] under MPI, [`run_in_process`] without |
//! | reduce, broadcast, gather, and make teams | [`Context`] |
//! | allocate global memory, and put, get and update in it | [`Segment`] |
//! | send many small messages | [`mailbox`](fn@mailbox) |
//! | write a collective whose arguments are compared across units | [`Call`] |

// Each layer uses only those above it in this list.

// Basics.
mod base;
mod sync;

// Shared memory.
mod memory;

// Cores, limits and launchers.
mod machine;

// What runs the threads of a deterministic simulation, and what the program's own threads see of it.
mod scheduler;
pub mod thread;

// Messages.
mod wire;

// What carries them.
mod transport;

// Wakers and tasks.
mod waiting;

// Where the time goes.
mod profile;

// What a message can be about. Each part has its own lock.
mod failure;
mod matching;
mod owner;

// The wiring of all these, and the threads that drive it.
mod engine;

// Collectives in the order of their names.
mod stream;

// What programs call.
mod collective;
mod mailbox;
mod runtime;
mod segment;
mod work;

pub use base::counters::Counters;
pub use base::error::{Error, ErrorKind, Result};
pub use base::id::AllocId;
pub use base::settings::ThreadLevel;
pub use bytemuck::{self, Pod};
pub use collective::call::Call;
pub use engine::pending::Pending;
pub use machine::site::{AccessPath, JobInfo};
pub use mailbox::mailer::{Mailer, mailbox};
pub use memory::word::{Atomic, Integer, Op};
pub use runtime::builder::{Builder, is_threaded, run};
pub use runtime::simulation::{Simulation, run_in_process};
pub use segment::mutex::GlobalMutex;
pub use segment::owned::Segment;
pub use segment::pointer::GlobalPtr;
pub use segment::reach::Piece;
pub use segment::read::ReadAccess;
pub use segment::share::ShareAccess;
pub use stream::context::{Context, Policy, Tagged};
pub use stream::header::{Arg, fingerprint};
pub use stream::team::Team;
/// The `mpi` crate, in the version that [`Builder::run_on`] takes.
#[cfg(feature = "mpi")]
pub use transport::mpi::bindings as mpi;
pub use wire::payload::Payload;
pub use work::map::{par_for_each, par_map};
pub use work::service::{Service, serve};

// What the crates above build on. It may change in any release, so they ask for this exact version.
#[doc(hidden)]
pub use {
    collective::lookout::Lookout,
    collective::neighbours::Posted,
    collective::plan::Plan,
    collective::witnesses::{Probe, Role, WitnessList, Witnesses},
    collective::workers::Workers,
    machine::census::Bystander,
    mailbox::{
        outlet::{DirectLanes, Outlet},
        records,
    },
    profile::Stopwatch,
    segment::{gather::Gather, shared::SharedSegment},
};
