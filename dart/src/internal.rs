//! What `dash-algorithms` and `dash` need from the runtime, and programs do not.
//!
//! It may change in any release, so those crates ask for this exact version. `dash` re-exports none
//! of it. Methods come as extension traits, since an inherent method would travel with its type to
//! every user of `dash`, and a trait's method is out of reach until the trait is imported.

// Extension traits, each beside the type that it extends.
pub use crate::base::error::ErrorExt;
pub use crate::collective::call::CallExt;
pub use crate::collective::delivery::ExchangeExt;
pub use crate::collective::entry::{EnterExt, Entered};
pub use crate::collective::neighbours::PostExt;
pub use crate::collective::scan::{ScanExt, Scanned};
pub use crate::collective::stream::context::ContextExt;
pub use crate::collective::stream::team::TeamExt;
pub use crate::engine::pending::PendingExt;
pub use crate::memory::word::OpExt;
pub use crate::segment::owned::SegmentExt;
pub use crate::segment::read::ReadExt;
pub use crate::segment::share::AtomicExt;
pub use crate::segment::share::ShareExt;
pub use crate::work::mailbox::phase::MailboxExt;

// Types and functions.
pub use crate::base::gcd::gcd;
pub use crate::collective::index_plan::IndexPlan;
pub use crate::collective::lookout::Lookout;
pub use crate::collective::neighbours::Exchange;
pub use crate::collective::swap::{Flow, Swap, SwapLane};
pub use crate::collective::two_levels::takes_two_levels;
pub use crate::collective::witnesses::{Probe, Role, WitnessList, Witnesses};
pub use crate::collective::workers::Workers;

pub use crate::segment::gather::Gather;
pub use crate::segment::parts::PartLens;
pub use crate::segment::shared::SharedSegment;
pub use crate::sys::census::Bystander;
pub use crate::sys::pages::ask_for_huge_pages;
pub use crate::sys::{CACHE_LINE, files, prefetch};
pub use crate::work::mailbox::records;
pub use crate::work::mailbox::send_buffers::{DirectLanes, SendBuffers};
