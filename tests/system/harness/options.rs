//! The driver's command line.

use dash_system_tests::Place;

pub const USAGE: &str = "usage: system [--list] [--slurm] [--lane LANE].. [--skip TEXT].. [TEXT]..
Runs the tests whose names contain a TEXT.
Lanes: in-process, in-process-nodes, alone, one-host, two-hosts, many-hosts.
With --slurm, srun takes the place of mpirun, and the lanes without one are left out.";

#[derive(Default)]
pub struct Options {
    pub list: bool,
    pub slurm: bool,
    pub places: Vec<Place>,
    filters: Vec<String>,
    skips: Vec<String>,
}

impl Options {
    pub fn parse() -> Option<Self> {
        let mut options = Self::default();
        let mut args = std::env::args().skip(1);
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--list" => options.list = true,
                "--slurm" => options.slurm = true,
                "--lane" => {
                    let name = args.next()?;
                    options
                        .places
                        .push(Place::ALL.into_iter().find(|place| place.name() == name)?);
                }
                "--skip" => options.skips.push(args.next()?),
                // `cargo test` hands these to every test binary.
                "--nocapture" | "--no-capture" | "--quiet" | "-q" => {}
                flag if flag.starts_with("--test-threads=") => {}
                flag if flag.starts_with('-') => return None,
                _ => options.filters.push(arg),
            }
        }
        if options.places.is_empty() {
            options
                .places
                .extend(Place::ALL.into_iter().filter(|place| {
                    cfg!(any(feature = "mpi", feature = "any-mpi")) || !place.needs_mpi()
                }));
        }
        options
            .places
            .retain(|place| place.has_launcher() || !options.slurm);
        Some(options)
    }

    pub fn selects(&self, name: &str) -> bool {
        let matches = |text: &String| name.contains(text);
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skips.iter().any(matches)
    }
}
