//! What a program can observe: `tracing` spans and events, and counters.

use std::fmt::{Debug, Write};
use std::time::Duration;

use dash::Result;
use dash_system_tests::Lane;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::harness::Case;
use crate::support::pause;

pub const CASES: &[Case] = &[
    job!(a_slow_collective_is_traced_and_counted, on = [InProcess]),
    program!(trace_a_wait),
];

/// Prints the fields of each span and event on a line.
struct Printer;

fn print_fields(record: impl FnOnce(&mut dyn tracing::field::Visit)) {
    let mut line = String::new();
    record(&mut |field: &tracing::field::Field, value: &dyn Debug| {
        write!(line, "{field}={value:?} ").unwrap()
    });
    println!("{line}");
}

impl Subscriber for Printer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "dash"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        print_fields(|visitor| span.record(visitor));
        Id::from_u64(1)
    }

    fn event(&self, event: &Event<'_>) {
        print_fields(|visitor| event.record(visitor));
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn a_slow_collective_is_traced_and_counted(lane: &Lane) {
    let outcome = lane.program("profile::traces::trace_a_wait").run();
    outcome.assert_success();
    for fields in [
        ["unit=0", "traced", "all_reduce", "bytes=8"],
        ["unit=0", "traced", "all_reduce", "waited="],
        ["unit=0", "later", "all_reduce", "bytes=2"],
        ["unit=0", "long", "all_reduce_slice", "bytes=50000"],
    ] {
        let has_all = |line: &str| fields.iter().all(|field| line.contains(field));
        assert!(
            outcome.stdout.lines().any(has_all),
            "no line has {fields:?}\n{outcome}"
        );
    }
}

fn trace_a_wait() -> Result<()> {
    tracing::subscriber::set_global_default(Printer).expect("the first subscriber");
    let counters = dash::run_in_process(2, |ctx| {
        pause(400 * ctx.team().unit() as u64);
        ctx.team()
            .context("traced")?
            .all_reduce(1u64, |a, b| a + b)?;
        ctx.team().with_context("later", |ctx| {
            ctx.all_reduce_async(1u16, |a, b| a + b).wait()
        })?;
        ctx.team()
            .context("long")?
            .all_reduce_slice(&mut [0u8; 100_000], |a, b| a | b)?;
        Ok(ctx.team().counters())
    })?;
    assert!(
        counters[0].waited > Duration::from_millis(100),
        "{counters:?}"
    );
    assert!(
        counters
            .iter()
            .all(|unit| unit.collectives >= 1 && unit.messages_sent >= 1 && unit.bytes_sent >= 8)
    );
    Ok(())
}
