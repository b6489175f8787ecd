//! Axes: how they flow, join and are gathered.

use serde_json::json;

use crate::project::{NONE, Project};

const SWEEP: &str = r#"
params: {nodes: 30, seeds: [0, 1, 2]}
stages:
  graph:
    kind: graph.sbm
    matrix: {seed: "${seeds}"}
    with: {nodes: "${nodes}", communities: 3, p_in: 0.6, p_out: 0.02, seed: "${seed}"}
  groups:
    kind: graph.leiden
    inputs: {graph: graph}
  all:
    kind: command
    gather: [seed]
    inputs: {table: groups/summary.parquet}
    run: cp "$IN_TABLE" "$OUT/all.parquet"
"#;

#[test]
fn axes_flow_downstream_and_a_gathered_table_gains_their_columns() {
    let project = Project::new(SWEEP);
    let ran = project.ran("");
    assert_eq!(
        (ran.len(), &*ran[0], &*ran[5], &*ran[6]),
        (7, "graph[seed=0]", "groups[seed=2]", "all")
    );
    let rows = project.table("all/all");
    assert_eq!(rows.len(), 3);
    for (seed, mut row) in rows.into_iter().enumerate() {
        assert_eq!(row.as_object_mut().unwrap().shift_remove("seed"), Some(json!(seed)));
        assert_eq!(vec![row], project.table(&format!("groups[seed={seed}]/summary")));
    }
    assert!(project.path("results/demo/groups/seed=1/summary.parquet").is_file());
    project.waymark("show @ groups[seed=0]/summary.parquet").exits(0).says("modularity");
    project.waymark("path @ groups").exits(2).says("such as `groups[seed=0]`");
}

#[test]
fn renaming_reordering_and_adding_a_value_runs_only_the_new_point() {
    let project = Project::new(SWEEP);
    project.ran("");
    project.edit("[0, 1, 2]", "[2, 0, 1]");
    project.edit("groups", "clusters");
    assert_eq!(project.ran(""), NONE);
    project.edit("[2, 0, 1]", "[2, 10, 0, 1]");
    assert_eq!(project.ran(""), ["graph[seed=10]", "clusters[seed=10]", "all"]);
    // A glob over `results/` must find the current sweep's points and no stale one.
    assert_eq!(project.ran("--set seeds=1"), ["all"]);
    assert!(
        project.results().keys().all(|name| name.starts_with("all/") || name.contains("/seed=1/"))
    );
}

#[test]
fn inputs_are_joined_on_shared_axes_and_crossed_on_the_others() {
    let project = Project::new(
        r#"
x-say: &say {kind: command, run: 'echo "$WITH_V" > "$OUT/v"'}
stages:
  left: {<<: *say, matrix: {s: [1, 2, 3], a: [x, y]}, with: {v: "${s}${a}"}}
  right: {<<: *say, matrix: {s: [2, 3, 4]}, with: {v: "r${s}"}}
  both: {kind: command, inputs: {l: left/v, r: right/v}, run: 'cat "$IN_L" "$IN_R" > "$OUT/v"'}
  picked: {kind: command, matrix: {a: [y]}, gather: s, inputs: {all: both/v}, run: 'cd "$IN_ALL"; grep -r . * > "$OUT/v"'}
"#,
    );
    let ran = project.ran("both");
    assert_eq!(ran[6..], ["both[a=x,s=2]", "both[a=x,s=3]", "both[a=y,s=2]", "both[a=y,s=3]"]);
    assert_eq!(project.ran("picked"), ["picked[a=y]"]);
    assert_eq!(
        project.read("results/demo/picked/a=y/v"),
        "s=2/v:2y\ns=2/v:r2\ns=3/v:3y\ns=3/v:r3\n"
    );
    assert_eq!(project.waymark("show @ both[s=3,a=x]/v").stdout, "3x\nr3\n");
}

#[test]
fn a_map_varies_settings_together_and_gives_a_column_each() {
    let project = Project::new(
        r#"
stages:
  graph:
    kind: graph.erdos_renyi
    matrix: {size: [{name: small, n: 4, p: 1}, {n: 6, p: 0.5}]}
    with: {nodes: "${size.n}", p: "${size.p}"}
  all: {kind: command, gather: [size], inputs: {t: graph/summary.parquet}, run: 'cp "$IN_T" "$OUT/t.parquet"'}
"#,
    );
    assert_eq!(project.ran(""), ["graph[size=n:6+p:0.5]", "graph[size=small]", "all"]);
    let small = &project.table("all/t")[1];
    assert_eq!(
        [&small["size"], &small["size.n"], &small["edges"]],
        [&json!("small"), &json!(4), &json!(12)]
    );
}

#[test]
fn a_gathering_job_reruns_when_only_the_labels_change() {
    let project = Project::new(
        r#"
stages:
  same: {kind: command, matrix: {k: [a, b]}, run: 'echo 1 >> "$HERE/tries"; echo same > "$OUT/v"'}
  all: {kind: command, gather: [k], inputs: {all: same}, run: 'ls "$IN_ALL" > "$OUT/v"'}
"#,
    );
    project.ran("");
    assert_eq!(project.read("tries"), "1\n", "two jobs with one key ran twice");
    project.edit("[a, b]", "[a, c]");
    assert_eq!(project.ran(""), ["all"]);
    assert_eq!(project.read("results/demo/all/v"), "k=a\nk=c\n");
}

#[test]
fn no_value_of_an_axis_leads_out_of_results() {
    let project = Project::new(
        r#"stages: {a: {kind: command, matrix: {v: ["../../x", "a/b", "..", "", "l\nb"]}, with: {v: "${v}"}, run: 'printf %s "$WITH_V" > "$OUT/v"'}}"#,
    );
    project.ran("");
    let names: Vec<_> = project.results().into_keys().collect();
    assert_eq!(names, ["a/v=..%2F..%2Fx/v", "a/v=../v", "a/v=/v", "a/v=a%2Fb/v", "a/v=l%0Ab/v"]);
    assert_eq!(project.waymark("show @ a[v=a/b]/v").stdout, "a/b");
    project.waymark("gc @").exits(0);
    assert_eq!(project.ran(""), NONE);
}

/// The time is a benchmark's to measure. This fails if the work for a job grows with the sweep.
#[test]
fn a_sweep_of_fifty_thousand_jobs_is_checked_within_a_small_allowance() {
    let values = |count: usize| (0..count).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let project = Project::new(&format!(
        "stages:
  a: {{kind: command, matrix: {{i: [{}]}}, with: {{i: '${{i}}'}}, run: 'true'}}
  b: {{kind: command, inputs: {{a: a}}, run: 'true'}}
  c: {{kind: command, gather: [i], inputs: {{b: b}}, run: 'true'}}",
        values(25_000)
    ));
    crate::manifests::limited(&project, "check", 600).exits(0).says("50001 jobs");
}

#[test]
fn an_axis_that_nothing_uses_is_warned_of_and_a_list_needs_its_brackets() {
    let project = Project::new(SWEEP);
    assert_eq!(project.waymark("check @").stderr, "");
    project.waymark("run @ --set seeds=0,1").exits(2).says("seeds=[0, 1, 2]");
    project.edit(r#", seed: "${seed}""#, "");
    project.waymark("check @").exits(0).says("study.yaml:7:14: graph: nothing uses `${seed}`");
    project.edit("{graph: graph}", "{graph: graph}\n    with: {seed: '${seed}'}");
    assert_eq!(project.waymark("check @").stderr, "");
}
