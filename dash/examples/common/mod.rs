//! What the examples share: reading arguments, checking results, a progress bar, and the NAS
//! generator.
#![allow(dead_code, reason = "each example uses a part")]

pub mod bar;
pub mod nas;

use std::path::PathBuf;
use std::str::FromStr;

use dash::{Error, ErrorKind, Result};

/// The command line of an example whose arguments are positional, and optional from the last one
/// back.
pub struct Args {
    usage: &'static str,
    rest: std::vec::IntoIter<String>,
}

impl Args {
    /// `usage` is the program's name and one word for each argument.
    pub fn new(usage: &'static str) -> Result<Self> {
        let words: Vec<String> = std::env::args_os()
            .skip(1)
            .map(|word| word.to_string_lossy().into())
            .collect();
        let args = Self {
            usage,
            rest: words.into_iter(),
        };
        if args.rest.len() < usage.split(' ').count() {
            Ok(args)
        } else {
            Err(args.refuse("too many arguments"))
        }
    }

    /// The next argument, which must pass `is_valid`, described as `expected`.
    pub fn next_or<T: FromStr>(
        &mut self,
        default: T,
        expected: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let Some(word) = self.rest.next() else {
            return Ok(default);
        };
        word.parse()
            .ok()
            .filter(is_valid)
            .ok_or_else(|| self.refuse(&format!("expected {expected}, not {word:?}")))
    }

    /// The next argument, which must be there, described as `expected`.
    pub fn required(&mut self, expected: &str) -> Result<String> {
        self.rest
            .next()
            .ok_or_else(|| self.refuse(&format!("name {expected}")))
    }

    /// Takes the word `name` out, wherever it stands, and tells whether it was there.
    pub fn flag(&mut self, name: &str) -> bool {
        let before = self.rest.len();
        self.rest = Vec::from_iter(self.rest.by_ref().filter(|word| word != name)).into_iter();
        self.rest.len() < before
    }

    /// Takes the word `name` out, and returns the one after it.
    pub fn option(&mut self, name: &str) -> Result<Option<String>> {
        let mut words = Vec::from_iter(self.rest.by_ref());
        let place = words.iter().position(|word| word == name);
        let value = place.map(|place| words.drain(place..words.len().min(place + 2)).nth(1));
        self.rest = words.into_iter();
        let missing = || self.refuse(&format!("{name} needs a value"));
        value.map(|value| value.ok_or_else(missing)).transpose()
    }

    /// The file of the option `--series`.
    pub fn series(&mut self) -> Result<Option<String>> {
        match self.option("--series")? {
            Some(_) if !cfg!(feature = "hdf5") => {
                Err(self.refuse("--series needs a build with `--features hdf5`"))
            }
            path => Ok(path),
        }
    }

    /// Fails if an argument is left.
    pub fn finish(mut self) -> Result<()> {
        match self.rest.next() {
            Some(word) => Err(self.refuse(&format!("unknown argument {word:?}"))),
            None => Ok(()),
        }
    }

    /// The next argument, if it names a file: it ends in `.npy` or exists, and is no number.
    pub fn file(&mut self) -> Option<PathBuf> {
        let word = self
            .rest
            .as_slice()
            .first()
            .filter(|word| word.parse::<f64>().is_err())?;
        let path =
            Some(PathBuf::from(word)).filter(|path| word.ends_with(".npy") || path.exists())?;
        self.rest.next().and(Some(path))
    }

    /// The next argument as a NAS problem class, which chooses one of three values.
    pub fn class<T>(&mut self, [s, w, a]: [T; 3]) -> Result<T> {
        Ok(
            match self.next_or('S', "the class S, W or A", |&class| {
                "SWAswa".contains(class)
            })? {
                'S' | 's' => s,
                'W' | 'w' => w,
                _ => a,
            },
        )
    }

    pub fn refuse(&self, why: &str) -> Error {
        Error::new(
            ErrorKind::InvalidArgument,
            format!("{why}. Usage: {}", self.usage),
        )
    }
}

/// Fails, and so makes the program exit non-zero, unless `holds`.
pub fn verify(holds: bool, claim: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::other(format!(
            "verification failed: expected that {claim}"
        )))
    }
}
