//! A fingerprint of the running program, by which ranks notice that they run different builds.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, Hasher};

/// Equal for copies of one build. It hashes the linker's build ID, a few bytes however large the program. Without a
/// build ID it hashes the machine code, but no data and no debug information.
pub(crate) fn fingerprint() -> u64 {
    let (notes, code) = own_segments();
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    match notes.into_iter().find_map(build_id) {
        Some(id) => hasher.write(id),
        None => code.into_iter().for_each(|bytes| hasher.write(bytes)),
    }
    hasher.finish()
}

/// An ELF note is the length of a name, the length of a value and a type, then the two, each padded to 4 bytes.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const GNU_BUILD_ID: u32 = 3;
    loop {
        let [name_len, len, kind]: [u32; 3] = bytemuck::pod_read_unaligned(notes.get(..12)?);
        let (name, rest) = notes[12..].split_at_checked((name_len as usize).next_multiple_of(4))?;
        let (value, rest) = rest.split_at_checked((len as usize).next_multiple_of(4))?;
        if kind == GNU_BUILD_ID && name == b"GNU\0" {
            return Some(value);
        }
        notes = rest;
    }
}

/// The notes, and the machine code.
type Segments = (Vec<&'static [u8]>, Vec<&'static [u8]>);

/// The ELF segments of the executable or library that DASH is linked into.
#[cfg(target_os = "linux")]
fn own_segments() -> Segments {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `object` with `dlpi_phnum` headers, and `found` points to the `Segments`
        // below, which nothing else uses during the call.
        let (base, headers, found) = unsafe {
            let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            ((*object).dlpi_addr as usize, headers, &mut *found.cast::<Segments>())
        };
        let ranges = |kind, flags| {
            let chosen = headers.iter().filter(move |header| header.p_type == kind && header.p_flags & flags == flags);
            chosen.map(|header| {
                let start = base.wrapping_add(header.p_vaddr as usize);
                start..start + header.p_filesz as usize
            })
        };
        let code = || ranges(libc::PT_LOAD, libc::PF_R | libc::PF_X);
        if !code().any(|range| range.contains(&(fingerprint as *const ()).addr())) {
            return 0;
        }
        // SAFETY: these segments are mapped and read-only for as long as this code is.
        let bytes = |range: std::ops::Range<usize>| unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(range.start), range.len())
        };
        *found = (ranges(libc::PT_NOTE, libc::PF_R).map(bytes).collect(), code().map(bytes).collect());
        1
    }

    let mut found = Segments::default();
    // SAFETY: `visit` casts the pointer back to `Segments`, the type of `found`, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

#[cfg(not(target_os = "linux"))]
fn own_segments() -> Segments {
    Segments::default()
}
