//! Triples and a question as the text of a prompt.

use std::ops::Range;

pub const KNOWLEDGE: &str = "{knowledge}";
pub const QUESTION: &str = "{question}";

/// Fills in a template that has [`KNOWLEDGE`] once. Also gives the bytes that each line took.
pub fn linearise(template: &str, lines: &[String], question: &str) -> (String, Vec<Range<usize>>) {
    let (before, after) = template.split_once(KNOWLEDGE).unwrap_or((template, ""));
    let (mut prompt, mut spans) = (before.replace(QUESTION, question), Vec::new());
    for line in lines {
        if !spans.is_empty() {
            prompt.push('\n');
        }
        spans.push(prompt.len()..prompt.len() + line.len());
        prompt.push_str(line);
    }
    (prompt + &after.replace(QUESTION, question), spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_exact_whatever_the_text_holds() {
        let lines = ["Zoë in {question}".to_owned(), "法 is 🎨".to_owned()];
        let (prompt, spans) =
            linearise("{question}\n{knowledge}\n{question}", &lines, "{knowledge}é");
        assert_eq!(prompt, "{knowledge}é\nZoë in {question}\n法 is 🎨\n{knowledge}é");
        assert_eq!(Vec::from_iter(spans.into_iter().map(|span| &prompt[span])), lines);
    }
}
