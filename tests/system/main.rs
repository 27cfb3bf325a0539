//! The whole-system tests. The folders follow those of the sources. Each holds a module a topic,
//! with a list of `CASES`. `harness::case` shows how to add one.

#[macro_use]
mod harness;

mod algorithms;
mod collective;
mod containers;
mod engine;
mod io;
mod memory;
mod profile;
mod programs;
mod runtime;
mod segment;
mod sim;
mod support;
mod transport;
mod work;

const TOPICS: &[&[harness::Case]] = &[
    // One topic a line.
    algorithms::axes::CASES,
    algorithms::basic::CASES,
    algorithms::footprints::CASES,
    algorithms::integers::CASES,
    algorithms::layouts::CASES,
    algorithms::numbers::CASES,
    algorithms::selection::CASES,
    algorithms::sorting::CASES,
    algorithms::zips::CASES,
    collective::arguments::CASES,
    collective::asynchronous::CASES,
    collective::bad_input::CASES,
    collective::calls::CASES,
    collective::digest::CASES,
    collective::hops::CASES,
    collective::scaling::CASES,
    #[cfg(feature = "serde")]
    collective::serialized::CASES,
    collective::teams::CASES,
    containers::arrays::CASES,
    containers::boundaries::CASES,
    containers::copies::CASES,
    containers::grids::CASES,
    containers::habits::CASES,
    containers::halos::CASES,
    containers::handles::CASES,
    containers::lists::CASES,
    containers::maps::CASES,
    containers::matrices::CASES,
    containers::meshes::CASES,
    containers::particles::CASES,
    containers::products::CASES,
    containers::refills::CASES,
    containers::renumberings::CASES,
    containers::solvers::CASES,
    #[cfg(feature = "fft")]
    containers::transforms::CASES,
    engine::causes::CASES,
    engine::deadlocks::found::CASES,
    engine::deadlocks::spared::CASES,
    engine::failures::CASES,
    engine::lifetimes::CASES,
    engine::matching::CASES,
    engine::stalls::CASES,
    io::arguments::CASES,
    io::background::CASES,
    io::checkpoints::CASES,
    io::claims::CASES,
    #[cfg(feature = "hdf5")]
    io::conventions::CASES,
    io::crashes::CASES,
    io::elastic::CASES,
    io::failures::CASES,
    #[cfg(feature = "hdf5")]
    io::hdf5::CASES,
    #[cfg(feature = "hdf5")]
    io::hdf5_edits::CASES,
    io::heat::CASES,
    io::kills::CASES,
    #[cfg(feature = "hdf5")]
    io::labels::CASES,
    io::limits::CASES,
    io::matrix_market::CASES,
    io::network::CASES,
    io::npy::CASES,
    #[cfg(feature = "hdf5")]
    io::parts::CASES,
    io::released::CASES,
    io::replacing::CASES,
    io::same_file::CASES,
    #[cfg(feature = "hdf5")]
    io::series::CASES,
    #[cfg(feature = "hdf5")]
    io::series::crashes::CASES,
    #[cfg(feature = "hdf5")]
    io::series::history::CASES,
    #[cfg(feature = "hdf5")]
    io::series::viewers::CASES,
    #[cfg(feature = "hdf5")]
    io::series::writers::CASES,
    #[cfg(feature = "hdf5")]
    io::series_kills::CASES,
    io::types::CASES,
    io::unreadable::CASES,
    memory::heap::CASES,
    memory::limits::CASES,
    profile::tables::CASES,
    #[cfg(feature = "tracing")]
    profile::traces::CASES,
    programs::concurrency::CASES,
    programs::faults::CASES,
    programs::faults::neighbours::CASES,
    programs::info::CASES,
    programs::mixed::CASES,
    programs::outside::CASES,
    programs::random::CASES,
    programs::simulations::CASES,
    programs::soak::CASES,
    programs::workloads::CASES,
    runtime::clusters::CASES,
    #[cfg(any(feature = "mpi", feature = "any-mpi"))]
    runtime::communicators::CASES,
    #[cfg(any(feature = "mpi", feature = "any-mpi"))]
    runtime::hosts::CASES,
    #[cfg(feature = "mpi")]
    runtime::interop::CASES,
    runtime::lanes::CASES,
    #[cfg(feature = "any-mpi")]
    runtime::loading::CASES,
    runtime::settings::CASES,
    runtime::start_up::CASES,
    segment::access::atomics::CASES,
    segment::access::pointers::CASES,
    segment::access::races::CASES,
    segment::access::transfers::CASES,
    segment::global_mutex::CASES,
    sim::digest::CASES,
    sim::growth::CASES,
    sim::letters::CASES,
    sim::mailboxes::CASES,
    sim::network::CASES,
    sim::planted::CASES,
    sim::rules::CASES,
    sim::threads::CASES,
    sim::work::CASES,
    transport::fastboxes::CASES,
    transport::long_data::CASES,
    transport::pressure::CASES,
    transport::spy::CASES,
    transport::spy::endings::CASES,
    transport::spy::peeks::CASES,
    work::letters::CASES,
    work::mailboxes::CASES,
    work::threads::futures::CASES,
    work::threads::isolation::CASES,
    work::threads::items::CASES,
    work::threads::services::CASES,
    work::threads::tags::CASES,
    work::threads::witnesses::CASES,
];

fn main() -> dash::Result<std::process::ExitCode> {
    harness::main(&TOPICS.concat())
}
