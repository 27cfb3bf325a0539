//! The timed rows as bars on a logarithmic scale, which start where DASH and the baseline are
//! equal.

use crate::results::Run;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 170.0;
const RIGHT: f64 = WIDTH - 70.0;
const TOP: f64 = 64.0;
const LINE: f64 = 20.0;

/// The ends of the scale; a ratio beyond them is drawn there, and its label tells.
const SCALE: [f64; 2] = [0.01, 10.0];

const MET: &str = "#2b7bba";
const MISSED: &str = "#d9622b";

fn x(ratio: f64) -> f64 {
    let [low, high] = SCALE;
    (LEFT + (RIGHT - LEFT) * (ratio.clamp(low, high) / low).ln() / (high / low).ln()).round()
}

fn text(x: f64, y: f64, anchor: &str, words: impl std::fmt::Display) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}

fn rectangle([left, right]: [f64; 2], y: f64, height: f64, colour: &str) -> String {
    let (x, width) = (left.min(right), (right - left).abs().max(1.0));
    format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>"#)
}

pub fn draw(run: &Run) -> String {
    let timed: Vec<_> = run
        .results
        .iter()
        .filter(|result| result.row.rival.is_some())
        .collect();
    let bars = LINE * timed.len() as f64;
    let height = TOP + bars + 30.0;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        rectangle([0.0, WIDTH], 0.0, height, "white"),
        text(
            WIDTH / 2.0,
            24.0,
            "middle",
            format!(
                "DASH's time over the baseline's on {}: left of 1 is faster",
                run.mpi
            ),
        ),
        text(
            WIDTH / 2.0,
            44.0,
            "middle",
            "A black mark is the target; an orange bar misses it",
        ),
    ];
    for tick in [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0] {
        parts.push(rectangle(
            [x(tick); 2],
            TOP,
            bars,
            if tick == 1.0 { "#777" } else { "#ddd" },
        ));
        parts.push(text(x(tick), TOP + bars + 18.0, "middle", tick));
    }
    for (line, result) in timed.iter().enumerate() {
        let y = TOP + LINE * line as f64;
        let colour = if result.is_missed() { MISSED } else { MET };
        parts.push(text(LEFT - 12.0, y + 14.0, "end", result.row.name));
        parts.push(rectangle(
            [x(1.0), x(result.ratio)],
            y + 4.0,
            LINE - 8.0,
            colour,
        ));
        let mark = |target| {
            rectangle(
                [x(target) - 1.0, x(target) + 1.0],
                y + 1.0,
                LINE - 2.0,
                "black",
            )
        };
        parts.extend(result.row.target.map(mark));
        parts.push(text(RIGHT + 8.0, y + 14.0, "start", result.ratio));
    }
    parts.join("\n") + "\n</svg>\n"
}
