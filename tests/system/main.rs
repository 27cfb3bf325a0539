//! The whole-system tests: a module a topic, each with a list of `CASES`. `harness::case` shows how to add one.

#[macro_use]
mod harness;

mod access;
mod algorithms;
mod arguments;
mod asynchronous;
mod bad_input;
mod causes;
mod clusters;
mod collectives;
mod concurrency;
mod containers;
mod deadlocks;
mod failures;
mod faults;
mod files;
mod footprints;
mod global_mutex;
mod grids;
mod halos;
mod handles;
mod info;
mod integers;
#[cfg(feature = "mpi")]
mod interop;
mod lanes;
mod lifetimes;
mod limits;
mod lists;
mod mailboxes;
mod maps;
mod matching;
mod matrices;
mod memory;
mod meshes;
mod mixed;
mod numbers;
mod outside;
mod pressure;
mod profiles;
mod random;
mod samples;
mod scaling;
mod schedules;
mod seeded;
mod settings;
mod soak;
mod sorting;
mod spy;
mod stalls;
mod start_up;
mod support;
mod teams;
mod threads;
#[cfg(feature = "tracing")]
mod traces;
mod workloads;
mod zips;

const TOPICS: &[&[harness::Case]] = &[
    // One topic a line.
    access::atomics::CASES,
    access::pointers::CASES,
    access::races::CASES,
    access::transfers::CASES,
    algorithms::CASES,
    arguments::CASES,
    asynchronous::CASES,
    bad_input::CASES,
    causes::CASES,
    clusters::CASES,
    collectives::CASES,
    concurrency::CASES,
    containers::CASES,
    deadlocks::found::CASES,
    deadlocks::spared::CASES,
    failures::CASES,
    faults::CASES,
    faults::neighbours::CASES,
    footprints::CASES,
    global_mutex::CASES,
    grids::CASES,
    halos::CASES,
    handles::CASES,
    info::CASES,
    integers::CASES,
    lists::CASES,
    mailboxes::CASES,
    maps::CASES,
    matrices::CASES,
    meshes::CASES,
    numbers::CASES,
    sorting::CASES,
    workloads::CASES,
    zips::CASES,
    #[cfg(feature = "mpi")]
    interop::CASES,
    files::arguments::CASES,
    files::background::CASES,
    files::checkpoints::CASES,
    files::claims::CASES,
    #[cfg(feature = "hdf5")]
    files::conventions::CASES,
    files::crashes::CASES,
    files::elastic::CASES,
    files::failures::CASES,
    #[cfg(feature = "hdf5")]
    files::hdf5::CASES,
    #[cfg(feature = "hdf5")]
    files::hdf5_edits::CASES,
    files::heat::CASES,
    files::kills::CASES,
    #[cfg(feature = "hdf5")]
    files::labels::CASES,
    files::limits::CASES,
    files::matrix_market::CASES,
    files::network::CASES,
    files::npy::CASES,
    #[cfg(feature = "hdf5")]
    files::parts::CASES,
    files::released::CASES,
    files::replacing::CASES,
    files::same_file::CASES,
    #[cfg(feature = "hdf5")]
    files::series::CASES,
    #[cfg(feature = "hdf5")]
    files::series::crashes::CASES,
    #[cfg(feature = "hdf5")]
    files::series::history::CASES,
    #[cfg(feature = "hdf5")]
    files::series::viewers::CASES,
    #[cfg(feature = "hdf5")]
    files::series::writers::CASES,
    #[cfg(feature = "hdf5")]
    files::series_kills::CASES,
    #[cfg(feature = "fft")]
    files::transforms::CASES,
    files::types::CASES,
    files::unreadable::CASES,
    lanes::CASES,
    lifetimes::CASES,
    limits::CASES,
    matching::CASES,
    memory::CASES,
    mixed::CASES,
    outside::CASES,
    pressure::CASES,
    profiles::CASES,
    random::CASES,
    scaling::CASES,
    schedules::mailboxes::CASES,
    schedules::planted::CASES,
    schedules::rules::CASES,
    schedules::threads::CASES,
    schedules::work::CASES,
    settings::CASES,
    soak::CASES,
    spy::CASES,
    spy::endings::CASES,
    spy::peeks::CASES,
    stalls::CASES,
    start_up::CASES,
    teams::CASES,
    threads::futures::CASES,
    threads::isolation::CASES,
    threads::items::CASES,
    threads::services::CASES,
    threads::tags::CASES,
    threads::witnesses::CASES,
    #[cfg(feature = "tracing")]
    traces::CASES,
];

fn main() -> dash::Result<std::process::ExitCode> {
    harness::main(&TOPICS.concat())
}
