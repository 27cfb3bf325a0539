//! The header of a `.npy` file. `ndarray-npy` parses it, once it is known to be small enough to parse safely.

use std::io::Read;
use std::path::Path;

use dart::{Error, Result};
use ndarray_npy::npy::header::{Header as Parsed, Layout};
use py_literal::Value;

use crate::io::dtype::Dtype;
use crate::io::failure::{cannot, malformed};
use crate::io::info::ArrayInfo;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The parser allocates whatever length the file claims.
const MAX_PADDED_BYTES: usize = 1 << 20;
/// The parser's time is exponential in the depth of brackets. An array of numbers needs two.
const MAX_BRACKETS: usize = 6;
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::io) struct Header {
    pub info: ArrayInfo,
    /// The byte order is not this machine's.
    pub swapped: bool,
    pub fortran_order: bool,
    /// Where the data starts.
    pub offset: u64,
}

impl Header {
    /// The header of a row-major file in this machine's byte order.
    pub fn encode(info: &ArrayInfo) -> Result<Vec<u8>> {
        let type_descriptor = Value::String(info.dtype.to_numpy());
        Parsed { type_descriptor, layout: Layout::Standard, shape: info.shape.clone() }.to_bytes().map_err(Error::other)
    }

    /// Reads the header of a file of `file_len` bytes, and checks that the data which it announces is there.
    pub fn decode(mut file: impl Read, file_len: u64, path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        file.by_ref().take(12).read_to_end(&mut bytes).map_err(cannot("read", path))?;
        let (text_start, text_len) = match bytes.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, _, _]) => (10, u16::from_le_bytes([a, b]) as usize),
            Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            Some(&[major, minor, _, _, _, _]) => {
                return Err(malformed(path, format!("has .npy version {major}.{minor}; versions 1 to 3 can be read")));
            }
            Some(_) => return Err(malformed(path, "is truncated: it ends inside its header")),
            None if bytes.starts_with(b"PK") => {
                return Err(malformed(path, "is not a .npy file but a zip or .npz archive. Unzip it first"));
            }
            None => return Err(malformed(path, "is not a .npy file: it does not start with \\x93NUMPY")),
        };
        let offset = text_start as u64 + text_len as u64;
        if offset > file_len {
            return Err(malformed(path, format!("is truncated: it has {file_len} bytes, its header claims {offset}")));
        }
        if text_len > MAX_PADDED_BYTES {
            return Err(malformed(path, format!("has a header of {text_len} bytes; the limit is {MAX_PADDED_BYTES}")));
        }
        file.take(offset.saturating_sub(12)).read_to_end(&mut bytes).map_err(cannot("read", path))?;

        let text = bytes[text_start..].trim_ascii_end();
        if text.len() > MAX_TEXT_BYTES || text.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_BRACKETS {
            let start = String::from_utf8_lossy(&text[..text.len().min(120)]);
            return Err(malformed(path, format!("does not hold plain numbers: its header starts with {start:?}")));
        }
        let parsed = Parsed::from_reader(&mut bytes.as_slice())
            .map_err(|cause| malformed(path, format!("has a damaged .npy header: {cause}")))?;
        let (dtype, swapped) = match &parsed.type_descriptor {
            Value::String(descr) => Dtype::from_numpy(descr),
            record => (Dtype::Foreign(record.to_string()), false),
        };
        let info = ArrayInfo { dtype, shape: parsed.shape };
        let held = file_len - offset;
        if info.dtype.bytes().is_some() && info.bytes().is_none_or(|needed| needed > held) {
            let ArrayInfo { dtype, shape } = &info;
            let flaw = format!("is truncated: its header claims shape {shape:?} of {dtype}, but {held} bytes follow");
            return Err(malformed(path, flaw));
        }
        Ok(Self { info, swapped, fortran_order: parsed.layout.is_fortran(), offset })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(file: &[u8]) -> Result<Header> {
        Header::decode(file, file.len() as u64, Path::new("a.npy"))
    }

    proptest! {
        #[test]
        fn a_damaged_header_never_claims_more_than_the_file_holds(
            edits in prop::collection::vec((0..128usize, any::<u8>()), 0..3), cut in 0..200usize,
        ) {
            let mut file = Header::encode(&ArrayInfo::of::<u16>(&[3, 4])).unwrap();
            file.extend([0; 24]);
            for (at, byte) in edits {
                file[at] = byte;
            }
            file.truncate(cut);
            if let Ok(header) = decode(&file) {
                prop_assert!(header.offset + header.info.bytes().unwrap_or(0) <= file.len() as u64);
            }
        }
    }

    #[test]
    fn deep_nesting_is_refused_before_parsing() {
        let file = [b"\x93NUMPY\x01\x00\xc9\x00".as_slice(), &[b'('; 200], b"\n"].concat();
        assert!(decode(&file).unwrap_err().to_string().contains("does not hold plain numbers"));
    }
}
