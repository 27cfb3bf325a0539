//! The three binary interfaces that DASH knows without a header: that of the MPI 5 standard, Open
//! MPI's, and MPICH's, which Intel MPI, MVAPICH and Cray MPICH share.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;

use super::abi::{Abi, Handle, StatusLayout};
use super::symbol;

/// The interface of the MPI in this process, if it is a known one.
pub(super) fn abi() -> Option<Abi> {
    match standard_version() {
        Some(1) => standard(),
        Some(_) => None,
        // MPICH's header makes this symbol a part of its interface, as `MPI_DUP_FN`.
        None if symbol(c"MPIR_Dup_fn").is_some() => Some(mpich()),
        None => open_mpi(),
    }
}

/// # Safety
/// `F` is the type of a pointer to that function.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    let address: *mut c_void = symbol(name)?;
    // SAFETY: the caller vouches for the type.
    Some(unsafe { transmute_copy(&address) })
}

/// A library with an interface of its own lacks the call, or answers -1.
fn standard_version() -> Option<c_int> {
    // SAFETY: the standard gives it this type, and allows it before MPI has started.
    let ask: extern "C" fn(&mut c_int, &mut c_int) -> c_int =
        unsafe { function(c"MPI_Abi_get_version") }?;
    let mut major = -1;
    ask(&mut major, &mut -1);
    (major >= 0).then_some(major)
}

fn standard() -> Option<Abi> {
    // SAFETY: the standard gives them the types of the fields.
    let conversions = unsafe { function(c"MPI_Comm_fromint").zip(function(c"MPI_Comm_toint")) };
    let (comm_from_fortran, comm_to_fortran) = conversions?;
    Some(Abi {
        has_int_handles: false,
        status: StatusLayout {
            len: 8,
            source: 0,
            error: 2,
        },
        comm_world: Handle(0x101),
        comm_self: Handle(0x102),
        comm_null: Handle(0x100),
        request_null: Handle(0x180),
        info_null: Handle(0x130),
        group_empty: Handle(0x109),
        errors_return: Handle(0x143),
        errors_are_fatal: Handle(0x141),
        uint8: Handle(0x241),
        int64: Handle(0x258),
        min: Handle(0x22),
        sum: Handle(0x21),
        any_source: -1,
        comm_type_shared: 221,
        mode_nocheck: 1024,
        thread_funneled: 1024,
        thread_serialized: 2048,
        thread_multiple: 4096,
        comm_from_fortran,
        comm_to_fortran,
    })
}

/// Its constant handles are the addresses of variables.
fn open_mpi() -> Option<Abi> {
    let address_of = |name| Some(Handle(symbol(name)? as usize));
    let comm_world = address_of(c"ompi_mpi_comm_world")?;
    // SAFETY: in Open MPI they have the types of the fields.
    let conversions = unsafe { function(c"MPI_Comm_f2c").zip(function(c"MPI_Comm_c2f")) };
    let (comm_from_fortran, comm_to_fortran) = conversions?;
    Some(Abi {
        has_int_handles: false,
        status: StatusLayout {
            // Four `int`s and a `size_t`.
            len: 4 + size_of::<usize>() / size_of::<c_int>(),
            source: 0,
            error: 2,
        },
        comm_world,
        comm_self: address_of(c"ompi_mpi_comm_self")?,
        comm_null: address_of(c"ompi_mpi_comm_null")?,
        request_null: address_of(c"ompi_request_null")?,
        info_null: address_of(c"ompi_mpi_info_null")?,
        group_empty: address_of(c"ompi_mpi_group_empty")?,
        errors_return: address_of(c"ompi_mpi_errors_return")?,
        errors_are_fatal: address_of(c"ompi_mpi_errors_are_fatal")?,
        uint8: address_of(c"ompi_mpi_uint8_t")?,
        int64: address_of(c"ompi_mpi_int64_t")?,
        min: address_of(c"ompi_mpi_op_min")?,
        sum: address_of(c"ompi_mpi_op_sum")?,
        any_source: -1,
        comm_type_shared: 0,
        mode_nocheck: 1,
        thread_funneled: 1,
        thread_serialized: 2,
        thread_multiple: 3,
        comm_from_fortran,
        comm_to_fortran,
    })
}

/// Its handles are the same numbers in C and in Fortran.
fn mpich() -> Abi {
    extern "C" fn comm_from_fortran(number: c_int) -> Handle {
        Handle::from_int(number)
    }

    extern "C" fn comm_to_fortran(communicator: Handle) -> c_int {
        communicator.to_int()
    }

    Abi {
        has_int_handles: true,
        status: StatusLayout {
            len: 5,
            source: 2,
            error: 4,
        },
        comm_world: Handle::from_int(0x4400_0000),
        comm_self: Handle::from_int(0x4400_0001),
        comm_null: Handle::from_int(0x0400_0000),
        request_null: Handle::from_int(0x2c00_0000),
        info_null: Handle::from_int(0x1c00_0000),
        group_empty: Handle::from_int(0x4800_0000),
        errors_return: Handle::from_int(0x5400_0001),
        errors_are_fatal: Handle::from_int(0x5400_0000),
        uint8: Handle::from_int(0x4c00_013b),
        int64: Handle::from_int(0x4c00_083a),
        min: Handle::from_int(0x5800_0002),
        sum: Handle::from_int(0x5800_0003),
        any_source: -2,
        comm_type_shared: 1,
        mode_nocheck: 1024,
        thread_funneled: 1,
        thread_serialized: 2,
        thread_multiple: 3,
        comm_from_fortran,
        comm_to_fortran,
    }
}
