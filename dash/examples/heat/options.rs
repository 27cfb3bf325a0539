//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use dash::{Error, ErrorKind, Result};

const USAGE: &str = "heat [--size N] [--steps N] [--checkpoint DIR] [--series FILE.h5] [--every \
                     K] [--output FILE.npy] [--png FILE]";

pub struct Options {
    pub size: usize,
    pub steps: u64,
    pub checkpoint: Option<PathBuf>,
    pub series: Option<PathBuf>,
    pub every: u64,
    pub output: Option<PathBuf>,
    pub png: Option<PathBuf>,
}

impl Options {
    pub fn parse() -> Result<Self> {
        let mut options = Self {
            size: 512,
            steps: 1000,
            checkpoint: None,
            series: None,
            every: 100,
            output: None,
            png: None,
        };
        let mut words = std::env::args_os().skip(1);
        let mut has_every = false;
        while let Some(flag) = words.next() {
            let flag = flag.to_string_lossy();
            let mut value = || {
                words
                    .next()
                    .ok_or_else(|| refuse(format!("{flag} needs a value")))
            };
            match &*flag {
                "--size" => options.size = at_least(1, &flag, value()?)?,
                "--steps" => options.steps = at_least(0, &flag, value()?)?,
                "--checkpoint" => options.checkpoint = Some(value()?.into()),
                "--series" if cfg!(feature = "hdf5") => options.series = Some(value()?.into()),
                "--series" => {
                    return Err(refuse(
                        "--series needs a build with `--features hdf5`".into(),
                    ));
                }
                "--every" => (options.every, has_every) = (at_least(1, &flag, value()?)?, true),
                "--output" => options.output = Some(value()?.into()),
                "--png" => options.png = Some(value()?.into()),
                _ => return Err(refuse(format!("unknown argument {flag:?}"))),
            }
        }
        if has_every && options.checkpoint.is_none() && options.series.is_none() {
            return Err(refuse("--every needs --checkpoint or --series".into()));
        }
        Ok(options)
    }
}

fn at_least<T: FromStr + PartialOrd + From<u8>>(
    least: u8,
    flag: &str,
    word: OsString,
) -> Result<T> {
    let number = word
        .to_str()
        .and_then(|word| word.parse().ok())
        .filter(|number| *number >= T::from(least));
    number.ok_or_else(|| {
        refuse(format!(
            "{flag} takes a whole number of at least {least}, not {word:?}"
        ))
    })
}

fn refuse(why: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{why}. Usage: {USAGE}"))
}
