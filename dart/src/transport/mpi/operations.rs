//! The MPI operations under way. One call tests them all.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mpi::ffi;

use super::code::check;
use super::comm::Operation;
use super::staging::StagingBuffers;
use crate::base::error::Result;

/// Each operation has a label, which says what it is for.
pub(super) struct Operations<L> {
    /// `requests[i]` belongs to `entries[i]`, which holds its label and the buffer that MPI is
    /// using.
    requests: Vec<ffi::MPI_Request>,
    entries: Vec<(L, StagingBuffers)>,
    places: Vec<c_int>,
    statuses: Vec<ffi::MPI_Status>,
}

// SAFETY: MPI requests are not tied to a thread; the network's lock and home thread enforce the
// thread level.
unsafe impl<L: Send> Send for Operations<L> {}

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
        let (len, mut count) = (self.requests.len(), 0);
        self.places.resize(len, 0);
        // SAFETY: a status is plain numbers.
        self.statuses.resize(len, unsafe { std::mem::zeroed() });
        let places = self.places.as_mut_ptr();
        let statuses = self.statuses.as_mut_ptr();
        // SAFETY: the requests are ours, and each list has `len` entries.
        let (code, call) = unsafe {
            if oldest_only && len > 0 {
                let code = ffi::MPI_Test(self.requests.as_mut_ptr(), &mut count, statuses);
                (*places, (*statuses).MPI_ERROR) = (0, code);
                (code, "MPI_Test")
            } else {
                (
                    ffi::MPI_Testsome(
                        len as c_int,
                        self.requests.as_mut_ptr(),
                        &mut count,
                        places,
                        statuses,
                    ),
                    "MPI_Testsome",
                )
            }
        };
        if count <= 0 && code == 0 {
            return Ok(());
        }
        // SAFETY: a constant of the library.
        let null = unsafe { ffi::RSMPI_REQUEST_NULL };
        let reported = &self.places[..count.clamp(0, len as c_int) as usize];
        let first = ended.len();
        // After a rank's death, a receive from any source is reported but stays under way.
        for place in (0..len).rev() {
            if self.requests[place] != null {
                continue;
            }
            self.requests.remove(place);
            let (label, buffer) = self.entries.remove(place);
            let status = reported
                .iter()
                .position(|&other| other as usize == place)
                .map(|at| &self.statuses[at]);
            let Some(status) = status.filter(|status| code == 0 || status.MPI_ERROR == 0) else {
                // A failed operation's buffer may yet be touched.
                std::mem::forget(buffer);
                ended.push((label, None));
                continue;
            };
            let mut len = 0;
            if is_receive(&label) {
                // SAFETY: MPI has filled in the status.
                unsafe { ffi::MPI_Get_count(status, ffi::RSMPI_UINT8_T, &mut len) };
            }
            ended.push((
                label,
                Some(Finished {
                    buffer,
                    from: status.MPI_SOURCE as usize,
                    len: len as usize,
                }),
            ));
        }
        ended[first..].reverse();
        let causes = self
            .statuses
            .iter()
            .take(reported.len())
            .map(|status| status.MPI_ERROR);
        check(
            causes
                .filter(|_| code != 0)
                .find(|&cause| cause != 0)
                .unwrap_or(code),
            call,
        )
    }

    /// For receives that nothing has matched, or ever will.
    pub fn cancel(&mut self, test: fn(&L) -> bool) {
        for (request, _) in self
            .requests
            .iter_mut()
            .zip(&self.entries)
            .filter(|(_, (label, _))| test(label))
        {
            // SAFETY: the request is ours. It stays listed until a test finds it ended.
            unsafe { ffi::MPI_Cancel(request) };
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
