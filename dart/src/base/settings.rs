//! The settings, and how they are read from `DASH_*` variables.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::{Result, error};

/// How many threads may call into MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ThreadLevel {
    /// No service thread is started, and only the thread that called `run` may communicate.
    Single,
    /// Any thread may call anything; one lock guards MPI.
    Serialized,
    /// Any thread may call anything, beside the program's own MPI calls.
    Multiple,
}

/// `None` means that nobody chose a value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub threads: Option<usize>,
    pub thread_level: Option<ThreadLevel>,
    pub block_bytes: Option<usize>,
    pub rma: Option<bool>,
    pub shared_memory: Option<bool>,
    pub huge_pages: Option<bool>,
    pub service_core: Option<bool>,
    pub stall_report: Option<Duration>,
    pub timeout: Option<Duration>,
    pub grace: Option<Duration>,
    pub report_leaks: Option<bool>,
    pub profile: Option<Profiling>,
    pub allow_lone_ranks: Option<bool>,
    pub allow_different_executables: Option<bool>,
    pub mpi_library: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Profiling {
    Off,
    Table,
    /// The table, and a timeline in this file.
    Timeline(PathBuf),
}

/// Names the one schedule that an exploration is to run.
pub(crate) const SEED_VARIABLE: &str = "DASH_SEED";

const MAX_BLOCK_BYTES: usize = 1 << 30;

impl Settings {
    /// Fills what the builder left open from the environment. Also returns a warning for each
    /// unknown name.
    pub fn with_environment(&self) -> Result<(Settings, Vec<String>)> {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        self.with_variables(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))))
    }

    fn with_variables(
        &self,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<(Settings, Vec<String>)> {
        let mut settings = self.clone();
        let mut warnings = Vec::new();
        for (name, value) in
            variables.filter(|(name, value)| name.starts_with("DASH_") && !value.trim().is_empty())
        {
            let text = value.trim().to_ascii_lowercase();
            let outcome = match name.as_str() {
                "DASH_THREADS" => fill(
                    &mut settings.threads,
                    text.parse().map_err(|_| "a whole number, such as 4"),
                ),
                "DASH_THREAD_LEVEL" => fill(&mut settings.thread_level, parse_level(&text)),
                "DASH_BLOCK_BYTES" => fill(&mut settings.block_bytes, parse_size(&text)),
                "DASH_RMA" => fill(&mut settings.rma, parse_switch(&text)),
                "DASH_SHARED_MEMORY" => fill(&mut settings.shared_memory, parse_switch(&text)),
                "DASH_HUGE_PAGES" => fill(&mut settings.huge_pages, parse_switch(&text)),
                "DASH_SERVICE_CORE" => fill(&mut settings.service_core, parse_switch(&text)),
                "DASH_STALL_REPORT" => fill(&mut settings.stall_report, parse_time(&text)),
                "DASH_TIMEOUT" => fill(&mut settings.timeout, parse_time(&text)),
                "DASH_GRACE" => fill(&mut settings.grace, parse_time(&text)),
                "DASH_REPORT_LEAKS" => fill(&mut settings.report_leaks, parse_switch(&text)),
                "DASH_PROFILE" => fill(&mut settings.profile, parse_profiling(&value)),
                "DASH_ALLOW_LONE_RANKS" => {
                    fill(&mut settings.allow_lone_ranks, parse_switch(&text))
                }
                "DASH_ALLOW_DIFFERENT_EXECUTABLES" => fill(
                    &mut settings.allow_different_executables,
                    parse_switch(&text),
                ),
                "DASH_MPI_LIBRARY" => fill(&mut settings.mpi_library, parse_library(&value)),
                SEED_VARIABLE => Ok(()),
                _ => {
                    let known: Vec<_> = self.listed().into_iter().map(|(name, _)| name).collect();
                    warnings.push(format!(
                        "{name} is not a setting and is ignored; there are {}",
                        known.join(", ")
                    ));
                    Ok(())
                }
            };
            outcome.map_err(|expected| {
                error!(Setting, "{name} is {value:?}, but must be {expected}.")
            })?;
        }
        settings.check()?;
        Ok((settings, warnings))
    }

    fn check(&self) -> Result<()> {
        if self.threads == Some(0) {
            return Err(error!(
                Setting,
                "DASH_THREADS (`threads`) is 0, but must be at least 1."
            ));
        }
        if let Some(bytes) = self
            .block_bytes
            .filter(|bytes| !(1..=MAX_BLOCK_BYTES).contains(bytes))
        {
            return Err(error!(
                Setting,
                "DASH_BLOCK_BYTES (`block_bytes`) is {bytes}, but must be from 1 to 1 GiB."
            ));
        }
        for (name, time) in [
            ("DASH_STALL_REPORT", self.stall_report),
            ("DASH_TIMEOUT", self.timeout),
        ] {
            if time == Some(Duration::ZERO) {
                return Err(error!(
                    Setting,
                    "{name} is 0, but must be a longer time; unset it for the default."
                ));
            }
        }
        Ok(())
    }

    #[inline]
    pub fn block_bytes(&self) -> usize {
        self.block_bytes.unwrap_or(1 << 20)
    }

    /// `share` is the unit's share of the cores.
    pub fn pool_threads(&self, level: ThreadLevel, share: usize) -> usize {
        let share = share - usize::from(self.has_service_core(level, share));
        if level == ThreadLevel::Single {
            1
        } else {
            self.threads.unwrap_or(share).max(1)
        }
    }

    /// Whether the service thread is to have a core, and the unit can spare one.
    pub fn has_service_core(&self, level: ThreadLevel, share: usize) -> bool {
        self.service_core == Some(true) && level != ThreadLevel::Single && share > 1
    }

    pub fn stall_report(&self) -> Duration {
        self.stall_report.unwrap_or(Duration::from_secs(30))
    }

    pub fn grace(&self) -> Duration {
        self.grace.unwrap_or(Duration::from_secs(5))
    }

    pub fn is_profiled(&self) -> bool {
        self.profile
            .as_ref()
            .is_some_and(|profile| *profile != Profiling::Off)
    }

    pub fn timeline(&self) -> Option<&Path> {
        if let Some(Profiling::Timeline(path)) = &self.profile {
            Some(path)
        } else {
            None
        }
    }

    /// Each variable with the value in force.
    pub fn listed(&self) -> Vec<(&'static str, String)> {
        let switch = |on: bool| if on { "on" } else { "off" }.to_owned();
        let auto = || "automatic".to_owned();
        vec![
            (
                "DASH_THREADS",
                self.threads.map_or_else(auto, |n| n.to_string()),
            ),
            (
                "DASH_THREAD_LEVEL",
                format!("{:?}", self.thread_level.unwrap_or(ThreadLevel::Multiple)).to_lowercase(),
            ),
            ("DASH_BLOCK_BYTES", self.block_bytes().to_string()),
            ("DASH_RMA", switch(self.rma == Some(true))),
            (
                "DASH_SHARED_MEMORY",
                switch(self.shared_memory != Some(false)),
            ),
            ("DASH_HUGE_PAGES", self.huge_pages.map_or_else(auto, switch)),
            ("DASH_SERVICE_CORE", switch(self.service_core == Some(true))),
            ("DASH_STALL_REPORT", format!("{:?}", self.stall_report())),
            (
                "DASH_TIMEOUT",
                self.timeout
                    .map_or("none".to_owned(), |time| format!("{time:?}")),
            ),
            ("DASH_GRACE", format!("{:?}", self.grace())),
            ("DASH_REPORT_LEAKS", switch(self.report_leaks == Some(true))),
            (
                "DASH_PROFILE",
                self.timeline().map_or_else(
                    || switch(self.is_profiled()),
                    |path| path.display().to_string(),
                ),
            ),
            (
                "DASH_ALLOW_LONE_RANKS",
                switch(self.allow_lone_ranks == Some(true)),
            ),
            (
                "DASH_ALLOW_DIFFERENT_EXECUTABLES",
                switch(self.allow_different_executables == Some(true)),
            ),
            (
                "DASH_MPI_LIBRARY",
                self.mpi_library
                    .as_ref()
                    .map_or_else(auto, |file| file.display().to_string()),
            ),
        ]
    }
}

/// A value, or a description of what was expected.
type Parsed<T> = std::result::Result<T, &'static str>;

fn fill<T>(setting: &mut Option<T>, parsed: Parsed<T>) -> Parsed<()> {
    setting.get_or_insert(parsed?);
    Ok(())
}

fn parse_switch(text: &str) -> Parsed<bool> {
    match text {
        "on" | "1" | "true" | "yes" => Ok(true),
        "off" | "0" | "false" | "no" => Ok(false),
        _ => Err("`on` or `off`"),
    }
}

fn parse_profiling(value: &str) -> Parsed<Profiling> {
    let text = value.trim().to_ascii_lowercase();
    match parse_switch(&text) {
        Ok(on) => Ok(if on { Profiling::Table } else { Profiling::Off }),
        Err(_) if text.ends_with(".json") => Ok(Profiling::Timeline(value.trim().into())),
        Err(_) => Err("`on`, `off`, or the name of a file that ends in `.json`"),
    }
}

fn parse_library(value: &str) -> Parsed<PathBuf> {
    let file = value.trim();
    if file.contains('/') || file.starts_with("lib") {
        Ok(file.into())
    } else {
        Err("the path or the file name of a library, such as libmpi.so.40")
    }
}

fn parse_level(text: &str) -> Parsed<ThreadLevel> {
    match text {
        "single" | "funneled" => Ok(ThreadLevel::Single),
        "serialized" => Ok(ThreadLevel::Serialized),
        "multiple" => Ok(ThreadLevel::Multiple),
        _ => Err("`single`, `serialized` or `multiple`"),
    }
}

fn number_and_unit(text: &str) -> Option<(f64, &str)> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    Some((
        number
            .trim()
            .replace('_', "")
            .parse()
            .ok()
            .filter(|n| *n >= 0.0)?,
        unit,
    ))
}

/// Every suffix is a power of 1024, even `kb`, as in MPI's own settings.
fn parse_size(text: &str) -> Parsed<usize> {
    let bytes = number_and_unit(text).and_then(|(number, unit)| {
        let shift = match unit {
            "" | "b" | "bytes" => 0,
            "k" | "kb" | "ki" | "kib" => 10,
            "m" | "mb" | "mi" | "mib" => 20,
            "g" | "gb" | "gi" | "gib" => 30,
            _ => return None,
        };
        Some(number * f64::from(1 << shift)).filter(|bytes| bytes.fract() == 0.0)
    });
    bytes
        .map(|bytes| bytes as usize)
        .ok_or("a whole number of bytes, such as 65536, `64k`, `64 KiB` or `1M`")
}

fn parse_time(text: &str) -> Parsed<Duration> {
    let time = number_and_unit(text).and_then(|(number, unit)| {
        let seconds = match unit {
            "ms" => 1e-3,
            "" | "s" | "sec" | "seconds" => 1.0,
            "m" | "min" | "minutes" => 60.0,
            "h" | "hours" => 3600.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(number * seconds).ok()
    });
    time.ok_or("a time, such as 30 (seconds), `500ms` or `2 min`")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(base: Settings, name: &str, value: &str) -> Result<(Settings, Vec<String>)> {
        base.with_variables([(name.to_owned(), value.to_owned())].into_iter())
    }

    #[test]
    fn sizes_and_times_read_as_typed() {
        for (text, bytes) in [
            ("7", 7),
            ("64k", 65536),
            (" 64 KiB", 65536),
            ("1M", 1 << 20),
            ("1.5kB", 1536),
        ] {
            assert_eq!(
                read(Settings::default(), "DASH_BLOCK_BYTES", text)
                    .unwrap()
                    .0
                    .block_bytes(),
                bytes
            );
        }
        for (text, millis) in [
            ("2", 2000),
            ("0.5s", 500),
            ("250 ms", 250),
            ("2min", 120_000),
        ] {
            assert_eq!(
                read(Settings::default(), "DASH_TIMEOUT", text)
                    .unwrap()
                    .0
                    .timeout
                    .unwrap()
                    .as_millis(),
                millis
            );
        }
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, _) in Settings::default().listed() {
            for text in ["lots", "-1", "1e999", "3 parsecs"] {
                assert!(
                    read(Settings::default(), name, text)
                        .unwrap_err()
                        .to_string()
                        .contains(name)
                );
            }
        }
        assert!(read(Settings::default(), "DASH_BLOCK_BYTES", "0").is_err());
    }

    #[test]
    fn the_builder_wins_and_unknown_names_warn() {
        let built = Settings {
            threads: Some(3),
            ..Settings::default()
        };
        assert_eq!(
            read(built.clone(), "DASH_THREADS", "5").unwrap().0.threads,
            Some(3)
        );
        assert!(read(built, "DASH_THREDS", "5").unwrap().1[0].contains("DASH_THREDS"));
    }
}
