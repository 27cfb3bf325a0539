//! Whether a far read goes by MPI's one-sided get or as a request. Which is faster depends on the
//! MPI, the network and the size, so both are timed as the program runs.

use std::time::Duration;

use parking_lot::Mutex;

/// How many times each route is timed before either is preferred.
const TRIALS: u32 = 3;
/// After the trials, one read in this many takes the slower route, in case it has become the
/// faster.
const RETRY_EVERY: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    Rma,
    Request,
}

/// Reads whose first batches have the same power of two of bytes.
#[derive(Clone, Copy, Default)]
struct SizeClass {
    timed: u32,
    /// For each route, nanoseconds a byte; 0 until known.
    costs: [f32; 2],
}

impl SizeClass {
    fn faster(&self) -> Route {
        if self.costs[Route::Rma as usize] < self.costs[Route::Request as usize] {
            Route::Rma
        } else {
            Route::Request
        }
    }
}

#[derive(Default)]
pub(crate) struct Routes(Mutex<[SizeClass; 32]>);

impl Routes {
    pub fn choose(&self, batch_bytes: usize) -> Route {
        let class = self.0.lock()[batch_bytes.ilog2() as usize];
        match (class.timed, class.faster()) {
            (timed, _) if timed < 2 * TRIALS => [Route::Rma, Route::Request][timed as usize % 2],
            (timed, Route::Rma) if timed.is_multiple_of(RETRY_EVERY) => Route::Request,
            (timed, Route::Request) if timed.is_multiple_of(RETRY_EVERY) => Route::Rma,
            (_, faster) => faster,
        }
    }

    pub fn record(&self, batch_bytes: usize, route: Route, bytes: usize, time: Duration) {
        let class = &mut self.0.lock()[batch_bytes.ilog2() as usize];
        let (sample, is_usual) = (
            time.as_nanos() as f32 / bytes as f32,
            class.timed >= 2 * TRIALS && class.faster() == route,
        );
        let cost = &mut class.costs[route as usize];
        *cost = match is_usual {
            // One read that was held up must not change the choice, but many must.
            true => *cost + (sample.min(4.0 * *cost) - *cost) / 16.0,
            false if *cost == 0.0 => sample,
            false => sample.min(*cost),
        };
        class.timed = class.timed.wrapping_add(1);
    }
}

#[cfg(test)]
#[test]
fn the_faster_route_wins_and_a_change_is_noticed() {
    let routes = Routes::default();
    let by_rma = |reads: usize, micros: [u64; 2]| {
        let read = |_: &usize| {
            let route = routes.choose(4096);
            routes.record(
                4096,
                route,
                4096,
                Duration::from_micros(micros[route as usize]),
            );
            route == Route::Rma
        };
        (0..reads).filter(read).count()
    };
    assert!(by_rma(1000, [10, 20]) > 990);
    assert_eq!(by_rma(1, [5000, 20]) + by_rma(10, [10, 20]), 11);
    assert!(by_rma(1000, [100, 20]) < 20);
    assert!(by_rma(1000, [10, 20]) > 700);
}
