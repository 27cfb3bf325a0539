//! The other files that hold a dataset's elements: by an external link, as external storage, or as
//! the sources of a virtual dataset.
//!
//! The library reads fill values in place of a source that it cannot open, and says nothing. It
//! also follows sources of sources until its stack overflows. So they are all looked up here before
//! anything is read.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use dart::Result;
use hdf5::Dataset;

use super::failure::{unreadable, unusable_file};
use super::untyped;
use crate::io::failure::{bad_format, cannot};
use crate::io::lookup::{self, directory_of};
use crate::io::raw;

/// The most virtual datasets that may lie between the one that is read and its data.
const MAX_NESTING: usize = 16;

/// The files besides the one at `path` that `dataset` is read from. Messages call it `name`.
pub(super) fn other_files(dataset: &Dataset, path: &Path, name: &str) -> Result<Vec<Metadata>> {
    let mut search = PathSearch {
        path,
        name,
        files: Vec::new(),
        depths: BTreeMap::new(),
    };
    search.visit(dataset, path, 0)?;
    Ok(search.files)
}

struct PathSearch<'a> {
    path: &'a Path,
    name: &'a str,
    files: Vec<Metadata>,
    /// The greatest depth at which each source has been met, by its file and its name there.
    depths: BTreeMap<(PathBuf, String), usize>,
}

impl PathSearch<'_> {
    /// `dataset` was opened through the file at `start`.
    fn visit(&mut self, dataset: &Dataset, start: &Path, depth: usize) -> Result<()> {
        let holder = PathBuf::from(dataset.filename());
        // The bindings give a name that is not UTF-8 with replacements.
        let holder = if holder.to_str() == Some(&start.to_string_lossy()) {
            start.to_owned()
        } else {
            holder
        };
        if holder != start {
            self.add(&holder)?;
        }
        self.visit_external_storage(dataset, &holder)?;
        for (file, source) in untyped::sources(dataset).map_err(unreadable(self.path, self.name))? {
            if depth == MAX_NESTING {
                let flaw = format!(
                    "it is its own source, or nests virtual datasets over {MAX_NESTING} deep"
                );
                return Err(self.refusal(flaw, "Write its data out"));
            }
            let source = OutsideSource::new(&file, &source);
            let place = if source.file == Path::new(".") {
                Some(holder.clone())
            } else {
                locate(&source.file, &holder)
            };
            let place = match place {
                Some(place) => place,
                None if source.is_optional => continue,
                None => {
                    return Err(cannot("open the source file", &source.file)(
                        io::Error::from_raw_os_error(libc::ENOENT),
                    ));
                }
            };
            let key = (place.clone(), source.dataset.clone());
            if self
                .depths
                .get(&key)
                .is_some_and(|&deepest| deepest >= depth)
            {
                continue;
            }
            self.depths.insert(key, depth);
            let file = match place == holder {
                true => dataset.file().map_err(unreadable(self.path, self.name))?,
                false => self
                    .add(&place)
                    .and_then(|_| hdf5::File::open(&place).map_err(unusable_file(&place)))?,
            };
            match file.dataset(&source.dataset) {
                Ok(inner) => self.visit(&inner, &place, depth + 1)?,
                Err(_) if source.is_optional => {}
                Err(_) => {
                    let flaw = format!(
                        "its source, dataset {:?} in {place:?}, is missing",
                        source.dataset
                    );
                    return Err(self.refusal(flaw, "Restore that"));
                }
            }
        }
        Ok(())
    }

    /// The library reads zeros beyond the end of such a file.
    fn visit_external_storage(&mut self, dataset: &Dataset, holder: &Path) -> Result<()> {
        let pieces = dataset
            .dcpl()
            .and_then(|properties| properties.get_external());
        let mut left = dataset.storage_size();
        for piece in pieces.map_err(unreadable(self.path, self.name))? {
            // A size of 0 stands for all the rest.
            let len = if piece.size == 0 {
                left
            } else {
                left.min(piece.size as u64)
            };
            left -= len;
            let prefix = std::env::var("HDF5_EXTFILE_PREFIX").unwrap_or_default();
            let place = with_origin(&prefix, holder).join(&piece.name);
            if len > 0 && self.add(&place)? < len.saturating_add(piece.offset as u64) {
                return Err(self.refusal(
                    format!("its external storage, {place:?}, is truncated"),
                    "Restore that",
                ));
            }
        }
        Ok(())
    }

    /// Notes the file at `place`, and gives its length.
    fn add(&mut self, place: &Path) -> Result<u64> {
        let (file, len) = raw::open(place)?;
        self.files
            .push(file.metadata().map_err(cannot("open", place))?);
        Ok(len)
    }

    fn refusal(&self, flaw: String, cure: &str) -> dart::Error {
        bad_format(format!("cannot read {}: {flaw}. {cure}.", self.name))
    }
}

struct OutsideSource {
    file: PathBuf,
    dataset: String,
    /// It is the first of a numbered row, which the library ends at the first one that is missing.
    is_optional: bool,
}

impl OutsideSource {
    /// In the names, `%b` stands for the number in a row, and `%%` for `%`.
    fn new(file: &str, dataset: &str) -> Self {
        let first = |name: &str| {
            Vec::from_iter(name.split("%%").map(|piece| piece.replace("%b", "0"))).join("%")
        };
        let is_optional = [file, dataset]
            .iter()
            .any(|name| name.split("%%").any(|piece| piece.contains("%b")));
        Self {
            file: first(file).into(),
            dataset: first(dataset),
            is_optional,
        }
    }
}

/// Looks for a source `file` of a dataset in `holder`, at the places and in the order that the
/// library does.
fn locate(file: &Path, holder: &Path) -> Option<PathBuf> {
    let mut places = Vec::new();
    let mut relative = file;
    if file.is_absolute() {
        places.push(file.to_owned());
        relative = Path::new(file.file_name()?);
    }
    let prefixes = std::env::var("HDF5_VDS_PREFIX").unwrap_or_default();
    for prefix in prefixes.split(':').filter(|prefix| !prefix.is_empty()) {
        places.push(with_origin(prefix, holder).join(relative));
    }
    places.push(directory_of(holder).join(relative));
    places.push(relative.to_owned());
    places.extend(
        holder
            .canonicalize()
            .map(|real| real.with_file_name(relative)),
    );
    let is_there = |place: &PathBuf| {
        lookup::refresh(place);
        // One that is forbidden counts, so that the error names that cause.
        place.try_exists().unwrap_or(true)
    };
    // One name for each file, so that it is visited once.
    places
        .into_iter()
        .find(is_there)
        .map(|place| place.canonicalize().unwrap_or(place))
}

fn with_origin(prefix: &str, holder: &Path) -> PathBuf {
    match prefix.strip_prefix("${ORIGIN}") {
        Some(rest) => directory_of(holder).join(rest.trim_start_matches('/')),
        None => prefix.into(),
    }
}
