//! The shipped studies get their public data from its addresses alone, here on a local server.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::project::{Output, Project, files};

/// Each public folder, and the one in `WAYMARK_DATA` that has copies of its files.
const FOLDERS: [(&str, &str); 8] = [
    ("openai/grade-school-math/3101c7d/grade_school_math/data", "gsm8k"),
    ("ppasupat/WikiTableQuestions/7d455a5", "wtq"),
    ("raresraf/KRAM/4abe8dc/data/QA_data/MetaQA", "metaqa"),
    ("salesforce/CodeRL/ec3c526/data/APPS", "apps"),
    (
        "ShanghaoLi0913/struhall-mechanism/4313729577d878ce382c7c80e1b8b48a083f2f0d/case_study_results",
        "ssr_sas_llama2/case_study_results",
    ),
    ("tonytan48/Re-DocRED/ccfb54f/data", "docred"),
    ("YaooXu/GoG/c0b2c36/data/cwq", "cwq"),
    (
        "Yuxi-Zhang/RoBERTa-KGQA/9e0bf14b06dda0a34a093f5a38a79259896f7676/data/MetaQA",
        "metaqa/indexed",
    ),
];

/// The file at `path` of an address. The public files are not gzipped, though copies may be.
fn public_file(data: &Path, path: &str) -> Option<Vec<u8>> {
    let copy = FOLDERS.iter().find_map(|(public, local)| {
        Some(data.join(local).join(path.strip_prefix(&format!("/{public}/"))?))
    })?;
    fs::read(&copy).ok().or_else(|| {
        let unzipped =
            Command::new("gzip").arg("-dc").arg(copy.with_added_extension("gz")).output();
        unzipped.ok().filter(|run| run.status.success()).map(|run| run.stdout)
    })
}

fn serve(data: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let found = public_file(&data, head[0].split(' ').nth(1).unwrap());
            let (status, body) = found.map_or((404, Vec::new()), |body| (200, body));
            let length = body.len();
            let head =
                format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\nconnection: close");
            stream.write_all(&[head.as_bytes(), b"\r\n\r\n", &body].concat()).unwrap();
        }
    });
    address
}

#[test]
#[ignore = "needs WAYMARK_DATA"]
fn every_study_downloads_its_public_data_with_no_data_folder() {
    let data = PathBuf::from(std::env::var("WAYMARK_DATA").unwrap());
    let (project, address) = (Project::shipped(), serve(data.clone()));
    let (mut studies, mut fetches) = (Vec::new(), BTreeSet::new());
    for (name, text) in files(&project.path("pipelines")) {
        let hosts = ["https://raw.githubusercontent.com", "https://huggingface.co"];
        let text = String::from_utf8_lossy(&text).into_owned();
        let text = hosts.iter().fold(text, |text, host| text.replace(host, &address));
        assert!(!text.contains("url: https:") && !text.contains("url: \"https:"), "{name}");
        let parts = Vec::from_iter(text.split(":\n    kind: data.fetch"));
        let stages = parts[..parts.len() - 1].iter().filter_map(|part| part.rsplit(' ').next());
        fetches.extend(stages.map(String::from));
        project.write(format!("pipelines/{name}"), text);
        studies.extend((!name.contains('/')).then(|| format!("pipelines/{name}")));
    }
    // BERT's tokenizer comes from the model hub, and the data folder need not have a copy.
    assert!(fetches.remove("bert"));
    let run = |line: String| {
        Output::of(project.command(&line).env_remove("WAYMARK_DATA").output().unwrap()).exits(0)
    };
    let mut fetched = 0;
    for study in studies {
        let jobs = run(format!("plan {study} --json")).rows();
        for stage in fetches.iter().filter(|stage| jobs.iter().any(|job| job["job"] == **stage)) {
            run(format!("run {study} {stage}"));
            fetched += 1;
        }
    }
    assert!(fetched >= FOLDERS.len(), "{fetched}");

    run("run pipelines/ssr-sas.yaml metaqa_triples".into());
    let rebuilt = run("path pipelines/ssr-sas.yaml metaqa_triples/kb.txt".into()).stdout;
    let known = public_file(&data, &format!("/{}/kb.txt", FOLDERS[2].0)).unwrap();
    assert!(fs::read(rebuilt.trim_end()).unwrap() == known);
}
