//! The whole-system tests: a module a topic, each with a list of `CASES`. `harness::case` shows how to add one.

#[macro_use]
mod harness;

mod algorithms;
mod containers;
mod handles;
mod lanes;
mod samples;

const TOPICS: &[&[harness::Case]] = &[
    // One topic a line.
    algorithms::CASES,
    containers::CASES,
    handles::CASES,
    lanes::CASES,
];

fn main() -> dash::Result<std::process::ExitCode> {
    harness::main(&TOPICS.concat())
}
