//! The ways to place units on nodes, and a table with a cell for each.

use std::time::Duration;

use dash::{Context, Result, Simulation};

const UNITS: [usize; 3] = [32, 256, 2048];

pub const LATENCY: Duration = Duration::from_micros(2);
const BYTES_A_SECOND: f64 = 12.5e9;

pub fn model(units: usize, nodes: usize) -> Simulation {
    Simulation::new(units)
        .nodes(nodes)
        .network(LATENCY, BYTES_A_SECOND)
        .deterministic(1)
}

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
        model(self.units, self.nodes())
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

/// A text, and whether it is within its limit.
pub type Cell = (String, bool);

/// Prints a line for each name and way. Returns how many cells are over their limits.
pub fn print_lines<const N: usize>(
    names: [&str; N],
    cells: impl Fn(Placement) -> Result<[Cell; N]>,
) -> Result<usize> {
    let mut lines = names.map(|_| String::new());
    let mut misses = 0;
    for (number, (way, per_node, is_round_robin)) in WAYS.into_iter().enumerate() {
        for (lines, name) in lines.iter_mut().zip(names) {
            *lines += &format!("\n| {} | {way} |", if number == 0 { name } else { "" });
        }
        for units in UNITS {
            let cells = cells(Placement {
                units,
                per_node,
                is_round_robin,
            })?;
            for (lines, (text, is_met)) in lines.iter_mut().zip(cells) {
                *lines += &if is_met {
                    format!(" {text} |")
                } else {
                    format!(" **{text}, missed** |")
                };
                misses += usize::from(!is_met);
            }
        }
    }
    println!("{}", lines.concat().trim_start());
    Ok(misses)
}
