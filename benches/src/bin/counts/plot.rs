//! The curves of weak scaling, on logarithmic axes.

use std::time::Duration;

use crate::scaling::{Curve, UNITS};

const LEFT: f64 = 70.0;
const RIGHT: f64 = 470.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 330.0;
/// In microseconds.
const TIMES: [u32; 5] = [1, 10, 100, 1000, 10_000];
const COLOURS: [&str; 3] = ["#2b7bba", "#3a9a5c", "#d9622b"];

fn x(number: usize) -> f64 {
    (LEFT + (RIGHT - LEFT) * number as f64 / (UNITS.len() - 1) as f64).round()
}

fn y(time: Duration) -> f64 {
    let decades = (1e6 * time.as_secs_f64()).log10();
    (BOTTOM - (BOTTOM - TOP) * decades / (TIMES.len() - 1) as f64).round()
}

fn text(x: f64, y: f64, anchor: &str, words: impl std::fmt::Display) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}

pub fn draw(curves: &[Curve]) -> String {
    let mut lines = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 380" font-family="sans-serif" font-size="13">"#.into(),
        r#"<rect width="700" height="380" fill="white"/>"#.into(),
        text(LEFT, 25.0, "start", "A model of weak scaling: microseconds of communication"),
        text((LEFT + RIGHT) / 2.0, BOTTOM + 40.0, "middle", "units"),
    ];
    for micros in TIMES {
        let y = y(Duration::from_micros(micros.into()));
        lines.push(format!(
            r#"<path d="M{LEFT} {y}H{RIGHT}" stroke="lightgrey"/>"#
        ));
        lines.push(text(LEFT - 10.0, y + 4.0, "end", micros));
    }
    for (number, units) in UNITS.into_iter().enumerate() {
        lines.push(text(x(number), BOTTOM + 20.0, "middle", units));
    }
    for ((name, times), colour) in curves.iter().zip(COLOURS) {
        let points = times
            .iter()
            .enumerate()
            .map(|(number, &time)| format!("{},{}", x(number), y(time)));
        let points = Vec::from_iter(points).join(" ");
        lines.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="3"/>"#
        ));
        lines.push(text(
            RIGHT + 10.0,
            y(times[times.len() - 1]) + 4.0,
            "start",
            name,
        ));
    }
    lines.join("\n") + "\n</svg>\n"
}
