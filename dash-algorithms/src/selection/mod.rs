//! Finding elements by their place in the order, without sorting or changing the range.

mod places;
pub(crate) mod quantiles;
pub(crate) mod search_sorted;
pub(crate) mod top;
