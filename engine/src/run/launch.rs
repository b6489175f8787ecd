//! A job made ready to run, here or on a cluster's node, and the running of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use waymark_kind::{Event, JobSpec};

use super::process::{Exit, Supervisor, own_program};
use crate::command::{self, COMMAND};
use crate::store::{Provenance, Record, Store, cannot_write, make_folder, seconds};

/// The thread pools that a job's libraries would otherwise size to the whole machine.
const THREAD_VARIABLES: [&str; 5] = [
    "RAYON_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
];

/// All that a try needs, with no plan at hand.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Launch {
    /// The job's name.
    pub job: String,
    pub spec: JobSpec,
    /// The executable of a kind written in Rust, if it is not this one.
    pub program: Option<PathBuf>,
    pub timeout: Option<Duration>,
}

/// A process that has ended.
pub(super) struct Ended {
    pub exit: Exit,
    /// Its own account of a failure.
    said: Option<String>,
    provenance: Provenance,
}

impl Launch {
    /// Runs the job as the try `token`, whose folder is `folder`, and tells `hear` what it says.
    pub fn run(
        &self,
        supervisor: &Supervisor,
        (token, folder): (&str, &Path),
        gpus: &str,
        log: File,
        hear: &mut dyn FnMut(&Event),
    ) -> Result<Ended> {
        let spec = &self.spec;
        [folder, &spec.out, &spec.scratch].into_iter().try_for_each(make_folder)?;
        let mut process = match &*spec.kind {
            COMMAND => command::process(spec),
            _ => self.native(&folder.join("job.json"))?,
        };
        process.envs(THREAD_VARIABLES.map(|name| (name, spec.threads.to_string())));
        process.env("CUDA_VISIBLE_DEVICES", gpus);

        let mut provenance = Provenance {
            job: self.job.clone(),
            waymark: env!("CARGO_PKG_VERSION").to_owned(),
            device: if gpus.is_empty() { "cpu" } else { "gpu" }.to_owned(),
            threads: spec.threads,
            ..Provenance::default()
        };
        let mut said = None;
        let mut listen = |event| {
            hear(&event);
            match event {
                Event::Progress(_) => {}
                Event::Warning(text) => provenance.warnings.push(text),
                Event::Unmet(text) => provenance.unmet.push(text),
                Event::Device(device) => provenance.device = device,
                Event::Failed(why) => said = Some(why),
            }
        };
        let start = Instant::now();
        let listener = (spec.kind != COMMAND).then_some(&mut listen as &mut dyn FnMut(Event));
        let exit = supervisor.run(process, token, log, self.timeout, listener)?;
        (provenance.seconds, provenance.finished) =
            (start.elapsed().as_secs_f64(), seconds(SystemTime::now()));
        Ok(Ended { exit, said, provenance })
    }

    /// The process of a kind written in Rust. It stays in the folder that the run was started in,
    /// so that a relative path in a variable means what its user meant.
    fn native(&self, file: &Path) -> Result<Command> {
        fs::write(file, serde_json::to_vec(&self.spec)?).with_context(|| cannot_write(file))?;
        let mut process = Command::new(self.program.clone().map_or_else(own_program, Ok)?);
        process.arg("job").arg(file);
        Ok(process)
    }

    /// Seals the outputs and gives their record, or fails with the reason that the job did.
    pub fn seal(&self, store: &Store, Ended { exit, said, provenance }: Ended) -> Result<Record> {
        // On a full disk, the job's own complaint does not reach its log.
        let full = || {
            rustix::fs::statvfs(&self.spec.resume)
                .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < 64 << 10)
        };
        exit.check(said)
            .map_err(|why| if full() { why.context("the store's disk is full") } else { why })?;
        let tree = store.seal(&self.spec.out)?;
        Ok(Record { digest: tree.digest(), tree, provenance })
    }
}
