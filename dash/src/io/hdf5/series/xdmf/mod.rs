//! The XDMF file, which tells ParaView and VisIt where a series has its frames. It can be rebuilt
//! from the HDF5 file.

mod text;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use dart::Result;
use dart::internal::files;

pub(super) use self::text::can_refer_to;
use self::text::{NO_FRAMES, TAIL, XdmfText};
use super::layout::Contents;
use crate::io::failure::{cannot, notice, refused};
use crate::io::hdf5::transaction::claim::Claim;
use crate::io::original::Original;
use crate::io::raw;

pub(super) const EXTENSION: &str = "xdmf";
/// How much of a file is read to tell whose it is.
const START_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub(super) struct Xdmf {
    /// The paths that it may have, the best first.
    paths: Vec<PathBuf>,
    text: XdmfText,
    durable: bool,
    written: Option<Written>,
}

/// The file after our last write, to notice if someone else has changed it.
#[derive(Debug)]
struct Written {
    path: PathBuf,
    inode: u64,
    len: u64,
}

#[derive(PartialEq)]
enum XdmfOwner {
    ThisSeries,
    Nobody,
    Another,
}

impl Xdmf {
    pub fn beside(series: &Path, durable: bool) -> Self {
        let name = series
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let mut paths = vec![
            series.with_extension(EXTENSION),
            series.with_file_name(format!("{name}.{EXTENSION}")),
            series.with_file_name(format!("{name}.dash.{EXTENSION}")),
        ];
        // What follows the dot in "Re0.1" is no extension.
        if series
            .extension()
            .is_some_and(|it| !it.to_string_lossy().starts_with(char::is_alphabetic))
        {
            paths.swap(0, 1);
        }
        Self {
            paths,
            text: XdmfText { series: name },
            durable,
            written: None,
        }
    }

    pub fn possible_paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The file that the series has, or else the best one that nobody has.
    fn choose_path(&self) -> Result<&Path> {
        let owners = Vec::from_iter(self.paths.iter().map(|path| self.owner_of(path)));
        if let Some(own) = owners
            .iter()
            .position(|owner| *owner == XdmfOwner::ThisSeries)
        {
            return Ok(&self.paths[own]);
        }
        let series = &self.text.series;
        let Some(free) = owners.iter().position(|owner| *owner == XdmfOwner::Nobody) else {
            let paths = &self.paths;
            let message = format!(
                "no name is free for the XDMF file of {series:?}. Move one of {paths:?} away."
            );
            return Err(refused(io::ErrorKind::AlreadyExists, message));
        };
        if free > 0 {
            let best = &self.paths[0];
            let chosen = &self.paths[free];
            notice(format_args!(
                "{best:?} does not belong to the series {series:?}, so its XDMF file is \
                 {chosen:?}."
            ));
        }
        Ok(&self.paths[free])
    }

    fn owner_of(&self, path: &Path) -> XdmfOwner {
        let mut start = Vec::new();
        let read = raw::open(path)
            .and_then(|(file, _)| Ok(file.take(START_BYTES).read_to_end(&mut start)?));
        match read {
            Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => XdmfOwner::Nobody,
            Err(_) => XdmfOwner::Another,
            // A crash can leave this of a file that was not yet on the disk.
            Ok(_) if start.iter().all(|&byte| byte == 0) => XdmfOwner::Nobody,
            Ok(_) if self.text.is_own(&String::from_utf8_lossy(&start)) => XdmfOwner::ThisSeries,
            Ok(_) => XdmfOwner::Another,
        }
    }

    /// Replaces the file atomically.
    pub fn rewrite(&mut self, claim: &Claim, contents: &Contents) -> Result<()> {
        self.written = None;
        let path = self.choose_path()?;
        let fill = |file, _: &Path, _: Option<&Original>| {
            self.write_all(file, contents)
                .and_then(|file| self.close(file, path))
                .map_err(cannot("write", path))
        };
        self.written = Some(claim.replace(path, Original::hold(path)?, self.durable, fill)?);
        Ok(())
    }

    fn write_all(&self, file: File, contents: &Contents) -> io::Result<File> {
        let frames = contents.history.frames();
        // A viewer would lay frames of one time over each other, so it gets only the last. Adding 0
        // turns -0 into 0.
        let key = |time: f64| (time + 0.0).to_bits();
        let last_of_time: HashMap<u64, u64> = frames
            .iter()
            .map(|(&step, frame)| (key(frame.time), step))
            .collect();

        let mut file = io::BufWriter::new(file);
        file.write_all(self.text.head().as_bytes())?;
        for (&step, frame) in frames {
            if last_of_time[&key(frame.time)] == step {
                file.write_all(self.text.frame(step, frame, contents).as_bytes())?;
            }
        }
        if frames.is_empty() {
            file.write_all(NO_FRAMES.as_bytes())?;
        }
        file.write_all(TAIL.as_bytes())?;
        Ok(file.into_inner()?)
    }

    /// Adds the last frame of `contents`, at a cost that does not depend on the others.
    pub fn extend(&mut self, claim: &Claim, contents: &Contents) -> Result<()> {
        // Appending fails if the user has removed or edited the file. `rewrite` mends that, and
        // reports other errors.
        self.written = self.append(claim, contents);
        if self.written.is_some() {
            Ok(())
        } else {
            self.rewrite(claim, contents)
        }
    }

    fn append(&self, claim: &Claim, contents: &Contents) -> Option<Written> {
        let Written { path, inode, len } = self.written.as_ref()?;
        let mut frames = contents.history.frames().iter().rev();
        let (&step, frame) = frames.next()?;
        frames
            .next()
            .filter(|(_, previous)| previous.time < frame.time)?;

        let file = File::options().write(true).open(path).ok()?;
        file.metadata()
            .ok()
            .filter(|about| about.ino() == *inode && about.len() == *len)?;
        // A successor starts with a new file, so the one that is open by now is not the
        // successor's.
        claim.confirm().ok()?;
        let text = self.text.frame(step, frame, contents) + TAIL;
        file.write_all_at(text.as_bytes(), len - TAIL.len() as u64)
            .ok()?;
        self.close(file, path).ok()
    }

    fn close(&self, file: File, path: &Path) -> io::Result<Written> {
        if self.durable {
            file.sync_data()?;
        }
        let about = file.metadata()?;
        files::close(file)?;
        Ok(Written {
            path: path.to_owned(),
            inode: about.ino(),
            len: about.len(),
        })
    }
}
