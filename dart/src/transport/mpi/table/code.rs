//! MPI's return codes.

use std::ffi::c_int;

use super::mpi;
use crate::base::error::{Error, Result, error};

/// What a call has returned.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub value: c_int,
    pub call: &'static str,
}

impl Code {
    #[inline]
    pub fn is_success(self) -> bool {
        self.value == 0
    }

    #[inline]
    pub fn check(self) -> Result<()> {
        if self.is_success() {
            Ok(())
        } else {
            Err(self.error())
        }
    }

    #[cold]
    fn error(self) -> Error {
        error!(
            Transport,
            "{} failed: {}. Check the network and the other ranks, then restart the job.",
            self.call,
            mpi().error_string(self.value)
        )
    }
}
