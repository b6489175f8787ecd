//! Manifests with faults, manifests as people save them, fragments, and limits.

use crate::project::{NONE, Output, Project, WAYMARK};

const GRAPH: &str = "stages:\n  g:\n    kind: graph.sbm\n    with: {nodes: 9, communities: 3, p_in: 0.5, p_out: 0.1}\n";

#[test]
fn each_fault_is_shown_with_its_line_and_cause_before_any_work() {
    let with = |old: &str, new: &str| GRAPH.replace(old, new);
    let then = |stage: &str| format!("{GRAPH}  h: {stage}\n");
    let cases = [
        (with("stages", "stagse"), 2, "did you mean `stages`?"),
        (with("graph.sbm", "graph.smb"), 4, "did you mean `graph.sbm`?"),
        (with("with:", "wiht:"), 5, "did you mean `with`?"),
        (with("nodes", "ndoes"), 5, "did you mean `nodes`?"),
        (with("nodes: 9, ", ""), 5, "`nodes` is missing"),
        (with("nodes: 9", "nodes: 9, nodes: 8"), 5, "duplicate key `nodes`"),
        (with("nodes: 9", "nodes: many"), 5, "expected a whole number"),
        (with("nodes: 9", "nodes: 9.5"), 5, "found 9.5"),
        (with("p_in: 0.5", "p_in: 1.5"), 5, "must be at most 1, not 1.5"),
        (with("p_in: 0.5", "p_in: .nan"), 5, "not a finite number"),
        (with("nodes: 9", "nodes: 9, directed: no"), 5, "expected true or false"),
        (with("nodes: 9", "nodes: ${n}"), 5, "in quotes"),
        (with("nodes: 9", "nodes: '${node}'") + "params: {nodes: 9}", 5, "did you mean `nodes`?"),
        (with("nodes: 9", "nodes: !include n.yaml"), 5, "tag `!include`"),
        (with("    with", "\twith"), 5, "not valid YAML"),
        (with("    with", "    run: ls\n    with"), 5, "only a stage of kind `command`"),
        (with("    with", "    matrix: {s: [1, 1]}\n    with"), 5, "twice"),
        (with("    with", "    matrix: {s: []}\n    with"), 5, "has no values"),
        (with("    with", "    timeout: soon\n    with"), 5, "such as `90s`"),
        (with("    with", "    resources: {threads: 0}\n    with"), 5, "from 1 to"),
        (with("    with", "    resources: {time: 90}\n    with"), 5, "with its unit"),
        (with("    with", "    resources: {time: '12:00:00'}\n    with"), 5, "such as `90m`"),
        (with("    with", "    resources: {partition: 'a, b'}\n    with"), 5, "only commas"),
        (with("    with", "    resources: {local: yes}\n    with"), 5, "true or false"),
        (with("  g:", "  ../g:"), 3, "cannot name a stage"),
        (format!("{GRAPH}  g: {{kind: command}}"), 6, "duplicate key `g`"),
        (format!("{GRAPH}---\nstudy: other"), 7, "second YAML document"),
        (format!("{GRAPH}params: {{a: '${{b}}', b: '${{a}}'}}"), 6, "a -> b -> a"),
        (
            format!("{GRAPH}params: {{size: 1}}\nprofiles: {{p: {{szie: 2}}}}"),
            7,
            "did you mean `size`?",
        ),
        (then("{kind: graph.leiden}"), 6, "the input `graph` is missing"),
        (then("{kind: graph.leiden, inputs: {grpah: g}}"), 6, "did you mean `graph`?"),
        (then("{kind: graph.leiden, inputs: {graph: gg}}"), 6, "did you mean `g`?"),
        (then("{kind: graph.leiden, inputs: {graph: g/edges.parquet}}"), 6, "takes a graph"),
        (then("{kind: graph.load, inputs: {file: {path: nowhere.txt}}}"), 6, "nowhere.txt"),
        (then("{kind: graph.load, inputs: {file: study.yaml}}"), 6, "write `{path: study.yaml}`"),
        (
            then("{kind: graph.load, inputs: {file: g/edgse.parquet}}"),
            6,
            "did you mean `edges.parquet`?",
        ),
        (
            then("{kind: paths.split, inputs: {paths: g/edges.parquet}}"),
            6,
            "needs a table with a column",
        ),
        (
            then("{kind: table.summary, inputs: {table: g}, with: {values: egdes}}"),
            6,
            "did you mean `edges`?",
        ),
        (then("{kind: command, inputs: {a: g/../x}, run: ls}"), 6, "cannot leave"),
        (
            then("{kind: command, inputs: {a: g}, gather: [seed], run: ls}"),
            6,
            "no input has an axis `seed`",
        ),
        (
            then(
                "{kind: command, inputs: {a: i}, run: ls}\n  i: {kind: command, inputs: {a: h}, run: ls}",
            ),
            6,
            "h -> i -> h",
        ),
        (then("{kind: command, with: {a-b: 1, a_b: 2}, run: ls}"), 6, "both be `$WITH_A_B`"),
        (then("{kind: command, matrix: {n: [1]}, run: 'echo ${n}'}"), 6, "use \"$WITH_N\""),
        (then("{kind: command}"), 6, "needs `run`"),
    ];
    for (text, line, cause) in cases {
        let project = Project::new(&text);
        let shown = project.read("study.yaml").lines().nth(line - 1).unwrap().trim().to_owned();
        project
            .waymark("run @")
            .exits(2)
            .says(&format!("study.yaml:{line}:"))
            .says(cause)
            .says(&shown);
        assert!(!project.path(".waymark").exists(), "{text}");
    }
}

#[test]
fn what_is_no_manifest_is_refused() {
    let project = Project::empty();
    project.waymark("check @").exits(2).says("study.yaml");
    project.waymark("check .").exits(2);
    for (bytes, cause) in [
        (&b""[..], "`study` is missing"),
        (b"- a", "must be a map"),
        (b"study: ../x", "cannot name"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "study.yaml"),
    ] {
        project.write("study.yaml", bytes);
        project.waymark("check @").exits(2).says(cause);
    }
}

#[test]
fn words_that_yaml_once_took_for_booleans_stay_text() {
    let project = Project::new(
        r#"
params: {on: no}
stages:
  y: {kind: command, matrix: {n: [no, on]}, with: {y: "${n}", no: "${on}", off: y}, run: 'echo $WITH_Y $WITH_NO $WITH_OFF > "$OUT/f"'}
"#,
    );
    assert_eq!(project.ran("--set on=yes"), ["y[n=no]", "y[n=on]"]);
    assert_eq!(project.read("results/demo/y/n=on/f"), "on yes y\n");
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let text = "study: demo\nstages:\n  a:\n    kind: command\n    run: |\n      echo café > \"$OUT/f\"\n      true\n";
    let project = Project::empty();
    project.write("study.yaml", text);
    project.ran("");
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
    };
    let gzipped = project.program("gzip").args(["-c", "study.yaml"]).output().unwrap().stdout;
    let saved: [Vec<u8>; 7] = [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("# A title\n\n---\n{text}\n\n...\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzipped,
    ];
    for bytes in saved {
        project.write("study.yaml", &bytes);
        assert_eq!(project.ran(""), NONE, "{bytes:?}");
    }
}

#[test]
fn a_study_builds_on_fragments_and_overrides_them() {
    let project = Project::new(
        "include: parts/base.yaml\nparams: {a: mine}\nprofiles: {p: {a: P}}\nstages: {say: {with: {c: mine}, matrix: {n: null}, timeout: null}, swapped: {kind: graph.erdos_renyi, with: {nodes: 2, p: 1}}}",
    );
    project.write("parts/word", "beside the fragment");
    project.write(
        "parts/base.yaml",
        r#"params: {a: base, b: base}
profiles: {p: {b: Q}}
stages:
  say:
    kind: command
    inputs: {word: {path: word}}
    matrix: {n: [1, 2]}
    timeout: 1ns
    with: {ab: "${a} ${b}", c: base}
    run: sleep 0.1; echo $WITH_AB $WITH_C $(cat "$IN_WORD") > "$OUT/f"
  swapped: {kind: command, with: {other: 1}, run: "false"}
"#,
    );
    project.ran("");
    assert_eq!(project.read("results/demo/say/f"), "mine base mine beside the fragment\n");
    project.ran("--profile p");
    assert_eq!(project.read("results/demo/say/f"), "P Q mine beside the fragment\n");

    project.write("parts/base.yaml", "\nstagse: {}");
    project.waymark("check @").exits(2).says("parts/base.yaml:2:1");
    project.write("parts/base.yaml", "include: ../study.yaml");
    project.waymark("check @").exits(2).says("in a cycle");
}

/// Runs `waymark VERB` with at most `megabytes` of memory and ten seconds of a core.
pub fn limited(project: &Project, verb: &str, megabytes: usize) -> Output {
    let script =
        format!("ulimit -d {}; ulimit -t 10; exec \"$0\" {verb} study.yaml", megabytes << 10);
    Output::of(project.program("sh").args(["-c", &script, WAYMARK]).output().unwrap())
}

#[test]
fn past_a_limit_a_manifest_is_refused_in_little_memory() {
    let levels = |each: fn(usize) -> String| (1..40).map(each).collect::<String>();
    let hundred = (0..100).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let stage = |rest: &str| format!("stages: {{a: {{kind: command, run: ls, {rest}}}}}");
    let cases = [
        format!("# {}", "x".repeat(9 << 20)),
        format!("x-wide: [{}]", "0,".repeat(3 << 20)),
        format!("x-deep: {}{}", "[".repeat(100), "]".repeat(100)),
        format!("x-deep:\n{}", "- ".repeat(100_000)),
        format!("x-0: &a0 [x, x]\n{}", levels(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))),
        format!(
            "params:\n  p0: xx\n{}{}",
            levels(|n| format!("  p{n}: ${{p{0}}}${{p{0}}}\n", n - 1)),
            stage("")
        ),
        format!(
            "params:\n  p0: []\n{}{}",
            levels(|n| format!("  p{n}: ['${{p{0}}}', '${{p{0}}}']\n", n - 1)),
            stage("")
        ),
        stage(&format!("matrix: {{a: &h [{hundred}], b: *h, c: *h}}")),
        stage(&format!("matrix: {{a: &h [{hundred}], {}}}", levels(|n| format!("b{n}: *h,")))),
        stage(&format!("matrix: {{a: [{}]}}", "1,".repeat(900_000))),
        stage(&format!(
            "matrix: {{a: &h [{hundred}], b: *h}}, with: {{v: [{}]}}",
            "0,".repeat(20_000)
        )),
        stage(&format!(
            "matrix: {{a: &h [{hundred}], b: *h, c: [{{name: a}}, {{name: b, v: [{}]}}]}}, with: {{v: '${{c}}'}}",
            "0,".repeat(20_000)
        )),
        format!("params: {{p: [{}]}}\n{}", "0,".repeat(900_000), stage("matrix: {a: '${p}'}")),
    ];
    for text in cases {
        println!("{}", &text[..60]);
        limited(&Project::new(&text), "run", 200).exits(2).says("limit");
    }
}
