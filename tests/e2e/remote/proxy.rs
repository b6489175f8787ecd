//! A loopback proxy that counts bytes, and can cut a transfer halfway.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Up,
    Down,
}

#[derive(Default)]
struct Line {
    /// By [`Way`].
    bytes: [AtomicU64; 2],
    cut: AtomicBool,
}

pub struct Proxy {
    pub url: String,
    line: Arc<Line>,
}

impl Proxy {
    /// Once `limit` bytes have gone `way`, it breaks that connection, and `for_good` all others.
    pub fn to(url: &str, way: Way, limit: u64, for_good: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = format!("http://{}", listener.local_addr().unwrap());
        let proxy = Self { url: own, line: Arc::default() };
        let (server, line) = (url.trim_start_matches("http://").to_owned(), proxy.line.clone());
        let pump = move |mut from: TcpStream, mut to: TcpStream, own: Way| {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                let passed = line.bytes[own as usize].fetch_add(count as u64, SeqCst);
                let cuts = own == way && passed > limit && !line.cut.swap(true, SeqCst);
                if cuts
                    || (for_good && line.cut.load(SeqCst))
                    || to.write_all(&buffer[..count]).is_err()
                {
                    break;
                }
            }
            let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&server).unwrap();
                for (from, to, way) in [(&client, &server, Way::Up), (&server, &client, Way::Down)]
                {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let pump = pump.clone();
                    std::thread::spawn(move || pump(from, to, way));
                }
            }
        });
        proxy
    }

    pub fn bytes(&self, way: Way) -> u64 {
        self.line.bytes[way as usize].load(SeqCst)
    }

    pub fn has_cut(&self) -> bool {
        self.line.cut.load(SeqCst)
    }
}
