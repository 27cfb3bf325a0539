//! The functions of MPI that DASH calls.
//!
//! Those that take only numbers, handles and references are safe to call. That rests on one rule of
//! the transport: a handle is a constant or comes from MPI, and has one owner that ends its use when
//! it frees it. Those that take buffers are unsafe, with the contract that the standard gives them.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;

use super::abi::{Abi, Handle, Status};
use super::code::Code;

/// Longer than any MPI's error messages and version.
type Text = [u8; 16384];

/// An argument in the form that an MPI with `int` handles takes.
trait Argument {
    type Narrow;

    fn narrow(self) -> Self::Narrow;
}

impl Argument for Handle {
    type Narrow = c_int;

    #[inline]
    fn narrow(self) -> c_int {
        self.to_int()
    }
}

macro_rules! same_in_all_mpis {
    ($($(for<$generic:ident>)? ($type:ty)),*) => {$(
        impl$(<$generic>)? Argument for $type {
            type Narrow = Self;

            #[inline]
            fn narrow(self) -> Self {
                self
            }
        }
    )*};
}

same_in_all_mpis!((c_int), (isize), for<T> (&T), for<T> (&mut T), for<T> (*const T), for<T> (*mut T));

macro_rules! inferred {
    ($argument:ident) => {
        _
    };
}

macro_rules! method {
    ([$($keyword:tt)*] $name:ident($($argument:ident: $type:ty),*)) => {
        #[inline]
        pub $($keyword)* fn $name(&self, $($argument: $type),*) -> Code {
            let address = self.functions.$name as *const ();
            // SAFETY: the address is that of the function of this name, whose C signature is the one
            // listed here, with handles of the width that the interface tells.
            let value = unsafe {
                if self.abi.has_int_handles {
                    let function: unsafe extern "C" fn($(inferred!($argument)),*) -> c_int =
                        transmute(address);
                    function($($argument.narrow()),*)
                } else {
                    let function: unsafe extern "C" fn($($type),*) -> c_int = transmute(address);
                    function($($argument),*)
                }
            };
            Code { value, call: stringify!($name) }
        }
    };
}

macro_rules! table {
    ($($keyword:tt $name:ident($($argument:ident: $type:ty),*);)*) => {
        /// The address of each function.
        #[allow(non_snake_case)]
        pub(super) struct Functions {
            $($name: usize,)*
        }

        impl Functions {
            #[cfg(feature = "mpi")]
            pub fn linked() -> Self {
                Functions {
                    $($name: ::mpi::ffi::$name as *const () as usize,)*
                }
            }

            /// Fails with the name of a function that the process lacks.
            #[cfg(not(feature = "mpi"))]
            pub fn look_up() -> Result<Self, &'static str> {
                let address = |name: &'static str| {
                    let text = std::ffi::CString::new(name).expect("a name has no NUL");
                    super::symbol(&text).map(|address| address as usize).ok_or(name)
                };
                Ok(Functions {
                    $($name: address(stringify!($name))?,)*
                })
            }
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Table {
            $(method!($keyword $name($($argument: $type),*));)*
        }
    };
}

pub(crate) struct Table {
    pub abi: Abi,
    pub(super) functions: Functions,
}

table! {
    [unsafe] MPI_Init_thread(argc: *mut c_int, argv: *mut c_void, wanted: c_int, got: &mut c_int);
    [] MPI_Initialized(flag: &mut c_int);
    [] MPI_Query_thread(level: &mut c_int);
    [] MPI_Get_library_version(text: &mut Text, len: &mut c_int);
    [] MPI_Error_string(code: c_int, text: &mut Text, len: &mut c_int);
    [] MPI_Abort(comm: Handle, status: c_int);
    [] MPI_Finalize();
    [] MPI_Finalized(flag: &mut c_int);

    [] MPI_Comm_dup(comm: Handle, new: &mut Handle);
    [] MPI_Comm_split_type(comm: Handle, kind: c_int, key: c_int, info: Handle, new: &mut Handle);
    [] MPI_Comm_create_group(comm: Handle, group: Handle, tag: c_int, new: &mut Handle);
    [] MPI_Comm_rank(comm: Handle, rank: &mut c_int);
    [] MPI_Comm_size(comm: Handle, size: &mut c_int);
    [] MPI_Comm_test_inter(comm: Handle, flag: &mut c_int);
    [] MPI_Comm_set_errhandler(comm: Handle, handler: Handle);
    [] MPI_Comm_free(comm: &mut Handle);
    [unsafe] MPI_Comm_create_keyval(
        copy: *const (), delete: *const (), key: &mut c_int, state: *mut c_void
    );
    [unsafe] MPI_Comm_set_attr(comm: Handle, key: c_int, value: *mut c_void);

    [] MPI_Comm_group(comm: Handle, group: &mut Handle);
    [] MPI_Group_size(group: Handle, size: &mut c_int);
    [] MPI_Group_free(group: &mut Handle);
    [unsafe] MPI_Group_incl(group: Handle, len: c_int, ranks: *const c_int, new: &mut Handle);
    [unsafe] MPI_Group_translate_ranks(
        from: Handle, len: c_int, ranks: *const c_int, to: Handle, translated: *mut c_int
    );

    [] MPI_Barrier(comm: Handle);
    [] MPI_Ibarrier(comm: Handle, request: &mut Handle);
    [unsafe] MPI_Bcast(buffer: *mut u8, len: c_int, kind: Handle, root: c_int, comm: Handle);
    [unsafe] MPI_Allgather(
        mine: *const u8, len: c_int, kind: Handle,
        all: *mut u8, each_len: c_int, each_kind: Handle, comm: Handle
    );
    [unsafe] MPI_Allreduce(
        mine: *const i64, result: *mut i64, len: c_int, kind: Handle, op: Handle, comm: Handle
    );
    [unsafe] MPI_Iallreduce(
        mine: *const i64, result: *mut i64, len: c_int, kind: Handle, op: Handle, comm: Handle,
        request: &mut Handle
    );

    [unsafe] MPI_Isend(
        buffer: *const u8, len: c_int, kind: Handle, to: c_int, tag: c_int, comm: Handle,
        request: &mut Handle
    );
    [unsafe] MPI_Irecv(
        buffer: *mut u8, len: c_int, kind: Handle, from: c_int, tag: c_int, comm: Handle,
        request: &mut Handle
    );
    [unsafe] MPI_Imrecv(
        buffer: *mut u8, len: c_int, kind: Handle, message: &mut Handle, request: &mut Handle
    );
    [] MPI_Iprobe(from: c_int, tag: c_int, comm: Handle, found: &mut c_int, status: &mut Status);
    [] MPI_Improbe(
        from: c_int, tag: c_int, comm: Handle, found: &mut c_int, message: &mut Handle,
        status: &mut Status
    );
    [] MPI_Test(request: &mut Handle, is_done: &mut c_int, status: &mut Status);
    [unsafe] MPI_Testsome(
        len: c_int, requests: *mut c_void, count: &mut c_int, places: *mut c_int,
        statuses: *mut Status
    );
    [] MPI_Cancel(request: &mut Handle);
    [] MPI_Test_cancelled(status: &Status, flag: &mut c_int);
    [] MPI_Get_count(status: &Status, kind: Handle, count: &mut c_int);

    [] MPI_Win_create_dynamic(info: Handle, comm: Handle, window: &mut Handle);
    [] MPI_Win_set_errhandler(window: Handle, handler: Handle);
    [] MPI_Win_lock_all(mode: c_int, window: Handle);
    [] MPI_Win_unlock_all(window: Handle);
    [] MPI_Win_sync(window: Handle);
    [] MPI_Win_free(window: &mut Handle);
    [unsafe] MPI_Win_attach(window: Handle, base: *mut u8, len: isize);
    [unsafe] MPI_Win_detach(window: Handle, base: *mut u8);
    [unsafe] MPI_Rget(
        buffer: *mut u8, len: c_int, kind: Handle,
        from: c_int, address: isize, their_len: c_int, their_kind: Handle, window: Handle,
        request: &mut Handle
    );
}

fn read_text(fill: impl FnOnce(&mut Text, &mut c_int) -> Code) -> String {
    let mut text = [0; size_of::<Text>()];
    fill(&mut text, &mut 0);
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    text.to_string_lossy().into_owned()
}

impl Table {
    pub(super) fn error_string(&self, code: c_int) -> String {
        read_text(|text, len| self.MPI_Error_string(code, text, len))
    }

    /// Such as "Open MPI v4.1.4" or "MPICH Version: 4.0.2". MPI need not be running.
    pub fn name(&self) -> String {
        let version = read_text(|text, len| self.MPI_Get_library_version(text, len));
        let first_part = version.split([',', '\n']).next().unwrap_or_default();
        Vec::from_iter(first_part.split_whitespace()).join(" ")
    }

    /// The length of the message that `status` describes.
    #[inline]
    pub fn bytes_in(&self, status: &Status) -> usize {
        let mut len = 0;
        self.MPI_Get_count(status, self.abi.uint8, &mut len);
        len as usize
    }

    /// `MPI_Testsome`. The first `count` of `places` and `statuses` describe the requests that it
    /// reports. MPI's arrays are denser than ours, so they are packed and spread in place.
    pub fn test_some(
        &self,
        requests: &mut [Handle],
        count: &mut c_int,
        places: &mut [c_int],
        statuses: &mut [Status],
    ) -> Code {
        let len = requests.len();
        assert!(places.len() >= len && statuses.len() >= len);
        let is_packed = self.abi.has_int_handles;
        if is_packed {
            for index in 0..len {
                let request = requests[index].to_int();
                bytemuck::cast_slice_mut(requests)[index] = request;
            }
        }
        // SAFETY: each list has room for `len` entries, and the requests lie as MPI expects them.
        let code = unsafe {
            self.MPI_Testsome(
                len as c_int,
                requests.as_mut_ptr().cast(),
                count,
                places.as_mut_ptr(),
                statuses.as_mut_ptr(),
            )
        };
        // From the back, so that no entry is overwritten before it has moved.
        if is_packed {
            for index in (0..len).rev() {
                requests[index] = Handle::from_int(bytemuck::cast_slice(requests)[index]);
            }
        }
        let ints: &mut [c_int] = bytemuck::cast_slice_mut(statuses);
        let theirs = self.abi.status.len;
        let ours = size_of::<Status>() / size_of::<c_int>();
        for index in (1..(*count).clamp(0, len as c_int) as usize).rev() {
            ints.copy_within(index * theirs..(index + 1) * theirs, index * ours);
        }
        code
    }
}
