//! What the baselines of grid codes share: two ranks that each hold a slab, with a ghost layer on
//! both sides.

use mpi::point_to_point::send_receive_into;
use mpi::traits::Communicator;

use crate::job::Job;

/// Refreshes the ghost layers of `slab`, whose layers have `len` cells. Unless the axis
/// `is_periodic`, only those between the two ranks change.
pub fn exchange_layers(job: &Job, slab: &mut [f64], len: usize, is_periodic: bool) {
    let (other, end) = (job.world.process_at_rank(1 - job.rank() as i32), slab.len());
    for is_upper_end in [job.rank() == 0, job.rank() == 1]
        .into_iter()
        .take(1 + usize::from(is_periodic))
    {
        let (first, second) =
            slab[if is_upper_end { end - 2 * len } else { 0 }..][..2 * len].split_at_mut(len);
        let (own, ghost) = if is_upper_end {
            (first, second)
        } else {
            (second, first)
        };
        send_receive_into(own, &other, ghost, &other);
    }
}

/// Refreshes the ghosts at both ends of each periodic row of `len` cells, each of which has `WIDTH`
/// numbers.
pub fn wrap_rows<const WIDTH: usize>(slab: &mut [f64], len: usize) {
    for row in slab.as_chunks_mut::<WIDTH>().0.chunks_mut(len) {
        (row[0], row[len - 1]) = (row[len - 2], row[1]);
    }
}
