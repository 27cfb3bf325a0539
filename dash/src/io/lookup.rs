//! Seeing names that another host has just made or replaced.
//!
//! The client of a network file system remembers what a name led to, and also that it led nowhere,
//! for up to a minute.

use std::fs;
use std::path::Path;

/// The most symbolic links to follow, so that a cycle of them ends.
const MAX_LINKS: usize = 8;

/// Makes this host's next use of `path` ask the file server. It changes nothing on the disk.
pub(super) fn refresh(path: &Path) {
    refresh_within(path, &mut { MAX_LINKS });
}

fn refresh_within(path: &Path, links_left: &mut usize) {
    let directory = directory_of(path);
    // Opening a directory makes NFS check whether it has changed, and if so forget its entries.
    if fs::read_dir(directory).is_err() && path.parent().is_some_and(|parent| parent == directory) {
        refresh_within(directory, links_left);
    }
    // FUSE looks a cached name up again only when asked to create it. This always fails, as `/`
    // cannot be hard-linked.
    let _ = fs::hard_link("/", path);
    if *links_left > 0
        && let Ok(target) = fs::read_link(path)
    {
        *links_left -= 1;
        refresh_within(&directory.join(target), links_left);
    }
}

pub(super) fn directory_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
