//! A Markdown file whose tables of claims are rewritten. Every other byte of it stays.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use waymark_engine::UsageError;

use super::standing::Standing;
use super::{claims, replace};
use crate::layout::say;

pub struct Document {
    path: PathBuf,
    text: String,
    slots: Vec<Slot>,
}

/// The place for a study's table.
struct Slot {
    study: String,
    /// The bytes between the lines of its two markers.
    inside: Range<usize>,
    /// How its first marker's line ends.
    line_end: &'static str,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, UsageError> {
        let name = path.display();
        let bytes = std::fs::read(path);
        let bytes = bytes.map_err(|why| UsageError(format!("cannot read {name}: {why}")))?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| {
            UsageError(format!("{name} is not UTF-8 text; save it so, as it must be written again"))
        })?;
        let slots =
            slots(&text).map_err(|(line, why)| UsageError(format!("{name}:{line}: {why}")))?;
        if slots.is_empty() {
            let lines = "`<!-- claims: STUDY -->` and `<!-- end -->`";
            return Err(UsageError(format!(
                "{name} has no place for a table: add the lines {lines}"
            )));
        }
        Ok(Self { path: path.to_owned(), text, slots })
    }

    /// Rewrites the tables of the studies that are up to date at their defaults, and names the rest.
    pub fn update(&self, studies: &[Standing]) -> Result<()> {
        let (mut new, mut copied, mut notes) = (String::new(), 0, Vec::new());
        for Slot { study: name, inside, line_end } in &self.slots {
            let note = match studies.iter().find(|study| study.name == *name) {
                None => "left alone, as not among the studies given",
                Some(study) if !study.overrides.is_empty() => {
                    "left alone, as only the default profile with no --set counts"
                }
                Some(study) if study.claims_due => "left alone, as not up to date",
                Some(study) if study.claims.is_empty() => "left alone, as making no claims",
                Some(study) => {
                    let table = claims::markdown(&study.claims).replace('\n', line_end);
                    new += &self.text[copied..inside.start];
                    new += &table;
                    copied = inside.end;
                    if self.text[inside.clone()] == table { "unchanged" } else { "rewritten" }
                }
            };
            notes.push((note, name.as_str()));
        }
        new += &self.text[copied..];
        if new != self.text {
            replace(&self.path, &new)?;
        }

        let has_slot = |study: &Standing| self.slots.iter().any(|slot| slot.study == study.name);
        let unplaced = studies.iter().filter(|study| !study.claims.is_empty() && !has_slot(study));
        notes.extend(unplaced.map(|study| ("has no `<!-- claims: STUDY -->` for", &*study.name)));
        notes.sort_by_key(|(note, _)| *note);
        for group in notes.chunk_by(|one, other| one.0 == other.0) {
            let names: Vec<_> = group.iter().map(|(_, name)| *name).collect();
            say(&format!("{}: {}: {}", self.path.display(), group[0].0, names.join(", ")));
        }
        Ok(())
    }
}

/// The places for tables, or the number of a line at fault and why. A marker is a whole line,
/// outside fenced code.
fn slots(text: &str) -> Result<Vec<Slot>, (usize, String)> {
    let unclosed = |(number, slot): (usize, Slot)| {
        Err((number, format!("the table of `{}` has no `<!-- end -->`", slot.study)))
    };
    let (mut slots, mut open, mut fence, mut at) = (Vec::new(), None::<(usize, Slot)>, None, 0);
    let last = if text.contains('\n') { '\n' } else { '\r' };
    for (number, line) in (1..).zip(text.split_inclusive(last)) {
        let (start, bare) = (at, line.trim_start_matches('\u{feff}').trim());
        at += line.len();
        let comment = bare.strip_prefix("<!--").and_then(|rest| rest.strip_suffix("-->"));
        let comment = comment.filter(|_| fence.is_none()).unwrap_or_default().trim();
        match (comment.strip_prefix("claims:"), open.take()) {
            (Some(_), Some(earlier)) => return unclosed(earlier),
            (Some(study), None) => {
                let line_end =
                    ["\r\n", "\r"].into_iter().find(|end| line.ends_with(end)).unwrap_or("\n");
                let slot = Slot { study: study.trim().to_owned(), inside: at..at, line_end };
                open = Some((number, slot));
            }
            (None, Some((_, slot))) if comment == "end" => {
                slots.push(Slot { inside: slot.inside.start..start, ..slot })
            }
            (None, Some(current)) if bare.is_empty() || bare.contains('|') => open = Some(current),
            // Prose here would be lost, and most likely means that the end was forgotten.
            (None, Some((first, slot))) => {
                let why = format!(
                    "the table of `{}` starts on line {first}, and this is neither one of its \
                     rows nor `<!-- end -->`",
                    slot.study
                );
                return Err((number, why));
            }
            (None, None) => {
                let mark = ["```", "~~~"].into_iter().find(|mark| bare.starts_with(mark));
                fence = match fence {
                    None => mark,
                    current if current == mark => None,
                    current => current,
                };
            }
        }
    }
    open.map_or(Ok(slots), unclosed)
}
