//! What the launcher's environment tells.

use crate::base::notice::notice;

/// For a world of one unit: says so, with `cause`, if a launcher started more ranks.
pub(crate) fn note_lone_unit(cause: &str) {
    let number = |name| std::env::var(name).ok()?.parse::<usize>().ok();
    for (size, rank) in [("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"), ("PMI_SIZE", "PMI_RANK")] {
        if let (Some(ranks @ 2..), Some(0)) = (number(size), number(rank)) {
            return notice(format_args!("{ranks} ranks were started, but each runs the program alone: {cause}."));
        }
    }
}
