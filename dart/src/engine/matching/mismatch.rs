//! The error for two units whose calls differ.

use std::fmt::Display;

use super::call_text::CallText;
use super::history::{Divergence, History, KEPT_CALLS};
use crate::base::error::{Error, error};

const SAME_CALLS: &str = "Every unit must make the same calls, in the same order, under one ID.";

/// A unit of the team, and the calls that it has made since all units last compared theirs.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub unit: usize,
    pub history: &'a History,
}

/// Names the first call that differs, in the same words for either order of the sides. `place` is
/// the stream. `None` if no call differs.
#[cold]
pub(crate) fn mismatch(place: &dyn Display, mut sides: [Side<'_>; 2]) -> Option<Error> {
    sides.sort_by_key(|side| side.unit);
    let [a, b] = sides;
    let Divergence::At(position) = a.history.divergence(b.history)? else {
        return Some(forgotten(place, sides));
    };
    let error = match (a.history.text(position), b.history.text(position)) {
        (Some(first), Some(second)) => {
            different_calls(place, Made(a.unit, first), Made(b.unit, second))
        }
        (Some(call), None) => missing_call(place, Made(a.unit, call), b.unit),
        (None, Some(call)) => missing_call(place, Made(b.unit, call), a.unit),
        (None, None) => forgotten(place, sides),
    };
    Some(error)
}

/// A unit and its call.
struct Made<'a>(usize, &'a CallText);

impl Made<'_> {
    fn plainly(&self) -> String {
        let Made(unit, CallText { op, at, .. }) = self;
        format!("unit {unit} called {op} (at {at})")
    }

    fn with_tag(&self) -> String {
        let Made(
            unit,
            CallText {
                op, at, work_tag, ..
            },
        ) = self;
        match work_tag {
            Some(tag) => format!("unit {unit} called {op} with the tag {tag} (at {at})"),
            None => format!("unit {unit} called {op} with no tag (at {at})"),
        }
    }
}

fn different_calls(place: &dyn Display, a: Made<'_>, b: Made<'_>) -> Error {
    let Made(first_unit, first) = a;
    let Made(second_unit, second) = b;
    if first.work_tag != second.work_tag {
        return error!(
            Mismatch,
            "{place}: units disagree on the tag: {}, {}. A context must do the same work on \
             every unit: use `par_map`, or name the context after the work.",
            a.with_tag(),
            b.with_tag()
        );
    }
    let mut args = first.args.iter().zip(&second.args);
    let differing = args.find(|(x, y)| x.hash != y.hash && x.name == y.name);
    match differing {
        Some((x, y)) if first.op == second.op => error!(
            Mismatch,
            "{} on {place}: units disagree on the {}: unit {first_unit} passed {} (at {}), unit \
             {second_unit} passed {} (at {}). Every unit must pass the same arguments under one ID.",
            first.op,
            x.name,
            x.value,
            first.at,
            y.value,
            second.at
        ),
        _ => error!(
            Mismatch,
            "{place}: units make different calls: {}, {}. {SAME_CALLS}",
            a.plainly(),
            b.plainly()
        ),
    }
}

fn missing_call(place: &dyn Display, made: Made<'_>, idle_unit: usize) -> Error {
    error!(
        Mismatch,
        "{place}: units make different calls: {}, but unit {idle_unit} made no such call. \
         {SAME_CALLS}",
        made.plainly()
    )
}

fn forgotten(place: &dyn Display, sides: [Side<'_>; 2]) -> Error {
    let [first, second] = sides.map(|Side { unit, history }| {
        let last = history.last_text();
        let last = last.map_or(String::new(), |call| format!(", the last at {}", call.at));
        format!("unit {unit} has made {} calls{last}", history.len())
    });
    error!(
        Mismatch,
        "{place}: units make different calls: since all last compared theirs, {first}, and \
         {second}. The first {KEPT_CALLS} agree, and the one that differs is no longer on record. \
         Add a `barrier` to the loop to find it. {SAME_CALLS}"
    )
}
