//! Which device a tensor job gets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::project::{Output, Project};

const STUDY: &str = "
params: {device: auto}
stages:
  text: {kind: data.corpus, inputs: {source: {path: lines.txt}}}
  words: {kind: tokenizer.train, inputs: {corpus: text}}
  train:
    kind: model.pretrain
    inputs: {corpus: text, tokenizer: words}
    with: {width: 6, layers: 1, epochs: 1, device: '${device}'}
";

#[test]
fn auto_has_the_key_of_the_device_that_the_worker_can_use() {
    let project = Project::new(STUDY);
    project.write("lines.txt", "a b c\nb c d\n");
    project.waymark("run @ words").exits(0);
    // A copy of the command, so that a script beside it can answer for libtorch.
    let (waymark, worker) = (project.path("waymark"), project.path("waymark-worker"));
    let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_waymark")).arg(&waymark).status();
    assert!(copied.unwrap().success());
    let key = |device: &str, visible: &str, usable: bool| {
        project.write("waymark-worker", format!("#!/bin/sh\n{usable}\n"));
        fs::set_permissions(&worker, fs::Permissions::from_mode(0o755)).unwrap();
        let mut plan = Command::new(&waymark);
        plan.args(["plan", "study.yaml", "--json", "--set", &format!("device={device}")]);
        plan.current_dir(&project.root).env("CUDA_VISIBLE_DEVICES", visible);
        let rows = Output::of(plan.env_remove("WAYMARK_STORE").output().unwrap()).exits(0).rows();
        rows[2]["key"].as_str().unwrap().to_owned()
    };
    let [cpu, cuda] = ["cpu", "cuda"].map(|device| key(device, "0", true));
    assert_ne!(cpu, cuda);
    assert_eq!(key("auto", "0", true), cuda);
    assert_eq!(key("auto", "0", false), cpu);
    assert_eq!(key("auto", "", true), cpu);
}
