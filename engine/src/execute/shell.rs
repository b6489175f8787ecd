//! A job's inputs and variables, for a person with a debugger.

use std::ffi::OsString;
use std::fs;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use super::executor::Attempt;
use super::inputs::Inputs;
use crate::command::{COMMAND, process};
use crate::files::{cannot_write, files_below, make_folder, with_folder};
use crate::plan::{JobId, Plan};
use crate::status::CacheStatus;
use crate::store::Store;
use crate::store::local::Workspace;

/// Runs `program` with the folder, inputs and variables of `job`, and then deletes all that it made.
/// `$RUN` is the job's script, and `$RESUME` a copy of what its last try saved. The user's own files
/// are the originals, so that an edit takes effect at once.
pub fn shell(plan: &Plan, store: &Store, job: JobId, program: &[OsString]) -> Result<ExitStatus> {
    let local = &store.local;
    local.root.create()?;
    let _no_gc = local.root.block_gc()?;
    let parents = CacheStatus::take(plan, store, &[])?.parents(plan, job)?;
    let (verified, folder) = (Default::default(), local.root.temporary_folder()?);
    let inputs = &Inputs::read(plan, store, job, &parents, &verified)?;
    let workspace = &Workspace::at(folder.path().to_owned());
    let saved = local.work.open(inputs.material.key()).resume();
    make_folder(&workspace.resume())?;
    for path in files_below(&saved) {
        let copy = with_folder(workspace.resume().join(path.strip_prefix(&saved)?))?;
        fs::copy(&path, &copy).with_context(|| cannot_write(&copy))?;
    }

    let attempt = Attempt {
        free_cores: &drop,
        plan,
        store: local,
        id: job,
        inputs,
        workspace,
        token: "shell".into(),
        forced: false,
    };
    let launch = attempt.launch(plan.jobs[job].threads())?;
    let (name, arguments) = program.split_first().context("no program is given")?;
    let (job_process, mut shell) = (launch.process()?, Command::new(name));
    process::set_variables(shell.args(arguments), &launch.spec, &launch.python);
    launch.set_variables(&mut shell)?;
    match launch.spec.params["run"].as_str().filter(|_| launch.spec.kind == COMMAND) {
        Some(script) => shell.env("RUN", script),
        None => shell
            .env("RUN", r#""$PROGRAM" job "$OUT/../job.json""#)
            .env("PROGRAM", job_process.get_program()),
    };
    shell.status().with_context(|| format!("cannot start {}", name.display()))
}
