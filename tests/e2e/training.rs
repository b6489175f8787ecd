//! What the engine does for a training job: its earlier runs, and cores that come free.

use std::fs;

use crate::project::{Project, files};

const STUDY: &str = r#"
params: {epochs: 4, keep: 1, lr: 0.01}
stages:
  words: {kind: tokenizer.train, inputs: {corpus: {path: corpus.csv}}, with: {end: END}}
  train:
    kind: model.pretrain
    inputs: {corpus: {path: corpus.csv}, tokenizer: words}
    with: {width: 16, layers: 1, heads: 2, block: 8, batch: 30, schedule: constant, warmup: 0,
           epochs: "${epochs}", keep: "${keep}", lr: "${lr}"}
"#;

fn project() -> Project {
    let project = Project::new(STUDY);
    project.write("corpus.csv", format!("text\n{}", "a b c END\nd e f END\n".repeat(60)));
    project
}

/// The log of `train`, after a run.
fn log(project: &Project, arguments: &str) -> String {
    project.ran(arguments);
    let settings = arguments.trim_start_matches("--force train");
    project.waymark(&format!("logs @ train {settings}")).stdout
}

#[test]
fn a_longer_run_goes_on_from_the_finished_one_unless_it_is_another_or_damaged() {
    let project = project();
    assert!(!log(&project, "").contains("taking"));
    project.edit("keep: 1", "keep: 2");
    assert!(log(&project, "").contains("taking 8 of 8 steps"));
    // The first run's outputs go, and the second has its state.
    project.waymark("gc @").exits(0);
    project.edit("epochs: 4", "epochs: 6");
    assert!(log(&project, "").contains("taking 8 of 12 steps"));
    let continued = files(&project.stored("train"));
    assert!(!log(&project, "--force train").contains("taking"));
    assert_eq!(files(&project.stored("train")), continued);
    assert!(!log(&project, "--set epochs=7 --set lr=0.02").contains("taking"));

    let records = project.path(".waymark/records");
    let states =
        || Vec::from_iter(files(&records).into_iter().filter(|(name, _)| name.contains(".state/")));
    for (name, mut bytes) in states() {
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(records.join(name), bytes).unwrap();
    }
    project.edit("epochs: 6", "epochs: 8");
    assert!(!log(&project, "").contains("taking"));
    project.waymark("gc @").exits(0);
    assert_eq!(states().len(), 2, "that of the study, and that of its run with --set");
}

#[test]
fn a_running_job_takes_the_cores_that_come_free() {
    let project = project();
    // It trains until it is stopped, so only the log can end the wait.
    let mut run = project.start("run @ -j 3 --set epochs=1000000 --set keep=1000000");
    let has = |words: &str| {
        let work = project.path(".waymark/work");
        let logs = fs::read_dir(work).into_iter().flatten().flatten();
        logs.flat_map(|entry| fs::read_to_string(entry.path().join("log")))
            .any(|log| log.contains(words))
    };
    crate::project::eventually("the job to take more cores", || has("threads in use: 3"));
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn the_log_says_why_libtorch_computes() {
    let project = project();
    assert!(!log(&project, "").contains("libtorch"));
    project.edit("warmup: 0,", "warmup: 0, fused: false,");
    assert!(
        log(&project, "")
            .contains("with libtorch and not the fused kernels, because of `fused: false`")
    );
    project.edit("fused: false", "dropuot: 0.1");
    project.waymark("check @").exits(2).says("did you mean `dropout`?");
}
