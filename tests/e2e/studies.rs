//! The shipped studies, at their smoke profiles.

mod index;

use std::fs;

use crate::project::{NONE, Project, files, python};

/// The manifests directly in `pipelines/` that do, or do not, fetch public data.
fn studies(project: &Project, fetching: bool) -> Vec<String> {
    let all = files(&project.path("pipelines")).into_iter().filter(|(name, _)| !name.contains('/'));
    let wanted =
        all.filter(|(_, text)| String::from_utf8_lossy(text).contains("data.fetch") == fetching);
    wanted.map(|(name, _)| format!("pipelines/{name}")).collect()
}

fn smoke_twice(project: &Project, study: &str) {
    let run = || {
        project.waymark(&format!("run {study} --profile smoke --json")).exits(0).says("report.html")
    };
    assert!(!run().jobs().ran.is_empty());
    assert_eq!(run().jobs().ran, NONE, "{study}");
}

#[test]
fn every_profile_of_every_study_can_be_planned() {
    let project = Project::shipped();
    for study in [false, true].into_iter().flat_map(|fetching| studies(&project, fetching)) {
        project.waymark(&format!("plan {study}")).exits(0).says("to run");
        if project.read(&study).contains("paper:") {
            project.waymark(&format!("plan {study} --profile paper")).exits(0).says("to run");
        }
    }
}

#[test]
fn each_smoke_profile_runs_and_then_runs_nothing() {
    let project = Project::shipped();
    studies(&project, false).iter().for_each(|study| smoke_twice(&project, study));
}

#[test]
#[ignore = "needs WAYMARK_DATA"]
fn each_smoke_profile_on_public_data_runs_and_then_runs_nothing() {
    let project = Project::shipped();
    studies(&project, true).iter().for_each(|study| smoke_twice(&project, study));

    let example = "pipelines/examples/real-graph.yaml";
    project.waymark(&format!("check {example}")).exits(2).says("--set file=");
    // As typed, the path is from the current folder and not from the manifest's.
    let graph = format!("{}/graphs/email-Eu-core.txt", std::env::var("WAYMARK_DATA").unwrap());
    fs::copy(graph, project.path("email.txt")).unwrap();
    smoke_twice(&project, &format!("{example} --set file=email.txt"));
}

#[test]
fn an_edit_to_a_real_study_reruns_only_what_it_affects() {
    let mut project = Project::empty();
    project.waymark("init").exits(0);
    project.waymark("init").exits(2).says("exists already");
    project.edit("[0, 1, 2]", "[0, 1]");
    project.edit("epochs: 6", "epochs: 2");
    assert_eq!(project.ran("").len(), 16);
    assert_eq!(project.ran(""), NONE);

    project.edit("stages:", "# A comment.\nstages:");
    project.edit("seeds: [0, 1]", "seeds: [1, 0]");
    project.edit("width: 48, layers: 2", "layers: 2, width: 48");
    project.edit("  train:", "  pretrain:");
    project.edit("model: train", "model: pretrain");
    let moved = project.root.with_file_name("moved");
    fs::rename(&project.root, &moved).unwrap();
    project.root = moved;
    assert_eq!(project.ran(""), NONE);
    let report = project.waymark("path @ report/report.html").exits(0).stdout;
    assert!(fs::read_to_string(report.trim_end()).unwrap().contains("pretrain[seed=1]"));

    project.edit("generations: generate}", "generations: generate}\n    with: {tolerance: 1}");
    let mut ran = project.ran("");
    // Whether these two rerun depends on whether a figure changed.
    ran.retain(|job| job != "claims" && job != "report");
    assert_eq!(ran, ["score[seed=0]", "score[seed=1]"]);
    project.edit("max_new_tokens: 16", "max_new_tokens: 3");
    assert_eq!(project.ran("")[..3], ["generate[seed=0]", "generate[seed=1]", "score[seed=0]"]);
    project.edit("max_new_tokens: 3", "max_new_tokens: 16");
    assert_eq!(project.ran(""), NONE);

    let stages = ["graph", "paths", "split", "tokenizer", "pretrain", "generate", "score"];
    let expected = stages
        .map(|stage| format!("{stage}[seed=2]"))
        .into_iter()
        .chain(["claims", "report"].map(String::from));
    assert_eq!(project.ran("--set seeds=[0,1,2]"), expected.collect::<Vec<_>>());
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn python_finds_the_shipped_studies_true_to_the_schema_and_faulty_ones_not() {
    let project = Project::shipped();
    project.waymark("init").exits(0);
    project.write("schema.json", project.waymark("schema").exits(0).stdout);
    let faults = [
        ("p_in: 0.3", "p_in: 3"),
        ("lr: \"${lr}\"", "rl: 1"),
        ("kind: graph.sbm", "kind: sbm"),
        ("corpus: split", "copus: split"),
    ];
    let mut names: Vec<_> =
        files(&project.root).into_keys().filter(|name| name.ends_with(".yaml")).collect();
    for (number, (old, new)) in faults.into_iter().enumerate() {
        names.push(format!("bad{number}"));
        project.write(format!("bad{number}"), project.read("study.yaml").replace(old, new));
    }
    let arguments: Vec<_> =
        std::iter::once("schema.json").chain(names.iter().map(String::as_str)).collect();
    let refused = python(&project, "validate_schema.py", &arguments).exits(0);
    assert_eq!(refused.stdout, "bad0\nbad1\nbad2\nbad3\n", "{}", refused.stderr);
}
