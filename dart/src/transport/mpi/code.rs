//! MPI's return codes.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use mpi::ffi;

use crate::base::error::{Result, error};

/// Turns an MPI return code into an error.
pub(super) fn check(code: c_int, call: &str) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let (mut text, mut len) = ([0u8; 4096], 0);
    // SAFETY: the buffer is longer than any MPI's `MPI_MAX_ERROR_STRING`.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    let text = CStr::from_bytes_until_nul(&text)
        .unwrap_or_default()
        .to_string_lossy();
    Err(error!(
        Transport,
        "{call} failed: {text}. Check the network and the other ranks, then restart the job."
    ))
}
