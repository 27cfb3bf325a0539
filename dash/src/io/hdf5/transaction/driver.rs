//! A *virtual file driver*: the hooks through which the HDF5 library reads and writes an
//! [`Overlay`] in place of a file.
//!
//! The bindings' own declaration of the driver's table does not match the library's header, so it
//! is declared here.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use hdf5::plist::FileAccess;
use hdf5::sync::sync;
use hdf5::{File, Result, from_id, h5check};
use hdf5_sys::h5f::{H5F_ACC_RDONLY, H5F_ACC_RDWR, H5F_ACC_TRUNC, H5Fcreate, H5Fopen};
use hdf5_sys::h5fd::H5FDregister;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pset_driver};

use super::overlay::Overlay;
use crate::io::raw;

pub(super) type SharedOverlay = Arc<Mutex<Overlay>>;

pub(super) fn lock(overlay: &SharedOverlay) -> MutexGuard<'_, Overlay> {
    overlay.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// Hands the overlay from [`open`] to `open_handle`. It is unset when the library opens a
    /// link's target.
    static OPENING: RefCell<Option<SharedOverlay>> = const { RefCell::new(None) };
}

/// `H5FD_class_t`, whose members up to `write` are the same from HDF5 1.10 on. Hooks that are null
/// do nothing.
#[repr(C)]
struct DriverTable {
    /// `version` and `number` exist from HDF5 1.13 on. A later library with another layout refuses
    /// this `version`.
    version: c_uint,
    number: c_int,
    name: *const c_char,
    max_address: u64,
    close_degree: c_int,
    /// From `terminate` to `dxpl_free`.
    properties: [usize; 11],
    open: unsafe extern "C" fn(*const c_char, c_uint, hid_t, u64) -> Option<Box<DriverFile>>,
    close: extern "C" fn(Box<DriverFile>) -> c_int,
    /// Without it no two handles count as the same file, so none shares a cache.
    compare: usize,
    query: extern "C" fn(Option<&DriverFile>, &mut c_ulong) -> c_int,
    get_type_map: extern "C" fn(&DriverFile, &mut [c_int; 7]) -> c_int,
    allocate: usize,
    free: extern "C" fn(&DriverFile, c_int, hid_t, u64, u64) -> c_int,
    get_end: extern "C" fn(&DriverFile, c_int) -> u64,
    set_end: extern "C" fn(&DriverFile, c_int, u64) -> c_int,
    get_len: extern "C" fn(&DriverFile, c_int) -> u64,
    get_handle: usize,
    read: unsafe extern "C" fn(&DriverFile, c_int, hid_t, u64, usize, *mut c_void) -> c_int,
    write: unsafe extern "C" fn(&DriverFile, c_int, hid_t, u64, usize, *const c_void) -> c_int,
    /// Zeros, more than enough for any version's remaining hooks and for the map that
    /// `get_type_map` replaces.
    rest: [usize; 32],
}

/// `H5FD_t`, and our own state behind it. The library makes one call at a time, and none after
/// `close`.
#[repr(C)]
struct DriverFile {
    /// Room for `H5FD_t`, which only the library touches. It is at least three times that struct's
    /// size.
    header: std::cell::UnsafeCell<[u64; 32]>,
    overlay: SharedOverlay,
}

/// # Safety
///
/// `name` is a C string.
unsafe extern "C" fn open_handle(
    name: *const c_char,
    flags: c_uint,
    _: hid_t,
    _: u64,
) -> Option<Box<DriverFile>> {
    // SAFETY: the caller guarantees a C string, and the borrow does not outlive this call.
    let name = OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes());
    let overlay = match OPENING.with_borrow(Clone::clone) {
        Some(overlay) => overlay,
        // A transaction must not follow an external link, as it covers one file only.
        None if flags & H5F_ACC_RDWR != 0 => return None,
        None => Arc::new(Mutex::new(
            Overlay::new(raw::open(name.as_ref()).ok()?.0).ok()?,
        )),
    };
    Some(Box::new(DriverFile {
        header: Default::default(),
        overlay,
    }))
}

extern "C" fn close(_: Box<DriverFile>) -> c_int {
    0
}

/// In a draft the library packs small records into shared blocks, as with the default driver, so
/// that a replaced dataset's space stays in one piece. In a series each frame would waste most of
/// such a block.
extern "C" fn query(handle: Option<&DriverFile>, features: &mut c_ulong) -> c_int {
    const AGGREGATE_METADATA_AND_SMALL_DATA: c_ulong = 0x11;
    let is_draft = handle.is_some_and(|handle| lock(&handle.overlay).frontier == 0);
    *features = if is_draft {
        AGGREGATE_METADATA_AND_SMALL_DATA
    } else {
        0
    };
    0
}

/// As in the default driver: raw data and the global heap share one free list (3), and all metadata
/// another (1).
extern "C" fn get_type_map(_: &DriverFile, map: &mut [c_int; 7]) -> c_int {
    *map = [1, 1, 1, 3, 3, 1, 1];
    0
}

extern "C" fn free(handle: &DriverFile, _: c_int, _: hid_t, at: u64, len: u64) -> c_int {
    lock(&handle.overlay).free(at, len);
    0
}

extern "C" fn get_end(handle: &DriverFile, _: c_int) -> u64 {
    lock(&handle.overlay).end
}

extern "C" fn set_end(handle: &DriverFile, _: c_int, end: u64) -> c_int {
    lock(&handle.overlay).end = end;
    0
}

extern "C" fn get_len(handle: &DriverFile, _: c_int) -> u64 {
    lock(&handle.overlay).len
}

/// # Safety
///
/// `out` has room for `len` bytes.
unsafe extern "C" fn read(
    handle: &DriverFile,
    _: c_int,
    _: hid_t,
    at: u64,
    len: usize,
    out: *mut c_void,
) -> c_int {
    if len > 0 {
        // SAFETY: the caller guarantees `len` writable bytes at `out`, and zeroing initialises them
        // before the borrow.
        let out = unsafe {
            out.cast::<u8>().write_bytes(0, len);
            std::slice::from_raw_parts_mut(out.cast(), len)
        };
        return if lock(&handle.overlay).read(at, out) {
            0
        } else {
            -1
        };
    }
    0
}

/// # Safety
///
/// `bytes` points to `len` readable bytes.
unsafe extern "C" fn write(
    handle: &DriverFile,
    _: c_int,
    _: hid_t,
    at: u64,
    len: usize,
    bytes: *const c_void,
) -> c_int {
    if len > 0 {
        // SAFETY: the caller guarantees `len` readable bytes at `bytes`, and the slice does not
        // outlive this call.
        lock(&handle.overlay).write(at, unsafe { std::slice::from_raw_parts(bytes.cast(), len) });
    }
    0
}

fn driver() -> Result<hid_t> {
    static DRIVER: OnceLock<hid_t> = OnceLock::new();
    let table = DriverTable {
        version: 1,
        // From the range that HDF5 leaves to drivers that are not registered with the HDF Group.
        number: 468,
        name: c"dash".as_ptr(),
        max_address: i64::MAX as u64,
        close_degree: 1,
        properties: [0; 11],
        open: open_handle,
        close,
        compare: 0,
        query,
        get_type_map,
        allocate: 0,
        free,
        get_end,
        set_end,
        get_len,
        get_handle: 0,
        read,
        write,
        rest: [0; 32],
    };
    let skipped = if hdf5::library_version() >= (1, 13, 0) {
        0
    } else {
        std::mem::offset_of!(DriverTable, name)
    };
    sync(|| {
        h5check(
            // SAFETY: from byte `skipped` on, `table` has the layout that this version of the
            // library expects. The library copies the table, and `name` is static.
            *DRIVER.get_or_init(|| unsafe {
                H5FDregister((&raw const table).byte_add(skipped).cast())
            }),
        )
    })
}

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Read,
    /// An empty file becomes a new HDF5 file.
    Write,
}

/// `name` is only for the library's messages, and the place from which it follows external links.
pub(super) fn open(
    overlay: &SharedOverlay,
    name: &Path,
    access: &FileAccess,
    mode: Mode,
) -> Result<File> {
    let name = CString::new(name.as_os_str().as_bytes()).map_err(|cause| cause.to_string())?;
    let (driver, is_empty) = (driver()?, lock(overlay).len == 0);
    OPENING.set(Some(overlay.clone()));
    // SAFETY: the IDs are valid, the name ends with a zero, and the file's ID is new, so its handle
    // owns it.
    let file = sync(|| unsafe {
        h5check(H5Pset_driver(access.id(), driver, std::ptr::null()))?;
        from_id(h5check(match mode {
            Mode::Read => H5Fopen(name.as_ptr(), H5F_ACC_RDONLY, access.id()),
            Mode::Write if is_empty => {
                H5Fcreate(name.as_ptr(), H5F_ACC_TRUNC, H5P_DEFAULT, access.id())
            }
            Mode::Write => H5Fopen(name.as_ptr(), H5F_ACC_RDWR, access.id()),
        })?)
    });
    OPENING.set(None);
    file
}
