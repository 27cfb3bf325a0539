//! The timeline, in the Trace Event Format that Perfetto and `chrome://tracing` open. A unit is a
//! process there.

use std::fmt::Write;

use super::log::{Log, ProfileEvent};

/// Opens the file with a metadata event, so that every later event can be written with a leading
/// comma.
pub(crate) const HEAD: &str = r#"{"displayTimeUnit":"ms","traceEvents":[{"ph":"M","pid":0,"name":"process_labels","args":{"labels":"DASH"}}"#;
pub(crate) const TAIL: &str = "\n]}\n";
pub(crate) const MOST_EVENTS: usize = super::log::MOST_EVENTS;
/// Keeps the times of a unit that started before the collector above zero.
const MARGIN_NANOS: i64 = 1_000_000_000;

pub(super) fn add_thread(
    json: &mut String,
    (unit, thread): (usize, usize),
    log: &Log,
    to_nanos: impl Fn(u64) -> u64,
    shift: i64,
) {
    if log.events.is_empty() {
        return;
    }
    // Viewers treat ID 0 as the idle task, and equal thread IDs as one thread even in different
    // processes.
    let ids = format!(
        r#""pid":{},"tid":{}"#,
        unit + 1,
        (unit + 1) * 10_000 + thread
    );
    for (kind, name) in [
        ("process_name", &format!("unit {unit}")),
        ("thread_name", &log.thread),
    ] {
        let _ = write!(
            json,
            ",\n{{\"ph\":\"M\",{ids},\"name\":\"{kind}\",\"args\":{{\"name\":{}}}}}",
            quoted(name)
        );
    }
    let at = |location: &std::panic::Location<'_>| {
        quoted(&format!("{}:{}", location.file(), location.line()))
    };
    let sites = Vec::from_iter(
        log.sites
            .iter()
            .map(|(origin, _)| (quoted(origin.op), at(origin.at))),
    );
    for &ProfileEvent {
        site,
        start,
        figures: [_, bytes, ticks, waiting],
    } in &log.events
    {
        let (name, at) = &sites[site];
        let start = to_nanos(start).saturating_add_signed(shift + MARGIN_NANOS);
        let [start, time, waiting] =
            [start, to_nanos(ticks), waiting].map(|nanos| nanos as f64 / 1e3);
        let _ = write!(
            json,
            ",\n{{\"ph\":\"X\",{ids},\"name\":{name},\"ts\":{start:.3},\"dur\":{time:.3},\"args\":\
             {{\"at\":{at},\"bytes\":{bytes},\"waiting_us\":{waiting:.3}}}}}"
        );
    }
}

fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|it| match it {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", u32::from(it)),
        _ => it.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
