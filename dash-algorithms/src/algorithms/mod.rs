//! The algorithms. All are collective, and a call waits only for the units whose data it needs.
//!
//! So `fill`, `generate` and `for_each` send no message, nor do `zip`, `transform` and `copy` if
//! their ranges have one layout. A bad argument is an error at once on the unit that passed it,
//! which changes no element. If other units pass other arguments, the context's next call that
//! communicates fails, and names the first call that differed.
//!
//! Ranges, needles, initial values and types are compared across units. Closures cannot be. On the
//! thread of `run`, in an item of `par_map` or `serve`, and on a [tagged](dart::Context::tagged)
//! context they may differ by unit. Anywhere else, those of searches, reductions, scans and sorts
//! are also called on a few elements of other units, and a different value there is a
//! [`Mismatch`](dart::ErrorKind::Mismatch).
//!
//! The `try_` forms take closures that return a `Result`. A unit whose closure failed gets the
//! error of its earliest failing element, and the others get
//! [`PeerFailed`](dart::ErrorKind::PeerFailed) with that text. Elements that were written before
//! the failure stay written.

mod copy;
mod count;
mod extreme;
mod fill;
mod norm;
mod reduce;
mod reproducible;
mod running_sum;
pub(crate) mod scan;
mod search;
mod sum;
mod transform;

pub use copy::{collect, collect_on, copy, copy_if};
pub use count::{count_if, histogram};
pub use extreme::{max, max_element, max_element_by_key, min, min_element, min_element_by_key};
pub use fill::{
    fill, for_each, for_each_indexed, generate, try_for_each, try_for_each_indexed, try_generate,
};
pub use norm::norm;
pub use reduce::{reduce, transform_reduce, try_transform_reduce};
pub use reproducible::{reproducible_dot, reproducible_norm, reproducible_sum};
pub use running_sum::{exclusive_sum, inclusive_sum};
pub use scan::{exclusive_scan, inclusive_scan};
pub use search::{
    all_of, any_of, equal, find, find_if, find_if_async, mismatch, none_of, try_find_if,
};
pub use sum::{Float, conjugate_dot, dot, sum};
pub use transform::{transform, transform2, try_transform, try_transform2, try_zip_with, zip_with};

pub use crate::selection::quantiles::{median, nth_smallest, quantiles};
pub use crate::selection::search_sorted::{SearchSide, search_sorted};
pub use crate::selection::top::top_k;
pub use crate::sort::stable::{argsort, argsort_by_key, stable_sort_by, stable_sort_by_key};
pub use crate::sort::{sort, sort_by, sort_by_key};
pub use crate::zip::{Fields, Indices, Items, Operands, Output, indices, try_zip, zip, zip_reduce};
