//! The MPI operations under way. One call tests them all.

use std::ffi::c_int;

use super::comm::Operation;
use super::staging::StagingBuffers;
use super::table::{Code, Handle, Status, mpi};
use crate::base::error::Result;

/// Each operation has a label, which says what it is for.
pub(super) struct Operations<L> {
    /// `requests[i]` belongs to `entries[i]`, which holds its label and the buffer that MPI is
    /// using.
    requests: Vec<Handle>,
    entries: Vec<(L, StagingBuffers)>,
    places: Vec<c_int>,
    statuses: Vec<Status>,
}

/// What a finished operation leaves. The sender and the length are those of a receive.
pub(super) struct Finished {
    pub buffer: StagingBuffers,
    pub from: usize,
    pub len: usize,
}

impl<L> Operations<L> {
    pub fn new() -> Self {
        Operations {
            requests: Vec::new(),
            entries: Vec::new(),
            places: Vec::new(),
            statuses: Vec::new(),
        }
    }

    pub fn add(&mut self, label: L, operation: Operation) {
        let (request, buffer) = operation.into_parts();
        self.requests.push(request);
        self.entries.push((label, buffer));
    }

    pub fn labels(&self) -> impl Iterator<Item = &L> {
        self.entries.iter().map(|(label, _)| label)
    }

    /// Removes the operations that have ended, and adds them to `ended`: with `None` if they
    /// failed. With `oldest_only` it uses `MPI_Test` on the oldest alone. Open MPI then reports a
    /// message in the very call that receives it, and not in the next.
    pub fn test(
        &mut self,
        oldest_only: bool,
        is_receive: fn(&L) -> bool,
        ended: &mut Vec<(L, Option<Finished>)>,
    ) -> Result<()> {
        let mpi = mpi();
        let layout = &mpi.abi.status;
        let len = self.requests.len();
        let mut count = 0;
        self.places.resize(len, 0);
        self.statuses.resize(len, Status::default());
        let code = if oldest_only && len > 0 {
            let code = mpi.MPI_Test(&mut self.requests[0], &mut count, &mut self.statuses[0]);
            self.places[0] = 0;
            layout.set_error(&mut self.statuses[0], code.value);
            code
        } else {
            mpi.test_some(
                &mut self.requests,
                &mut count,
                &mut self.places,
                &mut self.statuses,
            )
        };
        if count <= 0 && code.is_success() {
            return Ok(());
        }
        let reported = &self.places[..count.clamp(0, len as c_int) as usize];
        let first = ended.len();
        // After a rank's death, a receive from any source is reported but stays under way.
        for place in (0..len).rev() {
            if self.requests[place] != mpi.abi.request_null {
                continue;
            }
            self.requests.remove(place);
            let (label, buffer) = self.entries.remove(place);
            let status = reported
                .iter()
                .position(|&other| other as usize == place)
                .map(|at| &self.statuses[at]);
            let Some(status) =
                status.filter(|status| code.is_success() || layout.error_of(status) == 0)
            else {
                // A failed operation's buffer may yet be touched.
                std::mem::forget(buffer);
                ended.push((label, None));
                continue;
            };
            let len = if is_receive(&label) {
                mpi.bytes_in(status)
            } else {
                0
            };
            ended.push((
                label,
                Some(Finished {
                    buffer,
                    from: layout.source_of(status),
                    len,
                }),
            ));
        }
        ended[first..].reverse();
        if code.is_success() {
            return Ok(());
        }
        let statuses = &self.statuses[..reported.len()];
        let mut causes = statuses.iter().map(|status| layout.error_of(status));
        let value = causes.find(|&cause| cause != 0).unwrap_or(code.value);
        Code { value, ..code }.check()
    }

    /// For receives that nothing has matched, or ever will.
    pub fn cancel(&mut self, test: fn(&L) -> bool) {
        for (request, _) in self
            .requests
            .iter_mut()
            .zip(&self.entries)
            .filter(|(_, (label, _))| test(label))
        {
            // It stays listed until a test finds it ended.
            mpi().MPI_Cancel(request);
        }
    }

    /// Stops testing operations that will never end. Returns their number.
    pub fn abandon(&mut self, test: impl Fn(&L) -> bool) -> usize {
        let before = self.entries.len();
        for place in (0..before).rev() {
            if test(&self.entries[place].0) {
                self.requests.remove(place);
                std::mem::forget(self.entries.remove(place).1);
            }
        }
        before - self.entries.len()
    }
}

/// MPI may yet use the buffers.
impl<L> Drop for Operations<L> {
    fn drop(&mut self) {
        self.abandon(|_| true);
    }
}
