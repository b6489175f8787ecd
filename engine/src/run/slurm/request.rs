//! What a job asks Slurm for, as options of `sbatch`.

use std::path::Path;

use super::Options;
use crate::UsageError;
use crate::plan::{JobId, Plan};

/// The options that would break the driver's hold on a job, or the node's on the driver.
const RESERVED: [&str; 15] = [
    "--array",
    "-a",
    "--chdir",
    "-D",
    "--clusters",
    "-M",
    "--error",
    "-e",
    "--output",
    "-o",
    "--quiet",
    "--test-only",
    "--wait",
    "-W",
    "--wrap",
];

pub(super) fn check_option(option: &str) -> Result<(), UsageError> {
    let name = match option.starts_with("--") {
        true => option.split('=').next(),
        false => option.get(..2).filter(|name| name.starts_with('-')),
    };
    match name.filter(|name| *name != "--" && !name.contains(' ')) {
        None => Err(UsageError(format!(
            "--sbatch takes one option with its value, such as --sbatch=--account=lab, not `{option}`"
        ))),
        Some(name) if RESERVED.contains(&name) => {
            Err(UsageError(format!("--sbatch: Waymark cannot follow a job that has `{name}`")))
        }
        Some(_) => Ok(()),
    }
}

/// The job's resources. Of two options that say the same thing, `sbatch` takes the later.
pub(super) fn of(plan: &Plan, job: JobId, options: &Options) -> Vec<String> {
    let (own, policy) = (&plan.jobs[job], &plan.jobs[job].policy);
    let gpus = policy.gpus.unwrap_or_else(|| own.configured.gpus());
    let minutes = policy.time.or(policy.timeout).map(|time| (time.as_secs_f64() / 60.0).ceil());
    let partition = policy.partition.as_ref().or(options.partition.as_ref());
    let resources = [
        Some(format!("--cpus-per-task={}", policy.threads.unwrap_or(1))),
        (policy.memory > 0).then(|| format!("--mem={}M", policy.memory.div_ceil(1 << 20))),
        (gpus > 0).then(|| format!("--gres=gpu:{gpus}")),
        minutes.map(|minutes| format!("--time={minutes}")),
        partition.map(|name| format!("--partition={name}")),
    ];
    options.sbatch.iter().cloned().chain(resources.into_iter().flatten()).collect()
}

/// The pattern for `--output` that means exactly `path`. A backslash anywhere in a pattern turns
/// the meaning of `%` off.
pub(super) fn output_pattern(path: &Path) -> String {
    match path.to_string_lossy() {
        path if path.contains('\\') => path.replace('\\', r"\\"),
        path => path.replace('%', "%%"),
    }
}

/// `path` as one word of a shell script.
pub(super) fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_one_word_that_leaves_the_job_in_reach() {
        for fit in ["--account=my lab", "-Alab", "--exclusive", "--wait-all-nodes=1"] {
            assert!(check_option(fit).is_ok(), "{fit}");
        }
        for unfit in ["", "-", "--", "é", "lab", "--qos high", "--wait", "-ofile", "--array=1-3"] {
            assert!(check_option(unfit).is_err(), "{unfit}");
        }
    }
}
