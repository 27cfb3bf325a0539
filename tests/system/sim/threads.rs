//! `dash::thread` does the same in a simulation and outside one.

use std::sync::TryLockError;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError};
use std::time::Duration;

use dash::{Context, Result, Simulation, thread};
use dash_system_tests::Lane;

use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(behave_as_std_does, units = [2]),
    job!(under_many_schedules, on = [InProcess]),
];

fn behave_as_std_does(ctx: &Context) -> Result<()> {
    let (team, total, (sender, receiver)) = (ctx.team(), thread::Mutex::new(0), thread::channel());
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    let (start, patience) = (thread::now(), Duration::from_millis(2));
    assert_eq!(
        receiver.recv_timeout(patience),
        Err(RecvTimeoutError::Timeout)
    );
    thread::sleep(patience);
    assert!(thread::now() - start >= 2 * patience);

    thread::scope(|scope| {
        for t in 1..=3 {
            let (sender, total) = (sender.clone(), &total);
            scope.spawn(move || {
                let sum = team
                    .context(("worker", t))
                    .unwrap()
                    .all_reduce(t, |a, b| a + b)
                    .unwrap();
                let mut total = total.lock().unwrap();
                let before = *total;
                thread::yield_now();
                *total = before + sum;
                sender.send(sum).unwrap();
            });
        }
    });
    let held = total.lock().unwrap();
    assert!(*held == 12 && matches!(total.try_lock(), Err(TryLockError::WouldBlock)));

    let collector = thread::spawn(move || receiver.into_iter().sum::<u32>());
    assert!(!collector.is_finished());
    drop(sender);
    assert_eq!(collector.join().unwrap(), 12);
    Ok(())
}

fn under_many_schedules(_: &Lane) {
    Simulation::new(2)
        .nodes(2)
        .explore(200, behave_as_std_does)
        .unwrap();
}
