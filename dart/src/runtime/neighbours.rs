//! The ranks of a node open each other's heaps through `/proc`, or learn why they cannot.

use std::collections::BTreeMap;
use std::fs::{File, metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::base::error::Result;
use crate::base::notice::notice;
use crate::memory::arenas::Arenas;
use crate::sys::pages::nameless_file;
use crate::sys::ulimit;
use crate::transport::mpi::comm::Comm;

const ONE_CONTAINER: &str = "Start a node's ranks in one container, or let their containers share \
                             namespaces (Apptainer: `--sharens`; Charliecloud: `--join`).";

/// Where the others find a rank's heap.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct HeapAddress {
    pid: u32,
    /// -1 if the rank could not make a heap to share.
    fd: i32,
    inode: u64,
    user_namespace: u64,
    pid_namespace: u64,
}

pub(super) fn new_heap() -> (io::Result<Arenas>, HeapAddress) {
    let namespace = |kind| metadata(format!("/proc/self/ns/{kind}")).map_or(0, |link| link.ino());
    let user_namespace = namespace("user");
    let pid_namespace = namespace("pid");
    let mut address = HeapAddress {
        pid: std::process::id(),
        fd: -1,
        inode: 0,
        user_namespace,
        pid_namespace,
    };
    let heap = nameless_file().and_then(|file| {
        let fd = file.as_raw_fd();
        let inode = file.metadata()?.ino();
        let arenas = Arenas::new(Some(file));
        arenas.grow_to(0)?;
        (address.fd, address.inode) = (fd, inode);
        Ok(arenas)
    });
    (heap, address)
}

fn open_heap(address: &HeapAddress) -> io::Result<Arc<Arenas>> {
    let path = format!("/proc/{}/fd/{}", address.pid, address.fd);
    // If the rank is in another PID namespace, its PID names some other process here.
    if metadata(&path)?.ino() != address.inode {
        return Err(io::ErrorKind::NotFound.into());
    }
    let arenas = Arenas::new(Some(File::options().read(true).write(true).open(path)?));
    arenas.area(0)?;
    Ok(Arc::new(arenas))
}

/// Why `unit`'s heap could not be made or opened, and the cure.
fn diagnose(
    error: &io::Error,
    unit: usize,
    theirs: &HeapAddress,
    mine: &HeapAddress,
) -> (String, String) {
    let differ = |a, b| a != b && a != 0 && b != 0;
    let apart = |kind| {
        (
            format!("unit {unit} runs in another {kind} namespace"),
            ONE_CONTAINER.to_owned(),
        )
    };
    let cause = format!("unit {unit}'s memory: {error}");
    match ulimit::advice(error) {
        Some(cure) => (cause, cure),
        None if differ(theirs.user_namespace, mine.user_namespace) => apart("user"),
        None if differ(theirs.pid_namespace, mine.pid_namespace) => apart("PID"),
        None => {
            let cure = "Run a node's ranks as one user, with /proc mounted, from an executable \
                        that is readable and has no set-ID bit or capabilities.";
            (cause, cure.to_owned())
        }
    }
}

/// Collective: the heaps of the other units of this node, if every unit of the node can map all.
pub(super) fn map_neighbours(
    comm: &Comm,
    node: &Comm,
    addresses: &BTreeMap<usize, HeapAddress>,
    own_failure: Option<&io::Error>,
) -> Result<BTreeMap<usize, Arc<Arenas>>> {
    let me = comm.rank;
    let explain =
        |error: &io::Error, unit: usize| diagnose(error, unit, &addresses[&unit], &addresses[&me]);
    let open = |(&unit, address): (&usize, &HeapAddress)| {
        open_heap(address)
            .map(|heap| (unit, heap))
            .map_err(|error| explain(&error, unit))
    };
    // A unit that has no heap knows why, and is left to say so.
    let others = addresses
        .iter()
        .filter(|&(&unit, address)| unit != me && address.fd >= 0);
    let heaps = match own_failure {
        None => others.map(open).collect(),
        Some(error) => Err(explain(error, me)),
    };
    let has_failed = heaps.is_err() && node.size > 1;
    let [first_in_job] = comm.first_ranks([has_failed])?;
    let [first_on_node] = node.first_ranks([has_failed])?;
    if let Err((cause, cure)) = &heaps
        && first_in_job == Some(me)
    {
        notice(format_args!(
            "unit {me} cannot share memory with its node ({cause}), so the node uses messages, \
             which is slower. {cure}"
        ));
    }
    Ok(heaps
        .ok()
        .filter(|_| first_on_node.is_none())
        .unwrap_or_default())
}
