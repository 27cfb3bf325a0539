//! The manifest: the text file that lists a checkpoint's contents. `docs/checkpoints.md` defines
//! the format.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::io::checksum::FileSeal;

const FORMAT: u32 = 1;
/// The manifest is for a little state; anything larger belongs in an array.
pub(super) const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Manifest {
    pub arrays: BTreeMap<String, FileSeal>,
    pub values: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Damaged(&'static str),
    /// Intact, but in another release's format.
    Format(u32),
}

/// Names become file names and words of the manifest.
pub(super) fn is_valid_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && !name.starts_with('.')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

impl Manifest {
    pub fn encode(&self) -> String {
        let mut text = format!("dash-checkpoint {FORMAT}\n");
        for (name, FileSeal { len, crc }) in &self.arrays {
            let _ = writeln!(text, "array {name} {len} {crc:08x}");
        }
        for (name, value) in &self.values {
            let _ = writeln!(
                text,
                "value {name} {}",
                value.replace('%', "%25").replace('\n', "%0A")
            );
        }
        sealed(&text)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(bytes).map_err(|_| Unreadable::Damaged("is not text"))?;
        let body = text.rfind("\nend ").map_or("", |at| &text[..=at]);
        if sealed(body) != text {
            return Err(Unreadable::Damaged("fails its checksum"));
        }
        let mut lines = body.split_terminator('\n');
        match lines
            .next()
            .and_then(|line| line.strip_prefix("dash-checkpoint ")?.parse().ok())
        {
            Some(FORMAT) => {}
            Some(other) => return Err(Unreadable::Format(other)),
            None => return Err(Unreadable::Damaged("is not a checkpoint's manifest")),
        }
        let mut manifest = Self::default();
        lines
            .try_for_each(|line| manifest.add(line))
            .ok_or(Unreadable::Damaged("has a malformed line"))?;
        Ok(manifest)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let (keyword, rest) = line.split_once(' ')?;
        let (name, rest) = rest
            .split_once(' ')
            .filter(|(name, _)| is_valid_name(name))?;
        let fresh = match keyword {
            "array" => {
                let (len, crc) = rest.split_once(' ')?;
                let seal = FileSeal {
                    len: len.parse().ok()?,
                    crc: u32::from_str_radix(crc, 16).ok()?,
                };
                self.arrays.insert(name.to_owned(), seal).is_none()
            }
            "value" => self
                .values
                .insert(
                    name.to_owned(),
                    rest.replace("%0A", "\n").replace("%25", "%"),
                )
                .is_none(),
            _ => false,
        };
        fresh.then_some(())
    }
}

fn sealed(body: &str) -> String {
    format!("{body}end {:08x}\n", crc32fast::hash(body.as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn manifest(value: &str) -> Manifest {
        let arrays = [(
            "grid".to_owned(),
            FileSeal {
                len: 928,
                crc: 0xbeef,
            },
        )]
        .into();
        Manifest {
            arrays,
            values: [("note".to_owned(), value.to_owned())].into(),
        }
    }

    proptest! {
        #[test]
        fn any_value_survives(value in "(%|0A|25|\n|\r|end | |é|x){0,12}") {
            prop_assert_eq!(Manifest::decode(manifest(&value).encode().as_bytes()), Ok(manifest(&value)));
        }
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_damage() {
        let good = manifest("12").encode().into_bytes();
        for bit in 0..8 * good.len() {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(
                matches!(Manifest::decode(&bad), Err(Unreadable::Damaged(_))),
                "bit {bit}"
            );
            assert!(
                matches!(
                    Manifest::decode(&good[..bit / 8]),
                    Err(Unreadable::Damaged(_))
                ),
                "cut {}",
                bit / 8
            );
        }
    }

    #[test]
    fn a_later_format_is_not_damage() {
        assert_eq!(
            Manifest::decode(sealed("dash-checkpoint 2\nnews\n").as_bytes()),
            Err(Unreadable::Format(2))
        );
    }

    #[test]
    fn a_name_cannot_leave_the_directory() {
        assert!(
            Manifest::decode(sealed("dash-checkpoint 1\narray ../a 1 0\n").as_bytes()).is_err()
        );
    }
}
