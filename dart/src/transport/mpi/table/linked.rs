//! The table of the MPI that the `mpi` crate has linked. All in it comes from that MPI's own header.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::{offset_of, transmute_copy};

use mpi::ffi;
use mpi::traits::Communicator;

use super::abi::{Abi, Handle, Status, StatusLayout};
use super::functions::{Functions, Table};
use crate::base::error::Result;
use crate::base::settings::Settings;

// Fails to compile if the bindings are left over from another MPI.
include!(concat!(env!("OUT_DIR"), "/chosen_mpi.rs"));

const INT: usize = size_of::<c_int>();
const HAS_INT_HANDLES: bool = size_of::<ffi::MPI_Comm>() == INT;

const _: () = assert!(HAS_INT_HANDLES || size_of::<ffi::MPI_Comm>() == size_of::<Handle>());
const _: () = assert!(size_of::<ffi::MPI_Status>() <= size_of::<Status>());
const _: () = assert!(size_of::<ffi::MPI_Aint>() == size_of::<isize>());

/// `raw` is one of the bindings' handles.
fn handle<T: Copy>(raw: T) -> Handle {
    const { assert!(size_of::<T>() == size_of::<ffi::MPI_Comm>()) };
    // SAFETY: it is an `int` or a pointer, and is read as a number of its own size.
    unsafe {
        if HAS_INT_HANDLES {
            Handle::from_int(transmute_copy(&raw))
        } else {
            Handle(transmute_copy(&raw))
        }
    }
}

pub(crate) fn from_bindings(communicator: &impl Communicator) -> Handle {
    handle(communicator.as_raw())
}

pub(crate) fn to_bindings(communicator: Handle) -> ffi::MPI_Comm {
    // SAFETY: a handle starts with the bytes of MPI's own, for which any bits are valid.
    unsafe { transmute_copy(&communicator) }
}

extern "C" fn comm_from_fortran(number: c_int) -> Handle {
    // SAFETY: it only looks the number up.
    handle(unsafe { ffi::RSMPI_Comm_f2c(number) })
}

extern "C" fn comm_to_fortran(communicator: Handle) -> c_int {
    // SAFETY: the transport's handles are live.
    unsafe { ffi::RSMPI_Comm_c2f(to_bindings(communicator)) }
}

pub(super) fn for_own_job(_: &Settings) -> Result<Table> {
    of_host()
}

pub(super) fn of_host() -> Result<Table> {
    // SAFETY: the statics are constants of the library.
    let abi = unsafe {
        Abi {
            has_int_handles: HAS_INT_HANDLES,
            status: StatusLayout {
                len: size_of::<ffi::MPI_Status>() / INT,
                source: offset_of!(ffi::MPI_Status, MPI_SOURCE) / INT,
                error: offset_of!(ffi::MPI_Status, MPI_ERROR) / INT,
            },
            comm_world: handle(ffi::RSMPI_COMM_WORLD),
            comm_self: handle(ffi::RSMPI_COMM_SELF),
            comm_null: handle(ffi::RSMPI_COMM_NULL),
            request_null: handle(ffi::RSMPI_REQUEST_NULL),
            info_null: handle(ffi::RSMPI_INFO_NULL),
            group_empty: handle(ffi::RSMPI_GROUP_EMPTY),
            errors_return: handle(ffi::RSMPI_ERRORS_RETURN),
            errors_are_fatal: handle(ffi::RSMPI_ERRORS_ARE_FATAL),
            uint8: handle(ffi::RSMPI_UINT8_T),
            int64: handle(ffi::RSMPI_INT64_T),
            min: handle(ffi::RSMPI_MIN),
            sum: handle(ffi::RSMPI_SUM),
            any_source: ffi::RSMPI_ANY_SOURCE,
            comm_type_shared: ffi::RSMPI_COMM_TYPE_SHARED,
            mode_nocheck: ffi::MPI_MODE_NOCHECK as c_int,
            thread_funneled: ffi::RSMPI_THREAD_FUNNELED,
            thread_serialized: ffi::RSMPI_THREAD_SERIALIZED,
            thread_multiple: ffi::RSMPI_THREAD_MULTIPLE,
            comm_from_fortran,
            comm_to_fortran,
        }
    };
    let functions = Functions::linked();
    Ok(Table { abi, functions })
}
