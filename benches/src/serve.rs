//! A rank's end of the talk with the driver, which `peers/peer.h` also speaks.
//!
//! Every rank connects and sends its process ID. It then answers each line of the driver with one
//! of its own:
//!
//! | The driver sends | The rank | and answers |
//! |---|---|---|
//! | a case's name | prepares its data | 0 |
//! | a count | runs so many operations | the slowest rank's nanoseconds |
//! | 0 | checks its results, and awaits the next case | 0 |

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use dash::{Error, Result};
use mpi::Threading;

use crate::job::Job;
use crate::row::{Case, Method, Row, Side};
use crate::timing::{Timer, in_step};

/// One end of a socket that carries lines.
pub(crate) struct Line(BufReader<UnixStream>);

impl Line {
    pub fn new(socket: UnixStream) -> Self {
        Line(BufReader::new(socket))
    }

    pub fn send(&mut self, message: impl std::fmt::Display) -> Result<()> {
        Ok(self
            .0
            .get_mut()
            .write_all(format!("{message}\n").as_bytes())?)
    }

    /// `None` once the other end has closed.
    pub fn receive(&mut self) -> Result<Option<String>> {
        Ok((&mut self.0).lines().next().transpose()?)
    }

    pub fn receive_number(&mut self) -> Result<u64> {
        self.receive()?
            .ok_or_else(|| Error::other("the other end has gone"))?
            .parse()
            .map_err(Error::other)
    }
}

/// Runs DASH's side of `row`, or the baseline, as the driver at `socket` commands.
pub fn serve(row: &Row, is_ours: bool, socket: &str) -> Result<()> {
    let job = Job::start(match side(&row.cases[0], is_ours) {
        Some(Side::Mpi(_)) => Threading::Single,
        Some(&Side::Threads(level, _)) => level,
        _ => Threading::Multiple,
    });
    // An error must not reach the job's drop, which waits for the other ranks.
    obey(&job, row, is_ours, socket).expect(row.name);
    Ok(())
}

fn side(case: &Case, is_ours: bool) -> Option<&Side> {
    let Method::InTurn(ours, baseline) = &case.method else {
        return None;
    };
    Some(if is_ours { ours } else { baseline })
}

fn obey(job: &Job, row: &Row, is_ours: bool, socket: &str) -> Result<()> {
    let mut driver = Line::new(UnixStream::connect(socket)?);
    driver.send(std::process::id())?;
    while let Some(name) = driver.receive()? {
        let case = row.cases.iter().find(|case| case.name == name);
        let case = case.ok_or_else(|| Error::other(format!("no case is named {name:?}")))?;
        if let Method::Direct(measure) = &case.method {
            driver.send(measure(job)?)?;
            continue;
        }
        let timer: Timer<'_> = &mut |work| {
            driver.send(0)?;
            while let count @ 1.. = driver.receive_number()? {
                driver.send(in_step(job, work, count)?.as_nanos())?;
            }
            Ok(())
        };
        match side(case, is_ours) {
            Some(Side::Dash(benchmark)) => job.dash(|ctx| benchmark(ctx, timer))?,
            Some(Side::Profiled(benchmark)) => job
                .builder()
                .profile(true)
                .run_on(&job.world, |ctx| benchmark(ctx, timer))?,
            Some(Side::Mpi(benchmark) | Side::Threads(_, benchmark)) => benchmark(job, timer)?,
            _ => return Err(Error::other("a peer is a program of its own")),
        }
        driver.send(0)?;
    }
    Ok(())
}
