//! `waymark gc` and `verify`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use waymark_engine::GcOptions;

use crate::args::Place;
use crate::layout::{columns, counted, say};

pub fn gc(place: &Place, options: &GcOptions, out: &mut dyn Write) -> Result<()> {
    let collected = place.store()?.gc(options)?;
    let verb = if options.dry_run { "would remove" } else { "removed" };
    let row =
        |(job, bytes): &(String, u64)| vec![format!("{verb} {job}"), ByteSize(*bytes).to_string()];
    columns(out, "", &collected.jobs.iter().map(row).collect::<Vec<_>>())?;
    let (jobs, freed, left) =
        (counted(collected.jobs.len(), "job"), ByteSize(collected.freed), ByteSize(collected.left));
    writeln!(out, "{verb} {jobs}, {freed}; {left} left")?;
    if options.max_size.is_some_and(|most| collected.left > most) {
        say(
            "warning: the store is still over --max-size, as the rest is in use or too recent; see --forget-after",
        );
    }
    Ok(())
}

pub fn verify(place: &Place, out: &mut dyn Write) -> Result<ExitCode> {
    let store = place.store()?;
    if !store.root().exists() {
        say(&format!("warning: there is no store at {}", store.root().display()));
    }
    let verified = store.verify()?;
    verified
        .damaged
        .iter()
        .try_for_each(|(job, fault)| writeln!(out, "damaged: {job}: {fault}"))?;
    let sound = counted(verified.sound, "job");
    if verified.partial > 0 {
        let jobs = counted(verified.partial, "job");
        writeln!(
            out,
            "{jobs} ran elsewhere, with files that were never fetched and are not checked"
        )?;
    }
    if verified.damaged.is_empty() {
        writeln!(out, "{sound} verified")?;
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(
        out,
        "{sound} verified; {} damaged and taken out, for the next run to make again",
        verified.damaged.len()
    )?;
    Ok(ExitCode::FAILURE)
}
