//! The side of the harness that starts jobs.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use dash_system_tests::{Job, Lane, Place};

use super::case::{Body, Case};
use super::options::{Options, USAGE};
use super::tally::Tally;
use super::worker::{IN_PROCESS, ON_MPI, passed_line};

/// Cases with the same unit count and environment share a job, as starting one takes longer than most cases.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Batch {
    units: usize,
    env: &'static [(&'static str, &'static str)],
}

pub fn main(cases: &[Case]) -> ExitCode {
    let Some(options) = Options::parse() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let selected = cases.iter().filter(|case| !case.on.is_empty() && options.selects(case.name()));
    if options.list {
        selected.for_each(|case| println!("{}: test", case.name()));
        return ExitCode::SUCCESS;
    }
    let mut tally = Tally::default();
    for &place in &options.places {
        let here: Vec<&Case> = selected.clone().filter(|case| case.on.contains(&place)).collect();
        if here.is_empty() {
            continue;
        }
        match open(place) {
            Ok(lane) => run_lane(&lane, &here, &mut tally),
            Err(why) => tally.lane_cannot_run(place.name(), &why),
        }
    }
    tally.close()
}

fn open(place: Place) -> Result<Lane, String> {
    if place.needs_mpi() && !cfg!(feature = "mpi") {
        return Err("this build lacks the feature `mpi`".into());
    }
    Lane::open(place)
}

fn run_lane(lane: &Lane, cases: &[&Case], tally: &mut Tally) {
    let mut can_run = |case: &Case| {
        (case.needs)(lane).inspect_err(|why| tally.lane_cannot_run(&format!("{lane}, {}", case.name()), why)).is_ok()
    };
    let cases: Vec<_> = cases.iter().filter(|case| (case.when)(lane) && can_run(case)).collect();
    let mut batches = BTreeMap::<Batch, Vec<&str>>::new();
    for case in &cases {
        for &units in case.units.iter().filter(|&&units| lane.place().fits(units)) {
            batches.entry(Batch { units, env: case.env }).or_default().push(case.name());
        }
    }
    for (batch, names) in &batches {
        let mut rest = names.as_slice();
        while !rest.is_empty() {
            rest = &rest[batch.run(lane, rest, tally)..];
        }
    }
    for case in cases {
        let Body::Judge(judge) = case.body else { continue };
        let (label, started) = (format!("{} [{lane}]", case.name()), Instant::now());
        match catch_unwind(AssertUnwindSafe(|| judge(lane))) {
            Ok(()) => tally.pass(&label, started.elapsed()),
            Err(_) => tally.fail(&label, "(its panic is printed above)"),
        }
    }
}

impl Batch {
    /// Runs cases until one fails, and returns how many have a result.
    fn run(&self, lane: &Lane, names: &[&str], tally: &mut Tally) -> usize {
        let env: String = self.env.iter().map(|(name, value)| format!(", {name}={value}")).collect();
        let label = |name: &str| format!("{name} [{lane}, {} units{env}]", self.units);
        let mut job = self.job(lane).args(names).spawn();
        for (done, name) in names.iter().enumerate() {
            let (line, started) = (passed_line(name), Instant::now());
            if !job.wait_until(|job| job.stdout().contains(&line)) {
                tally.fail(&label(name), job.outcome());
                return done + 1;
            }
            tally.pass(&label(name), started.elapsed());
        }
        job.wait_until(|_| false);
        let outcome = job.outcome();
        if !outcome.succeeded() {
            tally.fail(&label("shutdown"), outcome);
        }
        names.len()
    }

    fn job<'a>(&self, lane: &'a Lane) -> Job<'a> {
        let job = match lane.place() {
            Place::InProcess => lane.program(IN_PROCESS).arg(self.units.to_string()).arg("1"),
            Place::InProcessNodes => lane.program(IN_PROCESS).arg(self.units.to_string()).arg("2"),
            _ => lane.program(ON_MPI).ranks(self.units),
        };
        self.env.iter().fold(job, |job, (name, value)| job.env(name, value))
    }
}
