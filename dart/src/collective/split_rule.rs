//! Recognising a regular split in one short reduction, so that no unit needs all colours.
//!
//! A split is regular if the colours are all equal, or `unit / k`, or `unit % k`, and the keys keep
//! each team's units in their order.

use std::iter::StepBy;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::base::gcd::gcd;

/// What is known of the numbers that some consecutive units have passed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct NumberSurvey {
    least: usize,
    most: usize,
    /// How often a unit's number is known to be below that of an earlier unit.
    falls: usize,
    /// The numbers are `unit / k` for each k from the first to the second.
    divisors: [usize; 2],
    /// The greatest common divisor of each unit less its number.
    modulus: usize,
}

impl NumberSurvey {
    fn of(unit: usize, number: usize) -> Self {
        NumberSurvey {
            least: number,
            most: number,
            falls: 0,
            divisors: [
                unit / number.saturating_add(1) + 1,
                unit.checked_div(number).unwrap_or(usize::MAX),
            ],
            modulus: unit.checked_sub(number).unwrap_or(1),
        }
    }

    fn join(self, upper: Self) -> Self {
        NumberSurvey {
            least: self.least.min(upper.least),
            most: self.most.max(upper.most),
            falls: self.falls + upper.falls + usize::from(upper.least < self.most),
            divisors: [
                self.divisors[0].max(upper.divisors[0]),
                self.divisors[1].min(upper.divisors[1]),
            ],
            modulus: gcd(self.modulus, upper.modulus),
        }
    }

    /// The k for which the numbers are `unit / k`.
    fn quotient_by(&self) -> Option<usize> {
        (self.divisors[0] <= self.divisors[1]).then_some(self.divisors[0])
    }

    /// The k for which they are `unit % k`.
    fn remainder_by(&self) -> Option<usize> {
        (self.most < self.modulus).then_some(self.modulus)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SplitSurvey {
    colors: NumberSurvey,
    keys: NumberSurvey,
    /// From the team's first unit: the first of as many tokens as there are units.
    pub first_token: u64,
}

impl SplitSurvey {
    pub fn of(unit: usize, (color, key): (usize, usize), first_token: u64) -> Self {
        SplitSurvey {
            colors: NumberSurvey::of(unit, color),
            keys: NumberSurvey::of(unit, key),
            first_token,
        }
    }

    pub fn join(self, upper: Self) -> Self {
        SplitSurvey {
            colors: self.colors.join(upper.colors),
            keys: self.keys.join(upper.keys),
            first_token: self.first_token,
        }
    }

    /// The units of the new team of `unit`, if the split is regular.
    pub fn team_of(&self, unit: usize, units: usize) -> Option<StepBy<Range<usize>>> {
        let SplitSurvey { colors, keys, .. } = self;
        let keys_rise = keys.falls == 0;
        if colors.least == colors.most {
            return keys_rise.then(|| (0..units).step_by(1));
        }
        if let Some(k) = colors.quotient_by() {
            let first = unit / k * k;
            let is_in_order = keys_rise || keys.remainder_by() == Some(k);
            return is_in_order.then(|| (first..units.min(first + k)).step_by(1));
        }
        let k = colors.remainder_by().filter(|_| keys_rise)?;
        Some((unit % k..units).step_by(k))
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn a_split_that_is_called_regular_has_the_teams_of_the_general_rule() {
    let number = |kind: usize, k: usize, unit: usize| {
        [k, unit / k, unit % k, unit, 99 - unit, unit * unit % k][kind]
    };
    for units in 1..14 {
        for [color_kind, key_kind, k, j] in
            (0..6 * 6 * 5 * 5).map(|n| [n % 6, n / 6 % 6, 1 + n / 36 % 5, 1 + n / 180])
        {
            let choice = |unit| (number(color_kind, k, unit), number(key_kind, j, unit));
            let surveys = (0..units).map(|unit| SplitSurvey::of(unit, choice(unit), 0));
            let survey = surveys.reduce(SplitSurvey::join).unwrap();
            for me in 0..units {
                let mut expected =
                    Vec::from_iter((0..units).filter(|&unit| choice(unit).0 == choice(me).0));
                expected.sort_by_key(|&unit| choice(unit).1);
                match survey.team_of(me, units) {
                    Some(team) => assert!(team.eq(expected)),
                    None => assert!(color_kind > 3 || ![0, 1, 3].contains(&key_kind)),
                }
            }
        }
    }
}
