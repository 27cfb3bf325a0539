//! The header of a `.npy` file.

use std::io::Read;

use dart::{Error, Result};

use super::descr;
use super::literal::{self, Literal};
use crate::io::failure::bad_format;
use crate::io::info::ArrayInfo;
use crate::io::signature::{self, NPY};
use crate::io::types::Dtype;

const MAX_TEXT_BYTES: usize = 1 << 20;
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct NpyHeader {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    /// Where the data starts.
    pub offset: u64,
}

impl NpyHeader {
    /// The header of a row-major file in this machine's byte order, in the oldest version that can
    /// hold it.
    pub fn encode(info: &ArrayInfo) -> Vec<u8> {
        let (descr, shape) = (descr::encode(&info.dtype), descr::encode_shape(&info.shape));
        let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}");
        let version = if text.is_ascii() {
            1 + u8::from(text.len() + ALIGNMENT > u16::MAX.into())
        } else {
            3
        };
        let mut header = [NPY, &[version, 0]].concat();
        let length_bytes = if version == 1 { 2 } else { 4 };
        let end = (header.len() + length_bytes + text.len() + 1).next_multiple_of(ALIGNMENT);
        header.extend(&(end - header.len() - length_bytes).to_le_bytes()[..length_bytes]);
        header.extend(text.as_bytes());
        header.resize(end - 1, b' ');
        header.push(b'\n');
        header
    }

    /// Reads the header of a file of `file_len` bytes, and checks that the data which it announces
    /// is there.
    ///
    /// `name` is the file as messages give it, and `failed` makes the error for a read that fails.
    pub fn decode(
        mut file: impl Read,
        file_len: u64,
        name: &str,
        failed: impl Fn(std::io::Error) -> Error,
    ) -> Result<Self> {
        let refuse = |flaw: String| Err(bad_format(format!("{name} {flaw}.")));
        let mut bytes = Vec::new();
        file.by_ref()
            .take(12)
            .read_to_end(&mut bytes)
            .map_err(&failed)?;
        let (text_start, text_len, is_utf8) = match bytes.strip_prefix(NPY) {
            Some(&[1, _, a, b, _, _]) => (10, u16::from_le_bytes([a, b]) as usize, false),
            Some(&[major @ (2 | 3), _, a, b, c, d]) => {
                (12, u32::from_le_bytes([a, b, c, d]) as usize, major == 3)
            }
            Some(&[major, minor, _, _, _, _]) => {
                return refuse(format!(
                    "has .npy version {major}.{minor}; versions 1 to 3 can be read"
                ));
            }
            Some(_) => return refuse("is truncated: it ends inside its header".into()),
            None => {
                let known = signature::identify(&bytes).map(|words| format!("is {words}"));
                let words = known.as_deref().unwrap_or("does not start with \\x93NUMPY");
                return refuse(format!("is not a .npy file: it {words}"));
            }
        };
        let offset = text_start as u64 + text_len as u64;
        if offset > file_len {
            return refuse(format!(
                "is truncated: it has {file_len} bytes, its header claims {offset}"
            ));
        }
        if text_len > MAX_TEXT_BYTES {
            return refuse(format!(
                "has a header of {text_len} bytes; the limit is {MAX_TEXT_BYTES}"
            ));
        }
        file.take(offset.saturating_sub(12))
            .read_to_end(&mut bytes)
            .map_err(&failed)?;
        let text = match &bytes[text_start..] {
            text if is_utf8 => String::from_utf8_lossy(text).into_owned(),
            latin_1 => latin_1.iter().copied().map(char::from).collect(),
        };
        let header = match Self::parse(&text, offset) {
            Ok(header) => header,
            Err(flaw) => return refuse(format!("has a damaged .npy header: {flaw}")),
        };
        let held = file_len - offset;
        if header.dtype.bytes().is_some()
            && header.info().bytes().is_none_or(|needed| needed > held)
        {
            let Self { dtype, shape, .. } = header;
            return refuse(format!(
                "is truncated: its header claims shape {shape:?} of {dtype}, but {held} bytes \
                 follow"
            ));
        }
        Ok(header)
    }

    fn parse(text: &str, offset: u64) -> std::result::Result<Self, String> {
        let Literal::Dictionary(items) = literal::parse(text)? else {
            return Err("it is no dictionary".into());
        };
        let get = |key: &str| {
            let entry = items
                .chunks(2)
                .find(|entry| entry[0] == Literal::Text(key.into()));
            entry
                .map(|entry| &entry[1])
                .ok_or(format!("it has no '{key}'"))
        };
        let dtype = descr::decode(get("descr")?).ok_or("its 'descr' is no type")?;
        let shape = descr::decode_shape(get("shape")?)
            .ok_or("its 'shape' is no tuple of up to 64 numbers")?;
        let &Literal::Bool(fortran_order) = get("fortran_order")? else {
            return Err("its 'fortran_order' is neither True nor False".into());
        };
        Ok(Self {
            dtype,
            shape,
            fortran_order,
            offset,
        })
    }

    pub fn info(&self) -> ArrayInfo {
        ArrayInfo {
            dtype: self.dtype.native(),
            shape: self.shape.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::io::types::{Conversion, ElementType, Field, StoredNumber};

    fn decode(file: &[u8]) -> Result<NpyHeader> {
        NpyHeader::decode(file, file.len() as u64, "a.npy", Error::from)
    }

    fn record(name: &str) -> Dtype {
        let matrix = Dtype::Array(
            Dtype::Array(Dtype::from(StoredNumber::U8).into(), 2).into(),
            3,
        );
        let field = |name: &str, offset, dtype| Field {
            name: name.into(),
            offset,
            dtype,
        };
        let inner = Dtype::Record {
            bytes: 2,
            fields: vec![field("x", 1, StoredNumber::Bool.into())],
        };
        Dtype::Record {
            bytes: 12,
            fields: vec![field(name, 0, matrix), field("b", 8, inner)],
        }
    }

    #[test]
    fn each_version_reads_back() {
        for (version, name) in [(1, "a"), (2, &*"a".repeat(70_000)), (3, "α")] {
            let info = ArrayInfo {
                dtype: record(name),
                shape: vec![0, 4],
            };
            let file = NpyHeader::encode(&info);
            assert_eq!(
                (file[6], file.len() % 64, decode(&file).unwrap().info()),
                (version, 0, info)
            );
        }
    }

    proptest! {
            #![proptest_config(ProptestConfig::with_cases(3000))]
            #[test]
            fn a_damaged_header_never_claims_more_than_the_file_holds(
                edits in prop::collection::vec((0..200usize, prop_oneof![any::<u8>(), b'0'..=b'9']), 0..3), cut in 0..900usize,
            ) {
                let mut file = NpyHeader::encode(&ArrayInfo { dtype: record("a"), shape: vec![3, 1] });
                file.extend([0; 36]);
                for (at, byte) in edits {
                    file[at] = byte;
                }
                file.truncate(cut);
                if let Ok(header) = decode(&file) {
                    prop_assert!(header.offset + header.info().bytes().unwrap_or(0) <= file.len() as u64);
                    let wanted = ElementType { name: "Ours", bytes: 12, dtype: record("a"), axes: Vec::new(), was_opaque: false };
                    if let Ok(conversion) = Conversion::new(&header.dtype, &wanted, true) {
    let element = vec![0; conversion.from_bytes];
    let mut buffer = Vec::new();
                        prop_assert_eq!(conversion.apply(&element, &mut buffer).unwrap().len(), 12);
                    }
                }
            }
        }
}
