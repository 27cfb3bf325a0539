//! Which rank runs on which host.

/// The number of ranks on each host, and their order.
///
/// `3,1,2` fills three hosts in turn, so ranks 0 to 5 are on hosts 0 0 0 1 2 2. `3,2,2:round-robin`
/// deals seven ranks out: 0 1 2 0 1 2 0. A deal skips no host, because MPICH takes a host that is
/// listed twice for two nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    counts: Vec<usize>,
    round_robin: bool,
}

/// The hosts share one /24 network.
const MOST_HOSTS: usize = 254;

impl Placement {
    /// Blocks that differ by one rank at most, the larger ones first.
    pub(super) fn even(ranks: usize, hosts: usize) -> Self {
        Self {
            counts: (0..hosts.min(ranks))
                .map(|host| (ranks - host).div_ceil(hosts))
                .collect(),
            round_robin: false,
        }
    }

    pub fn ranks(&self) -> usize {
        self.counts.iter().sum()
    }

    pub fn hosts(&self) -> usize {
        self.counts.len()
    }

    pub(super) fn counts(&self) -> &[usize] {
        &self.counts
    }

    pub(super) fn is_round_robin(&self) -> bool {
        self.round_robin
    }

    /// How many ranks each host takes when its turn comes. After the last host it is the first
    /// one's turn again.
    pub(super) fn turns(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.counts
            .iter()
            .map(|&count| if self.round_robin { 1 } else { count })
            .enumerate()
    }

    /// The host of each rank.
    pub fn host_of_each_rank(&self) -> Vec<usize> {
        self.turns()
            .cycle()
            .flat_map(|(host, ranks)| vec![host; ranks])
            .take(self.ranks())
            .collect()
    }
}

impl std::str::FromStr for Placement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let dealt = text.strip_suffix(":round-robin");
        let count = |count: &str| {
            count
                .parse()
                .ok()
                .filter(|count| (1..=1024).contains(count))
        };
        let counts: Option<Vec<usize>> = dealt.unwrap_or(text).split(',').map(count).collect();
        let counts = counts
            .filter(|counts| counts.len() <= MOST_HOSTS)
            .ok_or_else(|| {
                format!(
                    "{text:?} is no placement: give 1 to 1024 ranks for each of at most \
                     {MOST_HOSTS} hosts, as in 3,1,2 or 3,2,2:round-robin"
                )
            })?;
        let placement = Self {
            counts,
            round_robin: dealt.is_some(),
        };
        let even = Self::even(placement.ranks(), placement.hosts()).counts;
        if placement.round_robin && placement.counts != even {
            return Err(format!(
                "{text:?} is no placement: dealing its ranks out gives the counts {even:?}"
            ));
        }
        Ok(placement)
    }
}
