//! A fingerprint of the running program, by which ranks notice that they run different builds.
#![allow(unsafe_code)]

use std::fs::File;
use std::hash::{BuildHasher, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Equal for copies of one build, stripped or not. It hashes the linker's build ID, a few bytes
/// however large the program. Without a build ID it hashes the code and the data, but no debug
/// information.
pub(crate) fn fingerprint() -> io::Result<u64> {
    let image = own_image();
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    if let Some(id) = image.notes.into_iter().find_map(build_id) {
        hasher.write(id);
        return Ok(hasher.finish());
    }
    // In memory the data has been relocated, and the code may hold a debugger's breakpoints.
    let mut buffer = vec![0; 1 << 16];
    for segment in image.segments {
        let file = File::open(&image.path)?;
        for start in segment.clone().step_by(buffer.len()) {
            let len = buffer.len().min(segment.end - start);
            file.read_exact_at(&mut buffer[..len], start as u64)?;
            hasher.write(&buffer[..len]);
        }
    }
    Ok(hasher.finish())
}

/// An ELF note is the length of a name, the length of a value and a type, then the two, each padded
/// to 4 bytes.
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

/// The executable or library that DASH is linked into.
#[derive(Default)]
struct LoadedObject {
    path: PathBuf,
    notes: Vec<&'static [u8]>,
    /// The parts of the file that are loaded, without the ELF headers, which `strip` rewrites.
    segments: Vec<Range<usize>>,
}

#[cfg(target_os = "linux")]
fn own_image() -> LoadedObject {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `object`, and `found` points to the `LoadedObject` below,
        // which nothing else uses during the call.
        let (object, image) = unsafe { (&*object, &mut *found.cast::<LoadedObject>()) };
        // SAFETY: the object has that many headers.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let address =
            |virtual_address: usize| (object.dlpi_addr as usize).wrapping_add(virtual_address);
        let loaded = headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD);
        let holds_this_code = loaded.clone().any(|header| {
            let start = address(header.p_vaddr as usize);
            (start..start + header.p_filesz as usize).contains(&(fingerprint as *const ()).addr())
        });
        if !holds_this_code {
            return 0;
        }
        let headers_end = size_of::<libc::Elf64_Ehdr>() + size_of_val(headers);
        for header in loaded {
            let start = header.p_offset as usize;
            image
                .segments
                .push(start.max(headers_end)..start + header.p_filesz as usize);
        }
        for header in headers
            .iter()
            .filter(|header| header.p_type == libc::PT_NOTE)
        {
            let start = std::ptr::with_exposed_provenance(address(header.p_vaddr as usize));
            // SAFETY: the notes are mapped and read-only for as long as this code is.
            image
                .notes
                .push(unsafe { std::slice::from_raw_parts(start, header.p_filesz as usize) });
        }
        // SAFETY: the name is a C string.
        image.path = match unsafe { CStr::from_ptr(object.dlpi_name) }.to_bytes() {
            [] => "/proc/self/exe".into(),
            library => OsStr::from_bytes(library).into(),
        };
        1
    }

    let mut found = LoadedObject::default();
    // SAFETY: `visit` casts the pointer back to `LoadedObject`, the type of `found`, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

#[cfg(not(target_os = "linux"))]
fn own_image() -> LoadedObject {
    LoadedObject::default()
}
