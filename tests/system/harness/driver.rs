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

/// Cases with the same units and environment share a job, as starting one takes longer than most
/// cases.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Batch {
    units: Units,
    env: &'static [(&'static str, &'static str)],
    is_scheduled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Units {
    Count(usize),
    Placed(&'static str),
}

pub fn main(cases: &[Case]) -> ExitCode {
    let Some(options) = Options::parse() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let selected = cases
        .iter()
        .filter(|case| !case.on.is_empty() && options.selects(case.name()));
    if options.list {
        selected.for_each(|case| println!("{}: test", case.name()));
        return ExitCode::SUCCESS;
    }
    let mut tally = Tally::default();
    for &place in &options.places {
        let here: Vec<&Case> = selected
            .clone()
            .filter(|case| case.runs_in(place))
            .collect();
        if here.is_empty() {
            continue;
        }
        match open(place, options.slurm) {
            Ok(lane) => run_lane(&lane, &here, &mut tally),
            Err(why) => tally.lane_cannot_run(place.name(), &why),
        }
    }
    tally.close()
}

fn open(place: Place, under_slurm: bool) -> Result<Lane, String> {
    if place.needs_mpi() && !cfg!(any(feature = "mpi", feature = "any-mpi")) {
        return Err("this build has neither the feature `mpi` nor `any-mpi`".into());
    }
    if under_slurm {
        Lane::open_under_slurm(place)
    } else {
        Lane::open(place)
    }
}

fn run_lane(lane: &Lane, cases: &[&Case], tally: &mut Tally) {
    let mut can_run = |case: &Case| {
        (case.needs)(lane)
            .inspect_err(|why| tally.lane_cannot_run(&format!("{lane}, {}", case.name()), why))
            .is_ok()
    };
    let cases: Vec<_> = cases
        .iter()
        .filter(|case| (case.when)(lane) && can_run(case))
        .collect();
    let mut batches = BTreeMap::<Batch, Vec<&str>>::new();
    for case in &cases {
        for units in units_of(case, lane.place()) {
            batches
                .entry(Batch {
                    units,
                    env: case.env,
                    is_scheduled: case.is_scheduled_in(lane.place()),
                })
                .or_default()
                .push(case.name());
        }
    }
    for (batch, names) in &batches {
        let placed = match batch.units {
            Units::Count(_) => None,
            Units::Placed(placement) => match lane.on_hosts(placement) {
                Ok(placed) => Some(placed),
                Err(why) => {
                    tally.fail(&format!("hosts {placement} [{lane}]"), why);
                    continue;
                }
            },
        };
        let lane = placed.as_ref().unwrap_or(lane);
        let mut rest = names.as_slice();
        while !rest.is_empty() {
            rest = &rest[batch.run(lane, rest, tally)..];
        }
    }
    for case in cases {
        let Body::Judge(judge) = case.body else {
            continue;
        };
        let (label, started) = (format!("{} [{lane}]", case.name()), Instant::now());
        match catch_unwind(AssertUnwindSafe(|| judge(lane))) {
            Ok(()) => tally.pass(&label, started.elapsed()),
            Err(_) => tally.fail(&label, "(its panic is printed above)"),
        }
    }
}

fn units_of(case: &Case, place: Place) -> Vec<Units> {
    match place {
        Place::ManyHosts => case.hosts.iter().copied().map(Units::Placed).collect(),
        _ => case
            .units
            .iter()
            .copied()
            .filter(|&units| place.fits(units))
            .map(Units::Count)
            .collect(),
    }
}

impl std::fmt::Display for Units {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(units) => write!(f, "{units} units"),
            Self::Placed(placement) => f.write_str(placement),
        }
    }
}

impl Batch {
    /// Runs cases until one fails, and returns how many have a result.
    fn run(&self, lane: &Lane, names: &[&str], tally: &mut Tally) -> usize {
        let env: String = self
            .env
            .iter()
            .map(|(name, value)| format!(", {name}={value}"))
            .collect();
        let label = |name: &str| format!("{name} [{lane}, {}{env}]", self.units);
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
        let job = match (self.units, lane.place()) {
            (Units::Count(units), Place::InProcess) => {
                lane.program(IN_PROCESS).arg(units.to_string()).arg("1")
            }
            (Units::Count(units), Place::InProcessNodes) => {
                lane.program(IN_PROCESS).arg(units.to_string()).arg("2")
            }
            (Units::Count(units), _) => lane.program(ON_MPI).ranks(units),
            (Units::Placed(_), _) => lane.program(ON_MPI),
        };
        let job = if self.is_scheduled {
            job
        } else {
            job.env("TEST_SCHEDULE", "none")
        };
        // Hides this machine's HDF5 plug-ins, as some cases check what is said when one is missing.
        let job = job.env("HDF5_PLUGIN_PRELOAD", "::");
        self.env
            .iter()
            .fold(job, |job, (name, value)| job.env(name, value))
    }
}
