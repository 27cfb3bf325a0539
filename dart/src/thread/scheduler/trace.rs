//! The last steps of a run, for the report on its failure.

use std::collections::VecDeque;
use std::fmt;

use crate::sync::scheduler::SchedulingPoint;

const MOST_LINES: usize = 30;

/// A unit's threads are numbered as they start. Thread 0 runs the program's closure.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Who {
    pub unit: usize,
    pub thread: usize,
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unit {}, thread {}", self.unit, self.thread)
    }
}

impl fmt::Display for SchedulingPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self
            .name
            .as_ref()
            .map_or(String::new(), |name| format!(" on {name}"));
        write!(
            f,
            "{}{name} at {}:{}",
            self.op,
            self.at.file(),
            self.at.line()
        )
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum TraceEvent {
    Call(Who, SchedulingPoint),
    Completion(Who, SchedulingPoint),
    Death(usize),
    Failure(Who),
}

#[derive(Default)]
pub(super) struct Trace {
    /// Each with how often it happened in a row.
    events: VecDeque<(TraceEvent, u64)>,
    /// Set at the first failure, so that its aftermath does not push the steps that led to it out
    /// of the trace.
    is_closed: bool,
}

impl Trace {
    pub fn add(&mut self, event: TraceEvent) {
        match self.events.back_mut() {
            _ if self.is_closed => (),
            Some((last, times)) if *last == event => *times += 1,
            _ => {
                self.events
                    .drain(..(self.events.len() + 1).saturating_sub(MOST_LINES));
                self.events.push_back((event, 1));
            }
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (event, times) in &self.events {
            match event {
                TraceEvent::Call(who, step) => write!(f, "\n  {who}: {step}"),
                TraceEvent::Completion(who, step) => write!(f, "\n  {who}: {step} takes effect"),
                TraceEvent::Death(unit) => write!(f, "\n  unit {unit} dies"),
                TraceEvent::Failure(who) => write!(f, "\n  {who} fails"),
            }?;
            if *times > 1 {
                write!(f, " ({times} times)")?;
            }
        }
        Ok(())
    }
}
