use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::{TempDir, tempdir};
use waymark_kind::{Event, parse};

use super::*;

/// The path and the start of the range of each request.
type Seen = Arc<Mutex<Vec<(String, Option<usize>)>>>;

/// Serves on loopback what `respond` makes of a request's number, path and range.
fn serve(
    respond: impl Fn(usize, &str, Option<usize>) -> Vec<u8> + Send + 'static,
) -> (String, Seen) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), Seen::default());
    let log = seen.clone();
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let from = head.iter().find_map(|line| {
                line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()
            });
            log.lock().unwrap().push((path.to_owned(), from));
            stream.write_all(&respond(number, path, from)).unwrap();
        }
    });
    (url, seen)
}

fn response(status: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn ranged(content: &[u8], from: Option<usize>) -> Vec<u8> {
    let Some(from) = from else { return response("200 OK", content) };
    let (last, length) = (content.len() - 1, content.len());
    let status = format!("206 Partial Content\r\ncontent-range: bytes {from}-{last}/{length}");
    response(&status, &content[from..])
}

fn cut(mut response: Vec<u8>, missing: usize) -> Vec<u8> {
    response.truncate(response.len() - missing);
    response
}

fn sha(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn content() -> Vec<u8> {
    (0..1000).flat_map(|line| format!("{line:09}\n").into_bytes()).collect()
}

/// Runs the stage with `folder` as the job's folder and as `WAYMARK_DATA`.
fn fetch(folder: &TempDir, with: Value, inputs: &[(&str, &Path)]) -> Result<Job> {
    let job = Job::in_folder(folder.path(), inputs)?;
    parse::<Fetch>(&with)?.run_with_mirror(&job, Some(folder.path())).map(|()| job)
}

fn output(job: &Job, name: &str) -> Vec<u8> {
    fs::read(job.out().join(name)).unwrap()
}

fn warnings(job: &Job) -> String {
    let text = |event| if let Event::Warning(text) = event { Some(text) } else { None };
    job.events().into_iter().filter_map(text).collect()
}

fn ranges(seen: &Seen) -> Vec<Option<usize>> {
    seen.lock().unwrap().iter().map(|request| request.1).collect()
}

#[test]
fn a_broken_download_goes_on_within_a_run_and_in_the_next() {
    let (url, seen) = serve(|number, _, from| match number {
        0 => cut(ranged(&content(), from), 7000),
        1 => cut(ranged(&content(), from), 2000),
        2 => response("503 Service Unavailable", b""),
        _ => ranged(&content(), from),
    });
    let folder = tempdir().unwrap();
    let with = json!({"url": format!("{url}/a"), "sha256": sha(&content()), "retries": 1});
    let error = fetch(&folder, with.clone(), &[]).unwrap_err();
    assert!(format!("{error:#}").contains("503"), "{error:#}");
    assert_eq!(output(&fetch(&folder, with, &[]).unwrap(), "data"), content());
    assert_eq!(ranges(&seen), [None, Some(3000), Some(8000), Some(8000)]);
}

#[test]
fn a_torn_part_and_a_server_without_ranges_both_start_again() {
    for (knows_ranges, requests) in [(true, &[Some(4), None][..]), (false, &[Some(4)])] {
        let (url, seen) =
            serve(move |_, _, from| ranged(&content(), from.filter(|_| knows_ranges)));
        let folder = tempdir().unwrap();
        fs::create_dir(folder.path().join("resume")).unwrap();
        fs::write(folder.path().join("resume").join(sha(&content())), "torn").unwrap();
        let job = fetch(&folder, json!({"url": url + "/a", "sha256": sha(&content())}), &[]);
        assert_eq!(output(&job.unwrap(), "data"), content());
        assert_eq!(ranges(&seen), requests);
    }
}

#[test]
fn other_content_and_a_missing_file_fail_at_once() {
    let (url, seen) = serve(|_, path, _| match path {
        "/moved" => response("302 Found\r\nlocation: /other", b""),
        "/other" => response("200 OK", b"other"),
        _ => response("404 Not Found", b""),
    });
    for (path, cause) in [("moved", sha(b"other")), ("gone", "404".to_owned())] {
        let folder = tempdir().unwrap();
        let with = json!({"url": format!("{url}/{path}"), "sha256": sha(b"wanted")});
        let error = format!("{:#}", fetch(&folder, with, &[]).unwrap_err());
        assert!(error.contains(&cause), "{error}");
        assert!(!folder.path().join("out/data").exists());
    }
    assert_eq!(ranges(&seen).len(), 3);
}

#[test]
fn a_list_takes_local_copies_plain_or_gzipped_and_downloads_the_rest() {
    let (url, seen) = serve(|_, path, _| response("200 OK", &path.as_bytes()[5..]));
    let folder = tempdir().unwrap();
    let (set, list) = (folder.path().join("set"), folder.path().join("list"));
    fs::create_dir(&set).unwrap();
    fs::write(set.join("plain"), "plain").unwrap();
    fs::write(set.join("zipped.gz"), gzip(b"zipped")).unwrap();
    fs::write(set.join("stale"), "an older version").unwrap();
    let names = ["plain", "zipped", "stale", "deep/absent"];
    let lines = names.map(|name| format!("{} *./{name}\r\n", sha(name.as_bytes())));
    fs::write(&list, format!("# A comment\n{}", lines.concat())).unwrap();

    let job = fetch(&folder, json!({"url": url + "/set/"}), &[("checksums", &list)]).unwrap();
    for name in names {
        assert_eq!(output(&job, &format!("data/{name}")), name.as_bytes());
    }
    let paths: Vec<_> = seen.lock().unwrap().iter().map(|request| request.0.clone()).collect();
    assert_eq!(paths, ["/set/deep/absent", "/set/stale"]);
    assert!(warnings(&job).contains("stale was not used"));
}

fn tar(entries: &[(&str, tar::EntryType)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, kind) in entries {
        let body: &[u8] = if kind.is_file() { b"body" } else { b"" };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(body.len() as u64);
        header.set_cksum();
        builder.append(&header, body).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip(name: &str) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer.add_symlink("link", "a", Default::default()).unwrap();
    writer.start_file(name, Default::default()).unwrap();
    writer.write_all(b"body").unwrap();
    writer.finish().unwrap().into_inner()
}

fn unpacked(folder: &TempDir, archive: &[u8], unpack: bool) -> Result<Job> {
    fs::write(folder.path().join("archive"), archive)?;
    fetch(folder, json!({"local": "archive", "sha256": sha(archive), "unpack": unpack}), &[])
}

#[test]
fn archives_are_unpacked_without_their_links() {
    let plain = tar(&[("link", tar::EntryType::Symlink), ("./a/b", tar::EntryType::Regular)]);
    for archive in [gzip(&plain), plain, zip("a/b"), zip("a\\b")] {
        let folder = tempdir().unwrap();
        let job = unpacked(&folder, &archive, true).unwrap();
        assert_eq!(output(&job, "data/a/b"), b"body");
        assert!(fs::symlink_metadata(job.out().join("data/link")).is_err());
        assert!(warnings(&job).contains("such as link"));
        let folder = tempdir().unwrap();
        assert_eq!(output(&unpacked(&folder, &archive, false).unwrap(), "data"), archive);
    }
}

#[test]
fn an_entry_that_points_outside_is_refused() {
    for archive in [tar(&[("../escaped", tar::EntryType::Regular)]), zip("../escaped")] {
        let folder = tempdir().unwrap();
        let error = unpacked(&folder, &archive, true).unwrap_err();
        assert!(format!("{error:#}").contains("../escaped points outside"), "{error:#}");
        assert!(!folder.path().join("out/escaped").exists());
    }
}

#[test]
fn bad_parameters_fail_in_check() {
    let pin = sha(b"");
    let cases = [
        (json!({"local": "a"}), "either `sha256` or"),
        (json!({"local": "a", "sha256": "abc"}), "sha256: expected a SHA-256"),
        (json!({"local": "../a", "sha256": pin}), "local: must be a relative path"),
        (json!({"url": "corpus.txt", "sha256": pin}), "url: expected an http"),
        (json!({"sha256": pin}), "give `url`, `local` or both"),
    ];
    for (with, message) in cases {
        let error = parse::<Fetch>(&with).unwrap().check(&Wiring::default()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
