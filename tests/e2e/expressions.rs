//! What people type in a manifest, or after `--set`, means what they expect.

use serde_json::json;

use crate::project::Project;

/// A study whose stage `a` writes `value` to its file `f`.
fn echo(params: &str, value: &str) -> Project {
    let run = r#"'printf %s "$WITH_V" > "$OUT/f"'"#;
    Project::new(&format!(
        "params: {params}\nstages:\n  a: {{kind: command, with: {{v: \"{value}\"}}, run: {run}}}"
    ))
}

fn written(project: &Project, flags: &str) -> String {
    project.ran(flags);
    project.read("results/demo/a/f")
}

#[test]
fn a_reference_may_compute() {
    let params = "{width: 16, lr: 0.1, model: {layers: 3, very large: 7}, top-k: 5, seeds: [4, 5]}";
    for (value, expected) in [
        ("${width * 4}", "64"),
        ("${width / 2} ${width // 3} ${width - model.layers}", "8 5 13"),
        ("${lr * 3}", "0.3"),
        ("${range(2, 5)}", "[2,3,4]"),
        ("${seeds + [9]}", "[4,5,9]"),
        ("${'big' if width > 8 else 'small'}", "big"),
        ("${top-k} ${model.very large} ${seeds.1}", "5 7 5"),
    ] {
        assert_eq!(written(&echo(params, value), ""), expected, "{value}");
    }
    for (value, cause) in [
        ("${widht * 4}", "did you mean `width`"),
        ("${width-1}", "write `width - 1`"),
        ("${width *}", "${width *}"),
        ("${model.depth + 1}", "${model.depth + 1}"),
        ("${width / 0}", "${width / 0}"),
        ("${[0] * 10000000}", "10000000"),
    ] {
        echo(params, value).waymark("check @").exits(2).says("study.yaml:").says(cause);
    }
}

#[test]
fn set_keeps_text_as_text_and_reaches_into_maps() {
    let project = echo(
        "{revision: main, small: {width: 64, depths: [1, 2]}, model: '${small}'}",
        "${revision} ${model.width} ${model.depths.1}",
    );
    for typed in ["3.10", "12345e6", "1234567890123456789012345678901234567890", "7"] {
        assert_eq!(written(&project, &format!("--set revision={typed}")), format!("{typed} 64 2"));
    }
    assert_eq!(written(&project, "--set small.width=128"), "main 128 2");
    assert_eq!(written(&project, "--set model.depths.1=9 --set model.width=1e2"), "main 100 9");
    project.waymark("check @ --set model.widht=1").exits(2).says("did you mean `width`");

    let numeric = Project::new(
        "params: {p: auto}\nstages: {g: {kind: graph.erdos_renyi, with: {nodes: 5, p: '${p}'}}}",
    );
    assert_eq!(numeric.ran("--set p=5e-1"), ["g"]);
    assert!(numeric.ran("--set p=0.5").is_empty());
}

const SWEEP: &str = r#"
params:
  sizes: [{name: small, width: 1, lrs: [1, 2]}, {name: large, width: 2, lrs: [2, 3]}]
stages:
  a:
    kind: command
    matrix: {lr: "${size.lrs}", size: "${sizes}", exclude: [{size: large, lr: 2}]}
    with: {v: "${size.width * 10 + lr}"}
    run: printf 'v\n%s\n' "$WITH_V" > "$OUT/t.csv"
  b: {kind: table.summary, inputs: {table: a/t.csv}, with: {values: v}}
  large: {kind: command, matrix: {size: [large]}, inputs: {t: b}, with: {w: "${size.width}"}, run: 'echo $WITH_W > "$OUT/w"'}
  all: {kind: table.summary, gather: [lr], inputs: {table: b/summary.parquet}, with: {values: mean}}
"#;

#[test]
fn a_sweep_may_leave_combinations_out() {
    let project = Project::new(SWEEP);
    let ran = project.ran("");
    assert_eq!(ran[..3], ["a[lr=1,size=small]", "a[lr=2,size=small]", "a[lr=3,size=large]"]);
    assert_eq!(ran[6..], ["large[lr=3,size=large]", "all[size=large]", "all[size=small]"]);
    assert_eq!(project.read("results/demo/large/lr=3/size=large/w"), "2\n");
    let mean = |size: &str| project.table(&format!("all[size={size}]/summary"))[0]["mean"].clone();
    assert_eq!([mean("small"), mean("large")], [json!(11.5), json!(23.0)]);

    project.edit("{size: large, lr: 2}", "{size: {width: 2}, lr: 2}, {lr: 1}");
    assert_eq!(project.ran(""), ["all[size=small]"]);
    project.edit("{lr: 1}", "{rl: 1}");
    project.waymark("check @").exits(2).says("no axis `rl` to exclude");
    project.edit("{rl: 1}", "{}");
    project.waymark("check @").exits(2).says("no job");
}

#[test]
fn an_axis_may_still_be_named_exclude() {
    for values in ["[stop, none]", "[{name: stop}, {name: none}]"] {
        let stage = format!(
            "{{kind: command, matrix: {{exclude: {values}}}, with: {{v: '${{exclude}}'}}, run: ls}}"
        );
        assert_eq!(
            Project::new(&format!("stages: {{a: {stage}}}")).ran(""),
            ["a[exclude=none]", "a[exclude=stop]"]
        );
    }
}

#[test]
fn defaults_and_for_each_give_the_key_of_the_list_written_out() {
    let study = |claims: &str| {
        format!(
            "stages:\n  c:\n    kind: claims\n    inputs: {{t: {{path: t.csv}}}}\n    with:\n      claims:\n{claims}"
        )
    };
    let project = Project::new(&study(
        r#"
        - defaults: {value: v, exact: true, where: {model: m}, above: 0}
        - {for_each: {k: [2, 1]}, id: "k${k}", statement: "At ${k}", where: {k: "${k}"}}
        - {id: low, statement: Low, where: {k: 1}, above: null, below: 5}"#,
    ));
    project.write("t.csv", "model,k,v\nm,1,3\nm,2,-1\nn,1,9\n");
    assert_eq!(project.ran(""), ["c"]);
    project.edit("below: 5", "belwo: 5");
    project.waymark("check @").exits(2).says("study.yaml:11:").says("did you mean `below`");
    project.study(&study(
        "
        - {id: k2, statement: At 2, value: v, exact: true, where: {model: m, k: 2}, above: 0}
        - {id: k1, statement: At 1, value: v, exact: true, where: {model: m, k: 1}, above: 0}
        - {id: low, statement: Low, value: v, exact: true, where: {model: m, k: 1}, below: 5}",
    ));
    assert!(project.ran("").is_empty());
}
