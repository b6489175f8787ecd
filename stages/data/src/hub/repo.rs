//! A model's repository: its address, its cache folder and the commits of its branches.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use waymark_kind::write_atomically;

/// Whether `revision` is a whole commit id, which cannot move.
pub fn is_commit(revision: &str) -> bool {
    is_hex(revision, 40)
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether `name` can be a repository's: `name` or `owner/name`.
pub fn is_repo(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    is_revision(name) && name.chars().all(fits) && name.matches('/').count() <= 1
}

/// Whether `name` can be a branch, a tag or a commit. Such a name stays inside the cache.
pub fn is_revision(name: &str) -> bool {
    let fits = |part: &str| !part.is_empty() && !part.starts_with('.');
    name.split('/').all(fits) && !name.contains(|c: char| c.is_whitespace() || c == '\\')
}

/// One model's repository.
pub struct Repo {
    pub(super) name: String,
    pub(super) endpoint: Url,
    pub(super) token: Option<String>,
    offline: bool,
    /// The time-out of a request for a file's metadata.
    pub(super) timeout: Duration,
    /// Whether the hub has answered 401 to the token, which is then sent no more.
    pub(super) token_refused: AtomicBool,
    /// How long a download may stall.
    pub(super) download_timeout: Duration,
    /// Holds `blobs`, `refs` and `snapshots`.
    pub(super) folder: PathBuf,
    pub(super) locks: PathBuf,
}

impl Repo {
    /// The repository `name`, on the hub and in the cache that the `HF_*` variables give.
    pub fn open(name: &str) -> Result<Self> {
        ensure!(is_repo(name), "`{name}` is not the name of a repository");
        let home = folder("HF_HOME")
            .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("huggingface")))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/huggingface")));
        let cache = folder("HF_HUB_CACHE")
            .or_else(|| folder("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(home.as_ref()?.join("hub")))
            .context("there is no home folder to keep models in; set HF_HOME")?;
        let token = variable("HF_TOKEN").or_else(|| {
            let saved = folder("HF_TOKEN_PATH").or_else(|| Some(home?.join("token")))?;
            Some(fs::read_to_string(saved).ok()?.trim().to_owned())
        });
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = Url::parse(&endpoint).ok().filter(|url| url.scheme().starts_with("http"));
        let offline = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
        let own = format!("models--{}", name.replace('/', "--"));
        Ok(Self {
            name: name.to_owned(),
            endpoint: endpoint.context("HF_ENDPOINT must be an http or https address")?,
            token: token.filter(|token| !token.is_empty()),
            token_refused: AtomicBool::new(false),
            offline: offline.is_some_and(|flag| {
                ["1", "on", "yes", "true"].iter().any(|word| flag.eq_ignore_ascii_case(word))
            }),
            timeout: seconds("HF_HUB_ETAG_TIMEOUT", 10),
            download_timeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT", 60),
            folder: cache.join(&own),
            locks: cache.join(".locks").join(&own),
        })
    }

    /// Whether HF_HUB_OFFLINE forbids asking the hub.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// The commit that `branch` had when it was last downloaded.
    pub fn remembered(&self, branch: &str) -> Option<String> {
        let commit = fs::read_to_string(self.folder.join("refs").join(branch)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    /// Notes that `branch` is at `commit`, for use offline, if the cache has that commit.
    pub fn remember(&self, branch: &str, commit: &str) {
        if self.folder.join("snapshots").join(commit).is_dir()
            && self.remembered(branch).as_deref() != Some(commit)
        {
            let path = self.folder.join("refs").join(branch);
            let folder = path.parent().unwrap_or(&self.folder);
            // Best effort, as the cache may be read-only.
            let _ = fs::create_dir_all(folder);
            let _ = write_atomically(&path, |file| Ok(file.write_all(commit.as_bytes())?));
        }
    }
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn folder(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|path| !path.is_empty())?);
    let at_home = || Some(std::env::home_dir()?.join(path.strip_prefix("~").ok()?));
    at_home().or(Some(path))
}

fn seconds(name: &str, default: u64) -> Duration {
    let given = variable(name).and_then(|text| text.parse().ok()).filter(|seconds| *seconds > 0);
    Duration::from_secs(given.unwrap_or(default).min(86_400))
}
