//! The ways to place units on nodes, and a table with a cell for each.

use dash::{Builder, Context, Result, Simulation};

const UNITS: [usize; 3] = [32, 128, 256];

/// A name, the units of a node, and whether they are dealt out in turn.
const WAYS: [(&str, usize, bool); 3] = [
    ("1 a node", 1, false),
    ("16 a node, in blocks", 16, false),
    ("16 a node, round-robin", 16, true),
];

#[derive(Clone, Copy)]
pub struct Placement {
    pub units: usize,
    pub per_node: usize,
    is_round_robin: bool,
}

impl Placement {
    pub fn nodes(self) -> usize {
        self.units / self.per_node
    }

    /// Its own units lie in blocks, whatever the placement.
    pub fn simulation(self) -> Simulation {
        Simulation::new(self.units)
            .nodes(self.nodes())
            .settings(Builder::new().threads(1))
    }

    /// A context on a team of all the simulation's units, numbered by this placement.
    pub fn context(self, world: &Context) -> Result<Context> {
        let dealt = |unit| unit % self.nodes() * self.per_node + unit / self.nodes();
        let order = Vec::from_iter((0..self.units).map(|unit| {
            if self.is_round_robin {
                dealt(unit)
            } else {
                unit
            }
        }));
        let team = world.split_by_list(&order)?.expect("every unit is listed");
        assert_eq!(
            team.node_of(0) != team.node_of(1),
            self.is_round_robin || self.per_node == 1
        );
        team.context("counts")
    }
}

pub fn print_header(subject: &str) {
    println!(
        "\n| {subject} | Units |{}",
        UNITS.map(|units| format!(" P = {units} |")).concat()
    );
    println!("|---|---|{}", "--:|".repeat(UNITS.len()));
}

/// Prints a line for each way. `cell` gives a text and whether it is within its limit. Returns how
/// many are not.
pub fn print_lines(
    name: &str,
    cell: impl Fn(Placement) -> Result<(String, bool)>,
) -> Result<usize> {
    let mut misses = 0;
    for (line, (way, per_node, is_round_robin)) in WAYS.into_iter().enumerate() {
        print!("| {} | {way} |", if line == 0 { name } else { "" });
        for units in UNITS {
            let (text, is_met) = cell(Placement {
                units,
                per_node,
                is_round_robin,
            })?;
            print!(
                " {} |",
                if is_met {
                    text
                } else {
                    format!("**{text}, missed**")
                }
            );
            misses += usize::from(!is_met);
        }
        println!();
    }
    Ok(misses)
}
