//! The Python literals of which a `.npy` header is made. Time and memory are linear in the text.

/// Bounds the parser's recursion. Each nested record takes two levels: a list of fields, and a
/// field's tuple.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    Text(String),
    Number(usize),
    Bool(bool),
    /// A tuple or a list.
    Sequence(Vec<Literal>),
    /// Its keys and values in turn.
    Dictionary(Vec<Literal>),
}

/// The error says what is wrong, and where.
pub(super) fn parse(text: &str) -> Result<Literal, String> {
    let mut parser = LiteralParser { rest: text };
    match parser.literal(MAX_DEPTH) {
        Some(literal) if parser.rest.trim().is_empty() => Ok(literal),
        _ if parser.rest.trim().is_empty() => Err("it ends too soon".into()),
        _ => Err(format!(
            "{:?} is unexpected",
            String::from_iter(parser.rest.trim().chars().take(30))
        )),
    }
}

struct LiteralParser<'a> {
    rest: &'a str,
}

impl LiteralParser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn literal(&mut self, depth: usize) -> Option<Literal> {
        let depth = depth.checked_sub(1)?;
        // Python 2 marks some strings with `u`, and some integers with `L`.
        if let Some(opening) = ["'", "\"", "u'", "u\""]
            .into_iter()
            .find(|opening| self.take(opening))
        {
            self.text(opening.chars().last()?).map(Literal::Text)
        } else if let Some((_, closing)) = [("(", ")"), ("[", "]")]
            .into_iter()
            .find(|(opening, _)| self.take(opening))
        {
            self.items(&[","], closing, depth).map(Literal::Sequence)
        } else if self.take("{") {
            self.items(&[":", ","], "}", depth)
                .filter(|items| items.len() % 2 == 0)
                .map(Literal::Dictionary)
        } else if let Some(word) = ["False", "True"].into_iter().find(|word| self.take(word)) {
            Some(Literal::Bool(word == "True"))
        } else {
            let text = self.rest.trim_start();
            let (digits, rest) = text.split_at(
                text.find(|it: char| !it.is_ascii_digit())
                    .unwrap_or(text.len()),
            );
            let number = digits.parse().ok()?;
            self.rest = rest.strip_prefix(['L', 'l']).unwrap_or(rest);
            Some(Literal::Number(number))
        }
    }

    fn items(&mut self, separators: &[&str], closing: &str, depth: usize) -> Option<Vec<Literal>> {
        let mut items = Vec::new();
        while !self.take(closing) {
            let separator = separators[items.len() % separators.len()];
            items.push(self.literal(depth)?);
            if !self.take(separator) {
                return self.take(closing).then_some(items);
            }
        }
        Some(items)
    }

    fn text(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        let mut rest = self.rest.chars();
        loop {
            let next = rest.next()?;
            if next == quote {
                self.rest = rest.as_str();
                return Some(text);
            }
            let escaped = if next == '\\' {
                Some(rest.next()?)
            } else {
                None
            };
            let mut code = |digits| {
                u32::from_str_radix(&String::from_iter(rest.by_ref().take(digits)), 16).ok()
            };
            text.push(match escaped {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('x') => char::from_u32(code(2)?)?,
                Some('u') => char::from_u32(code(4)?)?,
                Some('U') => char::from_u32(code(8)?)?,
                _ => escaped.unwrap_or(next),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Literal::*;
    use super::*;

    #[test]
    fn it_reads_what_python_2_and_3_print() {
        let shape = Sequence(vec![Number(7), Number(5)]);
        let expected = Dictionary(vec![
            Text("a'\u{e9}\n".into()),
            shape,
            Text("b".into()),
            Bool(true),
        ]);
        assert_eq!(
            parse("{ u\"a'\\xe9\\n\" :(7L, 5L,),\n'b':True, }  \n"),
            Ok(expected)
        );
        for damaged in [
            "",
            "{'a'}",
            "(1 2)",
            "(-1,)",
            "'a",
            "(1,))",
            "99999999999999999999",
            &"(".repeat(1 << 20),
        ] {
            assert!(parse(damaged).is_err());
        }
    }

    proptest! {
        #[test]
        fn any_text_is_parsed_or_refused_in_few_words(text in r#"[\[\](){}'"\\,: 0-9LuxUé]{0,60}"#) {
            prop_assert!(parse(&text).err().is_none_or(|words| words.len() < 100));
        }
    }
}
