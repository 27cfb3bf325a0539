//! What differs between the binary interfaces of MPIs.

use std::ffi::c_int;

use bytemuck::{Pod, Zeroable};

/// Any of MPI's objects. In some MPIs that is a pointer. In others it is an `int`, which then takes
/// the first bytes and leaves the rest zero. So MPI can write either through a pointer to this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Handle(pub(super) usize);

const INTS_IN_HANDLE: usize = size_of::<Handle>() / size_of::<c_int>();

impl Handle {
    #[inline]
    pub(super) fn from_int(value: c_int) -> Self {
        let mut ints = [0; INTS_IN_HANDLE];
        ints[0] = value;
        Handle(bytemuck::cast(ints))
    }

    #[inline]
    pub(super) fn to_int(self) -> c_int {
        bytemuck::cast::<usize, [c_int; INTS_IN_HANDLE]>(self.0)[0]
    }

    /// No MPI has such an object. Open MPI returns it for a number that names none.
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }
}

/// Room for any MPI's `MPI_Status`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct Status(pub(super) [c_int; 12]);

/// The size of an `MPI_Status` and the places of its fields, counted in `int`s.
pub(crate) struct StatusLayout {
    pub len: usize,
    pub source: usize,
    pub error: usize,
}

impl StatusLayout {
    pub fn source_of(&self, status: &Status) -> usize {
        status.0[self.source] as usize
    }

    pub fn error_of(&self, status: &Status) -> c_int {
        status.0[self.error]
    }

    pub fn set_error(&self, status: &mut Status, error: c_int) {
        status.0[self.error] = error;
    }
}

pub(crate) struct Abi {
    pub has_int_handles: bool,
    pub status: StatusLayout,

    pub comm_world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub request_null: Handle,
    pub info_null: Handle,
    pub group_empty: Handle,
    pub errors_return: Handle,
    pub errors_are_fatal: Handle,
    pub uint8: Handle,
    pub int64: Handle,
    pub min: Handle,
    pub sum: Handle,

    pub any_source: c_int,
    pub comm_type_shared: c_int,
    pub mode_nocheck: c_int,
    pub thread_funneled: c_int,
    pub thread_serialized: c_int,
    pub thread_multiple: c_int,

    /// `MPI_Comm_f2c` and `MPI_Comm_c2f`, which are macros in some MPIs and have other names in the
    /// standard's interface.
    pub comm_from_fortran: extern "C" fn(c_int) -> Handle,
    pub comm_to_fortran: extern "C" fn(Handle) -> c_int,
}
