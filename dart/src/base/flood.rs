//! To whom a unit passes news that a whole team must hear.

/// In a team of up to this size, the unit that has news tells everybody itself.
const MOST_TOLD_DIRECTLY: usize = 32;

/// Whether news floods a team of `size` units: each passes it on, once.
pub(crate) fn is_flooded(size: usize) -> bool {
    size > MOST_TOLD_DIRECTLY
}

/// Those that unit `me` tells. A flood takes log2(size) steps, and as many separate ways lead to
/// each unit, so a few that have died or stand still do not stop it.
pub(crate) fn listeners(me: usize, size: usize) -> impl Iterator<Item = usize> {
    let next = move |&distance: &usize| {
        Some(if is_flooded(size) {
            2 * distance
        } else {
            distance + 1
        })
    };
    std::iter::successors(Some(1), next)
        .take_while(move |&distance| distance < size)
        .map(move |distance| (me + distance) % size)
}
