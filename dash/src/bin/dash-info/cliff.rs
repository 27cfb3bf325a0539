//! Finds the sizes at which a latency curve jumps by more than the extra bytes explain.

use std::time::Duration;

/// A cliff costs this many times more per byte than the size before it. Leaving a cache level or
/// switching to a rendezvous protocol stays below it.
const STEEPNESS: f64 = 2.0;

/// Smaller jumps are within the noise of a timer and a cache.
const SMALLEST_JUMP: Duration = Duration::from_micros(1);

/// The time of one transfer of one size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub bytes: usize,
    pub latency: Duration,
}

/// Two neighbouring sizes between which the latency jumps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cliff {
    pub before: Sample,
    pub after: Sample,
}

/// The cliffs of a series whose sizes rise.
pub fn find(series: &[Sample]) -> Vec<Cliff> {
    let is_cliff = |&i: &usize| {
        let (before, after) = (series[i - 1], series[i]);
        let growth = after.bytes as f64 / before.bytes as f64;
        let limit = before
            .latency
            .mul_f64(growth * STEEPNESS)
            .max(before.latency + SMALLEST_JUMP);
        // If a larger transfer is quick again, the slow sample was only disturbed.
        series[i..].iter().all(|later| later.latency > limit)
    };
    (1..series.len())
        .filter(is_cliff)
        .map(|i| Cliff {
            before: series[i - 1],
            after: series[i],
        })
        .collect()
}

impl Cliff {
    /// The known causes that fit this cliff, each with its cure.
    pub fn causes(&self, same_node: bool, block_bytes: usize) -> Vec<&'static str> {
        let mut causes = Vec::new();
        if same_node {
            causes.push(
                "The transfer no longer fits a cache, or the peer's memory is on another socket: \
                 bind ranks.",
            );
            causes.push(
                "glibc's memcpy switches to `rep movsb`, which some AMD processors run slowly \
                 between misaligned buffers: set \
                 GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=1000000.",
            );
        } else {
            causes.push(
                "UCX lost its memory hooks and registers every large buffer anew: with Open MPI, \
                 pass `--mca opal_common_ucx_opal_mem_hooks 1` or `--mca btl ^uct`.",
            );
            causes.push(
                "MPI switches from its eager to its rendezvous protocol here: raise \
                 UCX_RNDV_THRESH, or Open MPI's btl_tcp_eager_limit.",
            );
            if (self.before.bytes..self.after.bytes).contains(&block_bytes) {
                causes.push(
                    "Transfers are cut into blocks from this size on: try a larger \
                     DASH_BLOCK_BYTES.",
                );
            }
        }
        causes.push("Other processes took the cores: repeat the sweep on an idle node.");
        causes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: usize = 1024;

    fn series(points: &[(usize, f64)]) -> Vec<Sample> {
        points
            .iter()
            .map(|&(bytes, us)| Sample {
                bytes,
                latency: Duration::from_secs_f64(us * 1e-6),
            })
            .collect()
    }

    fn cliff_sizes(points: &[(usize, f64)]) -> Vec<usize> {
        find(&series(points))
            .iter()
            .map(|cliff| cliff.after.bytes)
            .collect()
    }

    // The figures of both UCX series are from open-mpi/ompi issue 9859.
    const UCX_WITHOUT_HOOKS: [(usize, f64); 3] =
        [(128 * KIB, 15.0), (256 * KIB, 96.0), (4096 * KIB, 440.0)];
    const UCX_HEALTHY: [(usize, f64); 3] =
        [(128 * KIB, 15.0), (256 * KIB, 16.0), (4096 * KIB, 183.0)];

    #[test]
    fn flags_ucx_without_memory_hooks_and_names_the_cure() {
        assert_eq!(cliff_sizes(&UCX_WITHOUT_HOOKS), [256 * KIB]);
        let causes = find(&series(&UCX_WITHOUT_HOOKS))[0]
            .causes(false, 1024 * KIB)
            .join("\n");
        assert!(causes.contains("opal_common_ucx_opal_mem_hooks 1"));
        assert!(!causes.contains("DASH_BLOCK_BYTES"));
    }

    #[test]
    fn passes_healthy_ucx() {
        assert_eq!(cliff_sizes(&UCX_HEALTHY), [0; 0]);
    }

    #[test]
    fn passes_every_straight_line() {
        for (start, per_kib) in [(0.0, 0.1), (0.01, 0.02), (1.5, 0.08), (50.0, 8.0)] {
            let line: Vec<_> = (3..=22)
                .map(|p| (1 << p, start + per_kib * f64::from(1 << p) / 1024.0))
                .collect();
            assert_eq!(cliff_sizes(&line), [0; 0]);
        }
    }

    #[test]
    fn passes_one_disturbed_sample_and_jumps_of_nanoseconds() {
        assert_eq!(
            cliff_sizes(&[(8, 10.0), (16, 300.0), (32, 11.0), (64, 12.0)]),
            [0; 0]
        );
        assert_eq!(cliff_sizes(&[(8, 0.004), (16, 0.05), (32, 0.06)]), [0; 0]);
        assert_eq!(cliff_sizes(&[]), [0; 0]);
    }

    #[test]
    fn flags_each_of_several_cliffs_and_one_at_the_end() {
        assert_eq!(
            cliff_sizes(&[(8, 2.0), (16, 20.0), (32, 21.0), (64, 200.0)]),
            [16, 64]
        );
    }

    #[test]
    fn blames_the_block_size_only_where_blocks_begin() {
        let cliff = find(&series(&UCX_WITHOUT_HOOKS))[0];
        assert!(
            cliff
                .causes(false, 128 * KIB)
                .join("\n")
                .contains("DASH_BLOCK_BYTES")
        );
        assert!(!cliff.causes(true, 128 * KIB).join("\n").contains("UCX"));
    }
}
