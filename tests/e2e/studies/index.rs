//! `waymark index`: several studies' verdicts on one page, and in a document's tables.

use crate::project::Project;

/// The mean is `0.5 + shift`, and its interval 0.1 / √3 × 4.3027 = 0.248 to either side.
const STUDY: &str = r#"
params: {shift: 0}
profiles: {smoke: {shift: 0.05}}
stages:
  data:
    kind: command
    with: {shift: "${shift}"}
    run: awk "BEGIN { print \"seed,gain\"; for (s = 0; s < 3; s++) print s \",\" 0.4 + s / 10 + $WITH_SHIFT }" > "$OUT/t.csv"
  claims:
    kind: claims
    inputs: {table: data/t.csv}
    with:
      claims:
        - {id: gains, statement: "It gains | <b>.", paper: 0.6, value: gain, above: 0, expect: reproduced}
        - {id: doubles, statement: It doubles, value: gain, at_least: 2}
  report: {kind: report, inputs: {claims: claims}}
"#;

const TABLE: &str = r"| Claim | Paper | Test | Ours [95% interval] | Verdict |
|---|---|---|---|---|
| It gains \| &lt;b&gt; | 0.6 | above 0 | 0.500 [0.252, 0.748] | reproduced |
| It doubles |  | at least 2 | 0.500 [0.252, 0.748] | **not reproduced** |
";

fn document(table: &str) -> String {
    format!(
        "# Findings\n\n```\n<!-- claims: demo -->\n```\n\n<!-- claims: demo -->\n{table}<!-- end -->\n\n\
         Prose.\n\n<!-- claims: other -->\n| old |\n<!-- end -->"
    )
}

fn project() -> Project {
    let project = Project::new(STUDY);
    project.write("other.yaml", format!("study: other{}", STUDY.replace("shift: 0}", "shift: 1}")));
    project.write("doc.md", document("| old |\n"));
    project
}

/// The page that the first link of the index in `folder` leads to.
fn linked(project: &Project, folder: &str) -> String {
    let page = project.read(&format!("{folder}/index.html"));
    let link = page.split_once("href=\"").unwrap().1.split_once('"').unwrap().0;
    project.read(&format!("{folder}/{}", link.replace("%20", " ")))
}

#[test]
fn only_the_tables_of_studies_that_are_up_to_date_are_rewritten() {
    let project = project();
    project.ran("");
    let index = project.waymark("index @ other.yaml --update doc.md").exits(0);
    let index = index.says("rewritten: demo").says("left alone, as not up to date: other");
    index.says("1 reproduced, 1 not reproduced").says("3 of 3 jobs still to run");
    assert_eq!(project.read("doc.md"), document(TABLE));
    assert!(project.read("results/index.md").contains(TABLE));
    let page = project.read("results/index.html");
    assert!(page.contains("href=\"demo/report/report.html\"") && page.contains("| &lt;b&gt;<"));

    project
        .waymark("index @ --update doc.md")
        .exits(0)
        .says("unchanged: demo")
        .says("given: other");
    project.edit("at_least: 2", "at_least: 3");
    project.waymark("index @ --update doc.md").exits(0).says("not up to date: demo");
    assert_eq!(project.read("doc.md"), document(TABLE));
}

#[test]
fn only_the_jobs_of_the_stages_that_were_run_are_counted() {
    let project = project();
    project.ran("data");
    project.waymark("index @ -- claims").exits(0).says("1 of 2 jobs still to run");
    project.ran("claims");
    project.waymark("index @ -- claims").exits(0).says("up to date  1 reproduced");
    project.waymark("index @").exits(0).says("1 of 3 jobs still to run");
    project.waymark("index @ -- claim").exits(1).says("`claim`");
}

#[test]
fn no_table_is_written_from_another_profile_or_value() {
    let project = project();
    project.ran("--store kept");
    for flags in ["--profile smoke", "-psmoke -j 1", "--set=shift=0.05"] {
        project.ran(&format!("--store kept {flags}"));
        let line = format!("index @ --update doc.md -- --store kept {flags}");
        project.waymark(&line).exits(0).says("only the default profile");
        assert_eq!(project.read("doc.md"), document("| old |\n"));
        let summary = project.read("results/index.md");
        assert!(
            summary.contains("not at its defaults") && summary.contains("0.550 [0.302, 0.798]")
        );
    }
    // `results/` now shows another run's report, which the index must not link to.
    project.waymark("index @ --update doc.md --out a/b -- --store kept").exits(0);
    assert_eq!(project.read("doc.md"), document(TABLE));
    assert!(linked(&project, "a/b").contains("0.252 to 0.748"));
    project.waymark("index @ -- --profil smoke").exits(2).says("--profil");
}

#[test]
fn an_empty_store_takes_verdicts_and_reports_from_the_remote() {
    let project = project();
    std::fs::create_dir(project.path("team")).unwrap();
    project.ran("--remote team");
    std::fs::remove_dir_all(project.path("results")).unwrap();
    project.waymark("index @ --update doc.md -- --store empty --remote team").exits(0);
    assert_eq!(project.read("doc.md"), document(TABLE));
    assert!(linked(&project, "results").contains("0.252 to 0.748"));
}

#[test]
fn a_changed_verdict_or_a_faulty_study_fails_and_hides_no_other() {
    let project = project();
    // With t = 2.447 for 7 seeds, the interval reaches 0.092 to either side, and with 6 it reaches 0.105.
    project.edit("above: 0,", "above: 0.4,");
    project.waymark("run @").exits(1);
    project.waymark("index @").exits(1).says("claim `gains` is inconclusive, but should be");
    let verdict = "| inconclusive (expected: reproduced); needs about 4 more seeds (7 in all) |";
    assert!(project.read("results/index.md").contains(verdict));
    assert!(project.read("results/index.html").contains("; needs about 4 more seeds"));

    project.waymark("run other.yaml").exits(0);
    project.edit("kind: report", "kind: repot");
    let index = project.waymark("index @ other.yaml --update doc.md").exits(1);
    index.says("cannot be read").says("repot").says("rewritten: other");
    project.waymark("index other.yaml other.yaml").exits(2).says("a second study named `other`");
}

#[test]
fn a_document_keeps_its_line_ends_and_a_faulty_one_is_left_whole() {
    let project = project();
    project.ran("");
    for line_end in ["\r\n", "\r"] {
        let saved = |table| format!("\u{feff}{}", document(table).replace('\n', line_end));
        project.write("doc.md", saved(""));
        project.waymark("index @ --update doc.md").exits(0);
        assert_eq!(project.read("doc.md"), saved(TABLE));
    }

    for (text, fault) in [
        ("\n<!-- claims: demo -->\n| a |\n", "doc.md:2: the table of `demo` has no"),
        ("<!-- claims: demo -->\n<!-- claims: other -->\n<!-- end -->\n", "doc.md:1: the table"),
        ("<!-- claims: demo -->\n| a |\n\nProse.\n<!-- end -->\n", "doc.md:4: the table of `demo`"),
        ("Prose.\n", "has no place for a table"),
        ("<\0!\0", "is not UTF-8"),
    ] {
        project.write("doc.md", text);
        project.waymark("index @ --update doc.md").exits(2).says(fault);
        assert_eq!(project.read("doc.md"), text);
    }
}
