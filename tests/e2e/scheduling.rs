//! Which jobs run in parallel, and in what order they start.

use crate::project::{Output, Project};

/// Four jobs that note when they start and end. Each waits until `together` have started.
fn overlapping(resources: &str, together: usize) -> Project {
    Project::new(&format!(
        r#"stages:
  a:
    kind: command
    matrix: {{n: [1, 2, 3, 4]}}
    with: {{n: "${{n}}"}}
    resources: {resources}
    timeout: 5m
    run: |
      echo "+ $THREADS $OMP_NUM_THREADS [$CUDA_VISIBLE_DEVICES]" >> "$HERE/events"
      until test $(grep -c + "$HERE/events") -ge {together}; do sleep 0.01; done
      sleep 0.05; echo - >> "$HERE/events"
"#
    ))
}

fn most_at_once(project: &Project) -> i32 {
    let steps: Vec<_> =
        project.read("events").lines().map(|line| if line == "-" { -1 } else { 1 }).collect();
    (1..steps.len()).map(|end| steps[..end].iter().sum()).max().unwrap()
}

#[test]
fn jobs_fill_the_budget_and_never_exceed_it() {
    let cases = [
        ("{}", "-j 1", 1, "+ 1 1 []"),
        ("{}", "-j 3", 3, "+ 1 1 []"),
        ("{threads: 2}", "-j 5", 2, "+ 2 2 []"),
        ("{threads: 64}", "-j 3", 1, "+ 3 3 []"),
        ("{memory: 400MB}", "-j 4 --memory 1GB", 2, "+ 1 1 []"),
        ("{gpus: 1}", "-j 4", 2, "+ 1 1 [7]"),
    ];
    for (resources, arguments, together, line) in cases {
        let project = overlapping(resources, together);
        Output::of(
            project
                .command(&format!("run @ {arguments}"))
                .env("CUDA_VISIBLE_DEVICES", "3,7")
                .output()
                .unwrap(),
        )
        .exits(0);
        assert_eq!(most_at_once(&project), together as i32, "{resources} {arguments}");
        assert!(project.read("events").contains(line), "{}", project.read("events"));
    }
}

#[test]
fn a_job_that_can_never_fit_is_refused_before_any_starts() {
    for (resources, cause) in [("{gpus: 1}", "needs 1 CUDA GPU"), ("{memory: 2GB}", "of memory")] {
        let project = overlapping(resources, 1);
        project.waymark("plan @").exits(0);
        Output::of(
            project.command("run @ --memory 1GB").env("CUDA_VISIBLE_DEVICES", "").output().unwrap(),
        )
        .exits(2)
        .says(cause);
        assert!(!project.path("events").exists());
    }
}

#[test]
fn the_longest_chain_starts_first_by_jobs_and_then_by_time_taken() {
    let project = Project::new(
        r#"
params: {round: 0}
x-note: &note {kind: command, run: 'sleep ${WITH_PAUSE:-0}; echo $WITH_NAME | tee -a "$HERE/order" > "$OUT/f"'}
stages:
  lone: {<<: *note, with: {name: lone, pause: 2, round: "${round}"}}
  other: {<<: *note, with: {name: other}}
  head: {<<: *note, with: {name: head, round: "${round}"}}
  neck: {<<: *note, with: {name: neck}, inputs: {a: head}}
  tail: {<<: *note, with: {name: tail}, inputs: {a: neck}}
"#,
    );
    project.ran("-j 1");
    project.ran("-j 1 --set round=1");
    assert_eq!(project.read("order").replace('\n', " "), "head neck lone other tail lone head ");
}

#[test]
fn a_job_finds_nothing_of_the_short_jobs_before_it() {
    let project = Project::new(
        r#"stages:
  source: {kind: command, run: 'echo a > "$OUT/f"'}
  messy:
    kind: command
    matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}
    inputs: {a: source, b: source}
    with: {n: "${n}"}
    run: |
      find . "$RESUME" "$IN_A" "$IN_B" "$OUT" -mindepth 1 -exec basename {} ';' > "$HERE/seen-$WITH_N"
      test -w "$RESUME" && test "$(stat -c %a "$IN_B")" = "$(stat -c %a "$OUT")"
      mkdir "$RESUME/saved" "$IN_B/more"; touch "$RESUME/saved/state"
      test $((WITH_N % 4)) != 0 || chmod 500 "$IN_B"
"#,
    );
    project.ran("-j 1");
    (1..=12).for_each(|n| assert_eq!(project.read(&format!("seen-{n}")), "f\nf\n"));
    for folder in ["work", "tmp"] {
        assert_eq!(std::fs::read_dir(project.path(".waymark").join(folder)).unwrap().count(), 0);
    }
}
