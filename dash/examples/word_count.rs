//! Counts the words of a text file in a distributed hash map, and prints the most frequent.
//!
//! `word_count FILE [TOP]`. A word is a run of letters and digits with their accents, in lower case
//! and composed, so that both ways to store an accent count as one. Each unit reads only its share
//! of the file, which must be UTF-8, and which all must see at the same path.

mod common;

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use common::Args;
use dash::{Context, Error, ErrorKind, HashMap, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// How much of the file a unit takes in one batch.
const CHUNK: u64 = 4 << 20;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("word_count FILE [TOP]")?;
        let path = args.required("a text file")?;
        let top: usize = args.next_or(10, "a number of words to show", |_| true)?;
        let unreadable = |cause| Error::new(ErrorKind::Io, format!("cannot read {path}: {cause}"));
        let (mut file, len) = open(&path).map_err(unreadable)?;

        let unit = ctx.team().unit() as u64;
        let units = ctx.team().size() as u64;
        let len = ctx.broadcast(0, len)?;
        let chunk = len.div_ceil(units).clamp(1, CHUNK);
        let mut counts = HashMap::<String, u64>::new(ctx.team(), "counts")?;
        for round in 0..len.div_ceil(chunk * units) {
            let text =
                read_chunk(&mut file, (round * units + unit) * chunk, chunk).map_err(unreadable)?;
            counts.insert_or_combine(ctx, words(&text).map(|word| (word, 1)), |a, b| a + b)?;
        }

        let words = ctx.all_reduce(
            counts.local().map(|(_, count)| count).sum::<u64>(),
            |a, b| a + b,
        )?;
        let distinct = counts.len(ctx)?;
        let most_frequent = most_frequent(ctx, &counts, top)?;
        if unit == 0 {
            println!("words {words}\ndistinct {distinct}");
            most_frequent
                .iter()
                .for_each(|(Reverse(count), word)| println!("top {word} {count}"));
        }
        Ok(())
    })
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c));
    // A mark at the start of a run belongs to the symbol before it.
    let words = runs
        .map(|run| run.trim_start_matches(is_combining_mark))
        .filter(|word| !word.is_empty());
    words.map(|word| {
        if word.is_ascii() {
            word.to_lowercase()
        } else {
            word.to_lowercase().nfc().collect()
        }
    })
}

fn open(path: &str) -> io::Result<(BufReader<File>, u64)> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other(
            "it is not a regular file, so it cannot be shared out",
        ));
    }
    let mut file = BufReader::new(File::open(path)?);
    if matches!(file.fill_buf()?, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        return Err(io::Error::other("it is UTF-16. Save it as UTF-8"));
    }
    Ok((file, metadata.len()))
}

/// The text of `start..start + len`, with both ends moved on to the next separator so that no word
/// is cut.
fn read_chunk(file: &mut BufReader<File>, start: u64, len: u64) -> io::Result<String> {
    let is_separator = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(len).read_to_end(&mut bytes)?;
    let Some(first) = (if start == 0 {
        Some(0)
    } else {
        bytes.iter().position(is_separator)
    }) else {
        return Ok(String::new());
    };
    for byte in file
        .bytes()
        .take_while(|byte| !byte.as_ref().is_ok_and(is_separator))
    {
        bytes.push(byte?);
    }
    Ok(String::from_utf8_lossy(&bytes[first..]).into_owned())
}

/// On unit 0, the `top` words with their counts. Ties are in alphabetical order.
fn most_frequent(
    ctx: &Context,
    counts: &HashMap<String, u64>,
    top: usize,
) -> Result<Vec<(Reverse<u64>, String)>> {
    let mut best: Vec<_> = counts
        .local()
        .map(|(word, &count)| (Reverse(count), word.as_str()))
        .collect();
    best.sort_unstable();
    let (numbers, words): (Vec<u64>, Vec<&str>) = best
        .iter()
        .take(top)
        .map(|&(Reverse(n), word)| (n, word))
        .unzip();
    let numbers = ctx.gather_varying(0, &numbers)?.unwrap_or_default();
    let words = ctx
        .gather_varying(0, words.join(" ").as_bytes())?
        .unwrap_or_default();

    let mut best = Vec::new();
    for (numbers, words) in numbers.iter().zip(&words) {
        let words = String::from_utf8_lossy(words);
        best.extend(
            numbers
                .iter()
                .map(|&n| Reverse(n))
                .zip(words.split(' ').map(String::from)),
        );
    }
    best.sort_unstable();
    best.truncate(top);
    Ok(best)
}
