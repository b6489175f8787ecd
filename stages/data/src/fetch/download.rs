//! An HTTP download that goes on from the bytes already on disk.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{StatusCode, Url};

const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub struct Downloader {
    client: Client,
    retries: u32,
}

enum Fault {
    Passing(Error),
    Final(Error),
}

impl Downloader {
    pub fn new(timeout: Duration, retries: u32) -> Result<Self> {
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "the post-quantum provider is a large C library to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let agent = concat!("waymark/", env!("CARGO_PKG_VERSION"));
        Ok(Self { client: Client::builder().user_agent(agent).timeout(timeout).build()?, retries })
    }

    /// Adds to `part` whatever of `url` it lacks.
    pub fn finish(&self, url: &Url, part: &Path, progress: &dyn Fn(u64, u64)) -> Result<()> {
        let mut file = OpenOptions::new().create(true).append(true).open(part)?;
        let (mut failures, mut furthest) = (0, file.metadata()?.len());
        loop {
            let error = match self.attempt(url, &mut file, progress) {
                Ok(()) => return Ok(()),
                Err(Fault::Final(error)) => return Err(error),
                Err(Fault::Passing(error)) => error,
            };
            let length = file.metadata()?.len();
            failures = if length > furthest { 1 } else { failures + 1 };
            furthest = furthest.max(length);
            if failures > self.retries {
                return Err(error);
            }
            eprintln!("{error:#}; trying again");
            std::thread::sleep(FIRST_PAUSE * 2u32.pow((failures - 1).min(7)));
        }
    }

    fn attempt(
        &self,
        url: &Url,
        file: &mut File,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(), Fault> {
        let disk = |error: std::io::Error| Fault::Final(error.into());
        let mut have = file.metadata().map_err(disk)?.len();
        let mut request = self.client.get(url.clone());
        if have > 0 {
            request = request.header(RANGE, format!("bytes={have}-"));
        }
        let mut response =
            request.send().map_err(|error| Fault::Passing(error.without_url().into()))?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT if range_start(&response) == Some(have) => {}
            // The file is whole, or too long: the checksum will tell.
            StatusCode::RANGE_NOT_SATISFIABLE if have > 0 => return Ok(()),
            StatusCode::OK => {
                file.set_len(0).map_err(disk)?;
                have = 0;
            }
            StatusCode::PARTIAL_CONTENT => {
                file.set_len(0).map_err(disk)?;
                return Err(Fault::Passing(anyhow!("the server sent another part of the file")));
            }
            status => {
                let passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
                let error = anyhow!("the server answered {status}");
                return Err(if passing { Fault::Passing(error) } else { Fault::Final(error) });
            }
        }
        let total = response.content_length().map(|rest| have + rest);
        let mut buffer = vec![0; 1 << 16];
        loop {
            let count = response.read(&mut buffer).map_err(|error| Fault::Passing(error.into()))?;
            if count == 0 {
                return Ok(());
            }
            file.write_all(&buffer[..count]).map_err(disk)?;
            have += count as u64;
            progress(have, total.unwrap_or(have + 1));
        }
    }
}

fn range_start(response: &Response) -> Option<u64> {
    let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}
