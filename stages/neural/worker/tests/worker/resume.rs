//! A run that is killed ends with the bytes of one that is not.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use waymark_kind::{Event, Job, JobSpec, Kind};
use waymark_neural::{Ppo, Pretrain, Sft};

use crate::support::{Lab, changed, files, run, tiny};

fn worker() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_waymark-worker"));
    command.env_clear().stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Empties the folders that the engine gives each try afresh.
fn clear(job: &Job) {
    for folder in [job.out(), job.scratch()] {
        fs::remove_dir_all(folder).and_then(|()| fs::create_dir(folder)).unwrap();
    }
}

fn start<K: Kind>(params: &Value, job: &Job, spec_file: &Path) -> Child {
    clear(job);
    let spec = JobSpec {
        kind: K::NAME.into(),
        version: K::VERSION,
        params: params.clone(),
        inputs: job.inputs().clone(),
        out: job.out().into(),
        scratch: job.scratch().into(),
        resume: job.resume().into(),
        kept: job.kept().into(),
        threads: 1,
    };
    fs::write(spec_file, serde_json::to_vec(&spec).unwrap()).unwrap();
    worker().arg("job").arg(spec_file).spawn().unwrap()
}

#[test]
fn kills_at_random_moments_change_nothing() {
    let lab = Lab::new();
    let inputs = [&lab.inputs()[..], &[("validation", &lab.corpus)]].concat();
    let params = tiny(json!({"epochs": 50, "packing": "reshuffled", "batch": 16}));
    survives_kills::<Pretrain>(&lab, params, || lab.job(&inputs));
}

#[test]
fn kills_change_nothing_in_sft() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let params = json!({"epochs": 30, "batch": 32, "lora": {"rank": 2}});
    survives_kills::<Sft>(&lab, params, || lab.tuning(Sft::NAME, &model));
}

#[test]
fn kills_change_nothing_in_ppo() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let params = json!({"epochs": 12, "batch": 32, "minibatch": 15, "max_new_tokens": 6});
    survives_kills::<Ppo>(&lab, params, || lab.tuning(Ppo::NAME, &model));
}

fn survives_kills<K: Kind>(lab: &Lab, params: Value, job: impl Fn() -> Job) {
    let (unbroken, broken) = (job(), job());
    let start = |job| start::<K>(&params, job, &lab.fresh());
    assert!(start(&unbroken).wait_with_output().unwrap().status.success());

    // An epoch is two steps, so much of the time goes on saving, and kills land in it too.
    let mut generator = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..5 {
        let mut child = start(&broken);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let saved = |line: &String| match serde_json::from_str(line) {
            Ok(Event::Progress(progress)) => progress.done >= 2,
            _ => false,
        };
        lines.by_ref().map(Result::unwrap).find(saved);
        std::thread::sleep(Duration::from_micros(generator.random_range(0..30_000)));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    // The second try stands for one after a kill between the job's end and the storing of it.
    for _ in 0..2 {
        let output = start(&broken).wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("resuming after step"));
        assert_eq!(files(broken.out()), files(unbroken.out()));
    }
}

#[test]
fn a_state_from_inside_an_epoch_resumes_past_half_written_files() {
    let lab = Lab::new();
    // With a constant rate, `max_steps` leaves the state that the long run has at that step.
    let params =
        json!({"schedule": "constant", "warmup": 0, "batch": 4, "architecture": "mixtral"});
    let mut stopped = tiny(params.clone());
    stopped["max_steps"] = 3.into();
    let job = lab.job(&lab.inputs());
    run("model.pretrain", &stopped, &job).unwrap();
    clear(&job);
    fs::create_dir(job.resume().join("epoch-1.partial")).unwrap();
    for file in ["state.safetensors.partial", "epoch-1.partial/model.safetensors"] {
        fs::write(job.resume().join(file), "cut sh").unwrap();
    }

    let resumed = Job::in_folder(job.out().parent().unwrap(), &lab.inputs()).unwrap();
    run("model.pretrain", &tiny(params.clone()), &resumed).unwrap();
    assert!(matches!(&resumed.events()[0], Event::Progress(progress) if progress.done == 4));
    assert_eq!(files(resumed.out()), files(&lab.train(params)));
}

#[test]
fn ppo_resumes_inside_an_epoch() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let params = json!({
        "schedule": "constant", "batch": 25, "minibatch": 12, "max_new_tokens": 6, "lora": {},
    });
    let job = lab.tuning(Ppo::NAME, &model);
    run(Ppo::NAME, &changed(params.clone(), json!({"max_steps": 4})), &job).unwrap();
    clear(&job);
    let before = job.events().len();
    run(Ppo::NAME, &params, &job).unwrap();
    let early = |event: &Event| matches!(event, Event::Progress(progress) if progress.done <= 4);
    assert!(!job.events()[before..].iter().any(early));
    assert_eq!(files(job.out()), files(&lab.tune(Ppo::NAME, &model, params).unwrap()));
}

#[test]
fn the_worker_starts_with_no_variables_set() {
    let output = worker().arg("--version").output().unwrap();
    assert!(output.status.success() && output.stdout.starts_with(b"waymark-worker "), "{output:?}");
}
