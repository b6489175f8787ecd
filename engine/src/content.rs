//! Hashes of content, and the listing of a folder by them.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The BLAKE3 hash of a file's bytes or of a folder's listing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The hash of a description. `what` keeps it apart from a file with the same bytes.
    pub(crate) fn of(what: &str, description: &impl Serialize) -> Self {
        let json = serde_json::to_vec(description).expect("descriptions have only text for keys");
        blake3::Hash::from_bytes(blake3::derive_key(what, &json)).into()
    }

    /// Calls `with` on its hexadecimal form. This is several times as fast as BLAKE3's own, and a
    /// run with nothing to do spells ten digests a job.
    fn spelt<T>(&self, with: impl FnOnce(&str) -> T) -> T {
        let (mut digits, hex) = ([[0; 2]; 32], b"0123456789abcdef");
        for (pair, byte) in digits.iter_mut().zip(&self.0) {
            *pair = [hex[usize::from(byte >> 4)], hex[usize::from(byte & 15)]];
        }
        with(str::from_utf8(digits.as_flattened()).expect("digits are ASCII"))
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelt(|text| f.pad(text))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(text).map(Self::from)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.spelt(|text| serializer.serialize_str(text))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// One file of a [`Tree`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileInfo {
    pub hash: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
}

impl FileInfo {
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: blake3::hash(bytes).into(), size: bytes.len() as u64, executable: false }
    }
}

/// The content of a folder: each file and subfolder by its path from the top. A subfolder has no
/// [`FileInfo`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tree(pub BTreeMap<String, Option<FileInfo>>);

impl Tree {
    pub fn digest(&self) -> Digest {
        Digest::of("waymark tree", self)
    }

    /// The file or subfolder at `path`, then all below it. With no path, that is the top folder,
    /// whose name is empty, and everything.
    pub fn part<'a>(
        &'a self,
        path: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a str, &'a Option<FileInfo>)> {
        let own = path.map_or(Some(("", &None)), |path| Some((path, self.0.get(path)?)));
        let prefix = path.map(|path| format!("{path}/")).unwrap_or_default();
        let below =
            self.0.range(prefix.clone()..).take_while(move |(name, _)| name.starts_with(&prefix));
        own.into_iter().chain(below.map(|(name, info)| (name.as_str(), info)))
    }

    /// The hash of the file or subfolder at `path`, which is the same wherever else it may lie.
    pub fn digest_at(&self, path: &str) -> Option<Digest> {
        let below = self.part(Some(path)).skip(1);
        let below = below.map(|(name, info)| (name[path.len() + 1..].to_owned(), *info));
        Some(self.0.get(path)?.map_or_else(|| Self(below.collect()).digest(), |file| file.hash))
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &FileInfo)> {
        self.0.iter().filter_map(|(path, info)| Some((path.as_str(), info.as_ref()?)))
    }
}

/// A reader or writer that hashes what passes, and lets no more pass than there should be.
pub(crate) struct Verifying<'a, T> {
    inner: T,
    hasher: blake3::Hasher,
    most: u64,
    too_long: bool,
    expected: Option<Digest>,
    cancel: Option<&'a AtomicBool>,
    /// What was wrong with `inner`, so that it is not blamed on the other end of the copy.
    pub failure: Option<io::Error>,
}

impl<'a, T> Verifying<'a, T> {
    pub fn new(inner: T, most: u64, cancel: Option<&'a AtomicBool>) -> Self {
        let hasher = blake3::Hasher::new();
        Self { inner, hasher, most, too_long: false, expected: None, cancel, failure: None }
    }

    /// Makes a reader fail at its end, unless what it gave has this hash.
    pub fn expecting(self, hash: Digest) -> Self {
        Self { expected: Some(hash), ..self }
    }

    pub fn is_too_long(&self) -> bool {
        self.too_long
    }

    /// What has passed so far.
    pub fn info(&self) -> FileInfo {
        FileInfo {
            hash: self.hasher.finalize().into(),
            size: self.hasher.count(),
            executable: false,
        }
    }

    pub fn matches(&self, info: &FileInfo) -> bool {
        !self.too_long && self.info() == FileInfo { executable: false, ..*info }
    }

    fn pass(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.cancel.is_some_and(|cancel| cancel.load(Ordering::Relaxed)) {
            return Err(io::Error::other("cancelled"));
        }
        self.too_long |= self.hasher.update(bytes).count() > self.most;
        if self.too_long { Err(io::Error::other("a file is too long")) } else { Ok(()) }
    }

    fn fail(&mut self, why: io::Error) -> io::Error {
        let copy = io::Error::new(why.kind(), why.to_string());
        if why.kind() != io::ErrorKind::Interrupted {
            self.failure = Some(why);
        }
        copy
    }
}

impl<T: Read> Read for Verifying<'_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer).map_err(|why| self.fail(why))?;
        let (passed, ended) = (self.pass(&buffer[..count]), count == 0 && !buffer.is_empty());
        if self.too_long || (ended && self.expected.is_some_and(|hash| hash != self.info().hash)) {
            return Err(self.fail(io::Error::other("its content has changed")));
        }
        passed.map(|()| count)
    }
}

impl<T: Write> Write for Verifying<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pass(bytes)?;
        self.inner.write_all(bytes).map(|()| bytes.len()).map_err(|why| self.fail(why))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
