//! Gemini's Batch API.
//!
//! Creating a batch twice would be paid for twice. So each is first written to a journal file,
//! under a random name that the server also gets, and stays there until its replies are stored.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waymark_kind::write_atomically;

use crate::api::items;
use crate::client::{Attempt, Client};
use crate::ledger::Request;
use crate::rate_limiter::{Budget, RateLimiter};

const FORMAT: &str = "batches-v1";
/// The bytes of requests in one batch. The server takes 20 MB.
const LARGEST: usize = 4 << 20;
/// The code of `INVALID_ARGUMENT` in a `google.rpc.Status`.
pub const INVALID_ARGUMENT: u64 = 3;

/// The batches whose replies have not been stored. No other job can add one while this is open.
pub struct Journal {
    folder: PathBuf,
    _lock: File,
}

/// Requests to one model.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    #[serde(skip)]
    path: PathBuf,
    display_name: String,
    /// The server's name for it, such as `batches/123`, once that is known.
    name: Option<String>,
    pub requests: Vec<Request>,
}

impl Journal {
    pub fn open(kept: &Path) -> Result<Self> {
        let folder = kept.join(FORMAT);
        let open = || {
            fs::create_dir_all(&folder)?;
            let lock = File::options().append(true).create(true).open(folder.join("lock"))?;
            lock.lock().map(|()| lock)
        };
        let _lock = open().with_context(|| format!("cannot lock {}", folder.display()))?;
        Ok(Self { folder, _lock })
    }

    /// The batches that are on record under `kept`.
    pub fn read(kept: &Path) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for entry in fs::read_dir(kept.join(FORMAT)).into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let bytes = match fs::read(&path) {
                    Err(why) if why.kind() == ErrorKind::NotFound => continue,
                    bytes => bytes?,
                };
                let batch = serde_json::from_slice(&bytes);
                let batch: Batch =
                    batch.with_context(|| format!("{} is damaged", path.display()))?;
                batches.push(Batch { path, ..batch });
            }
        }
        Ok(batches)
    }

    /// Divides `requests` into batches, which are not yet submitted.
    pub fn divide(&self, requests: &[&Request]) -> Vec<Batch> {
        let (mut batches, mut size) = (Vec::<Batch>::new(), LARGEST);
        for &request in requests {
            let own = request.body.to_string().len() + request.id.len();
            if size + own > LARGEST {
                let display_name = format!("waymark-{:032x}", rand::random::<u128>());
                let path = self.folder.join(format!("{display_name}.json"));
                batches.push(Batch { path, display_name, name: None, requests: Vec::new() });
                size = 0;
            }
            size += own;
            batches.last_mut().into_iter().for_each(|batch| batch.requests.push(request.clone()));
        }
        batches
    }

    /// Whether the server has `batch`, which a killed run may have left before it learnt so. One
    /// that never arrived is taken off the record. `root` is the API's address.
    pub fn confirm(&self, batch: &mut Batch, client: &Client, root: &str) -> Result<bool> {
        if batch.name.is_none() {
            let found = client.retry(&unlimited(), || batch.find(client, root))?;
            batch.name = found["name"].as_str().map(str::to_owned);
            if batch.name.is_some() { self.write(batch)? } else { batch.close() }
        }
        Ok(batch.name.is_some())
    }

    /// Has the server take a new `batch`.
    pub fn submit(&self, batch: &mut Batch, client: &Client, root: &str) -> Result<()> {
        let mut maybe_sent = false;
        self.write(batch)?;
        let item = |one: &Request| json!({"request": one.body, "metadata": {"key": one.id}});
        let requests = Value::from_iter(batch.requests.iter().map(item));
        let input = json!({"requests": {"requests": requests}});
        let body = json!({"batch": {"displayName": batch.display_name, "inputConfig": input}});
        let url = batch.requests[0].url.replace(":generateContent", ":batchGenerateContent");
        let created = client.retry(&unlimited(), || {
            if std::mem::replace(&mut maybe_sent, true) {
                match batch.find(client, root)? {
                    Ok(Value::Null) => {}
                    found => return Ok(found),
                }
            }
            client.attempt(&url, Some(&body), |created| created["name"].is_string())
        });
        batch.name = created?["name"].as_str().map(str::to_owned);
        self.write(batch)
    }

    fn write(&self, batch: &Batch) -> Result<()> {
        write_atomically(&batch.path, |file| Ok(file.write_all(&serde_json::to_vec(batch)?)?))
    }
}

impl Batch {
    /// The server's record of this batch, or null if it has none.
    fn find(&self, client: &Client, root: &str) -> Attempt {
        let mut token = String::new();
        loop {
            let query = [("pageSize", "100"), ("pageToken", &token)];
            let url = Url::parse_with_params(&format!("{root}/batches"), query)?;
            let page = match client.attempt(url.as_str(), None, Value::is_object)? {
                Ok(page) => page,
                failure => return Ok(failure),
            };
            let is_own = |batch: &&Value| batch["metadata"]["displayName"] == self.display_name;
            let found = items(&page["operations"]).find(is_own);
            match page["nextPageToken"].as_str().filter(|next| found.is_none() && !next.is_empty())
            {
                Some(next) => token = next.to_owned(),
                None => return Ok(Ok(found.cloned().unwrap_or_default())),
            }
        }
    }

    /// Waits for its end. Gives each request that was served, with its `response` or `error`.
    pub fn wait(&self, client: &Client, root: &str) -> Result<Vec<(&Request, Value)>> {
        let name = self.name.as_deref().unwrap_or_default();
        let (url, mut polls) = (format!("{root}/{name}"), 0);
        eprintln!("waiting for {name}, of {} requests", self.requests.len());
        let (operation, state) = loop {
            let poll = || client.attempt(&url, None, |body| body["metadata"].is_object());
            let operation = client.retry(&unlimited(), poll).with_context(|| {
                format!("cannot follow {name}; to give it up, delete {}", self.path.display())
            })?;
            let state = operation["metadata"]["state"].as_str().unwrap_or_default().to_owned();
            let ends = ["SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED"];
            if ends.iter().any(|end| state.ends_with(end)) {
                break (operation, state);
            }
            std::thread::sleep(client.backoff(polls));
            polls += 1;
        };
        let output = operation["metadata"].get("output").unwrap_or(&operation["response"]);
        let results = Vec::from_iter(items(&output["inlinedResponses"]["inlinedResponses"]));
        if results.is_empty() && !state.ends_with("SUCCEEDED") {
            self.close();
            let why = operation["error"]["message"].as_str().unwrap_or("no reason given");
            bail!("{name} ended as {}", client.sanitise(&format!("{state}: {why}")));
        }
        // Results come in the order of the requests, and not always with their keys.
        let by_id: HashMap<_, _> = self.requests.iter().map(|one| (&*one.id, one)).collect();
        let whole = results.len() == self.requests.len();
        let pair = |(index, result): (usize, &Value)| {
            let request = match result["metadata"]["key"].as_str() {
                Some(key) => by_id.get(key).copied(),
                None => self.requests.get(index).filter(|_| whole),
            };
            Some((request?, result.clone()))
        };
        let pairs = results.iter().copied().enumerate().map(pair).collect::<Option<Vec<_>>>();
        pairs.filter(|pairs| !pairs.is_empty()).with_context(|| {
            let path = self.path.display();
            format!("the results of {name} do not match its requests; to give it up, delete {path}")
        })
    }

    /// Takes it off the record. Another job that waited for it may have done so already.
    pub fn close(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Questions about a batch are not billed.
fn unlimited() -> RateLimiter {
    RateLimiter::new(None, Budget::default())
}
