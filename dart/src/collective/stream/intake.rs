//! Where the long data that a unit receives ends up.

use smallvec::SmallVec;

/// The sender and the length of each run of bytes that a unit awaits.
pub(crate) type Runs = SmallVec<[(usize, usize); 4]>;

/// Gets the place of a run in the list, an offset in that run, and the bytes from there on.
pub(crate) type Sink<'a> = dyn FnMut(usize, usize, &[u8]) + 'a;

pub(super) enum Intake<'a, 'r> {
    /// The destination of each run, with its sender.
    Rooms(&'a mut [(usize, &'r mut [u8])]),
    Sink {
        sink: &'a mut Sink<'r>,
        element_size: usize,
    },
}

impl Intake<'_, '_> {
    pub fn put(&mut self, place: usize, offset: usize, bytes: &[u8]) {
        match self {
            Intake::Rooms(rooms) => rooms[place].1[offset..][..bytes.len()].copy_from_slice(bytes),
            Intake::Sink { sink, .. } => sink(place, offset, bytes),
        }
    }
}
