//! The readers, on small files and on the public sets.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use waymark_data::{Apps, Corpus, Docred, Fetch, Gsm8k};
use waymark_kind::{Job, Run, parse};
use waymark_table::Table;

fn run<K: Run>(with: Value, port: &str, input: &Path) -> Result<TempDir> {
    let folder = tempdir()?;
    parse::<K>(&with)?.run(&Job::in_folder(folder.path(), &[(port, input)])?)?;
    Ok(folder)
}

fn run_on_text<K: Run>(with: Value, content: &str) -> Result<TempDir> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, content)?;
    run::<K>(with, "source", file.path())
}

fn column(folder: &TempDir, file: &str, name: &str) -> Vec<String> {
    let table = Table::read(&folder.path().join("out").join(file)).unwrap();
    let at = table.column(name).unwrap();
    table.rows.iter().map(|row| row[at].to_string()).collect()
}

fn fault(result: Result<TempDir>) -> String {
    format!("{:#}", result.unwrap_err())
}

#[test]
fn every_form_of_a_corpus_gives_the_same_texts() {
    let texts = ["Well, it rains", "Zoë sleeps."];
    for (with, content) in [
        (json!({}), "Well, it rains\r\n\r\nZoë sleeps."),
        (json!({}), "\u{FEFF}id,Text\n1,\"Well, it rains\"\n2,\n3,Zoë sleeps.\n"),
        (json!({}), "text\n\"Well, it rains\"\nZoë sleeps.\n"),
        (json!({}), "{\"text\": \"Well, it rains\"}\n{\"text\": \"Zo\\u00eb sleeps.\"}\n"),
        (json!({"columns": ["body"]}), "id\tbody\n1\tWell, it rains\n2\tZoë sleeps.\n"),
        (json!({"format": "paragraphs"}), "\nWell, it rains\n \n\nZoë sleeps.\n"),
    ] {
        let out = run_on_text::<Corpus>(with, content).unwrap();
        assert_eq!(column(&out, "corpus.parquet", "text"), texts, "{content}");
        let again = run::<Corpus>(json!({}), "source", &out.path().join("out/corpus.parquet"));
        assert_eq!(column(&again.unwrap(), "corpus.parquet", "text"), texts);
    }
}

#[test]
fn a_folder_is_read_in_order_without_its_hidden_files() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("a")).unwrap();
    for (name, text) in [("b", "three"), ("a/z", "one\ntwo"), (".DS_Store", "\0")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let out = run::<Corpus>(json!({"format": "files"}), "source", folder.path()).unwrap();
    assert_eq!(column(&out, "corpus.parquet", "file"), ["a/z", "b"]);
    assert_eq!(column(&out, "corpus.parquet", "text"), ["one\ntwo", "three"]);
}

#[test]
fn the_folder_of_a_fetch_stage_reads_as_its_file() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("data"), r#"{"question": "?", "answer": "1\n#### 1"}"#).unwrap();
    let out = run::<Gsm8k>(json!({}), "source", folder.path()).unwrap();
    assert_eq!(column(&out, "problems.parquet", "result"), ["1"]);
}

#[test]
fn a_table_without_text_is_not_taken_for_lines() {
    let error = fault(run_on_text::<Corpus>(json!({}), "id,body\n1,It rains\n"));
    assert!(error.contains("`columns`") && error.contains("`body`"), "{error}");
    assert!(fault(run_on_text::<Corpus>(json!({}), " \n")).contains("holds no text"));
}

#[test]
fn a_bad_record_is_named() {
    let problem = json!({"question": "How many?", "answer": "600 * 2\n#### 1,200"});
    let out = run_on_text::<Gsm8k>(json!({}), &problem.to_string()).unwrap();
    assert_eq!(column(&out, "problems.parquet", "result"), ["1200"]);
    let error =
        fault(run_on_text::<Gsm8k>(json!({}), &format!("{problem}\n{{\"question\": \"\"}}")));
    assert!(error.contains("record 2: `answer` is missing"), "{error}");

    let mention = |name| json!({"name": name, "type": "LOC"});
    let document = |tail| {
        json!({"title": "T", "sents": [["Oslo", "."], ["Norway"]], "labels": [{"h": 0, "t": tail, "r": "P17"}],
               "vertexSet": [[mention("Oslo"), mention("the city")], [mention("Norway")]]})
    };
    let out = run_on_text::<Docred>(json!({}), &json!([document(1)]).to_string()).unwrap();
    assert_eq!(column(&out, "documents.parquet", "text"), ["Oslo . Norway"]);
    assert_eq!(column(&out, "relations.parquet", "target"), ["Norway"]);
    assert_eq!(column(&out, "entities.parquet", "mentions"), ["1", "2"]);
    let error =
        fault(run_on_text::<Docred>(json!({}), &json!([document(1), document(2)]).to_string()));
    assert!(error.contains("record 2: a label names entity 2 of 2"), "{error}");
}

/// Reads a public set through its shipped checksums. With no `url`, nothing can be downloaded.
fn public<K: Run>(set: &str, list: &str, with: Value) -> TempDir {
    let list = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../data/checksums").join(list);
    let fetched = run::<Fetch>(json!({"local": set}), "checksums", &list).unwrap();
    run::<K>(with, "source", &fetched.path().join("out/data")).unwrap()
}

#[test]
#[ignore = "needs WAYMARK_DATA"]
fn public_data_docred_has_the_reference_graph() {
    let out = public::<Docred>("docred", "docred.sha256", json!({}));
    assert_eq!(column(&out, "documents.parquet", "text").len(), 1000);
    let [sources, targets] = ["source", "target"].map(|end| column(&out, "relations.parquet", end));
    assert_eq!(sources.len(), 17_284 + 17_448);
    let edges: BTreeSet<_> = sources.iter().zip(&targets).filter(|(a, b)| a != b).collect();
    let nodes: BTreeSet<_> = edges.iter().flat_map(|(a, b)| [a, b]).collect();
    assert_eq!((nodes.len(), edges.len()), (10_629, 25_825));
    assert_eq!(column(&out, "frequent.parquet", "name").len(), 358);
}

#[test]
#[ignore = "needs WAYMARK_DATA"]
fn public_data_gsm8k_and_apps_have_their_published_counts() {
    for (split, problems, negative) in [("train", 7473, 3), ("test", 1319, 2)] {
        let out = public::<Gsm8k>("gsm8k", "gsm8k.sha256", json!({"split": split}));
        let results = column(&out, "problems.parquet", "result");
        assert_eq!(results.len(), problems);
        assert_eq!(
            results.iter().filter(|text| text.parse::<i64>().unwrap() < 0).count(),
            negative
        );
    }
    for (text, rows) in [("question", 5), ("solution", 101), ("both", 106)] {
        let out =
            public::<Apps>("apps", "apps-sample.sha256", json!({"split": "train", "text": text}));
        assert_eq!(column(&out, "texts.parquet", "text").len(), rows);
    }
}
