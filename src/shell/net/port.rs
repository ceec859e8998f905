//! A listening port that can refuse connections for a while. On Linux, no other process can take it meanwhile.

use std::collections::VecDeque;
use std::io;
use std::io::ErrorKind::{AddrInUse, AddrNotAvailable};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::model::error::Error;

const BACKLOG: i32 = 4096;
/// Tries at finding a new port that is free on both loopback addresses.
const TRIES: usize = 20;
/// So many of the ports that this process has had are not taken again.
const REMEMBERED: usize = 4096;

/// A client that an earlier test left open goes on calling its old ports, and must not find another cluster there.
static FORMER_PORTS: Mutex<VecDeque<u16>> = Mutex::new(VecDeque::new());

pub(crate) struct Port {
    addresses: Vec<SocketAddr>,
    listeners: Vec<TcpListener>,
    /// Bound and not listening: connections are refused, and the port stays ours.
    reserved: Vec<Socket>,
    acceptor: Option<Waker>,
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this option would let us take a port that another process listens on.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

fn listen(socket: Socket) -> io::Result<TcpListener> {
    socket.set_reuse_address(cfg!(unix))?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

fn open(host: IpAddr, port: u16) -> io::Result<Vec<TcpListener>> {
    let first = listen(bind((host, port).into())?)?;
    // `localhost` is ::1 to clients that try IPv6 first. A machine without IPv6 has no such clients.
    let ipv6 = SocketAddr::from((Ipv6Addr::LOCALHOST, first.local_addr()?.port()));
    let also_ipv6 = host == Ipv4Addr::LOCALHOST || host == Ipv4Addr::UNSPECIFIED;
    match also_ipv6.then(|| bind(ipv6).and_then(listen)) {
        Some(Ok(second)) => Ok(vec![first, second]),
        Some(Err(error)) if error.kind() == AddrInUse => Err(error),
        _ => Ok(vec![first]),
    }
}

/// Remembers the port, and gives whether it is new.
fn claim(listener: &TcpListener) -> bool {
    let port = listener.local_addr().map_or(0, |address| address.port());
    let mut former = FORMER_PORTS.lock().unwrap_or_else(PoisonError::into_inner);
    if former.contains(&port) {
        return false;
    }
    former.truncate(REMEMBERED - 1);
    former.push_front(port);
    true
}

fn open_any(host: IpAddr) -> io::Result<Vec<TcpListener>> {
    for _ in 1..TRIES {
        match open(host, 0) {
            Err(error) if error.kind() == AddrInUse => {}
            Ok(listeners) if !claim(&listeners[0]) => {}
            opened => return opened,
        }
    }
    open(host, 0)
}

impl Port {
    /// Listens on `port`, or with 0 on any free one. `flag` is what sets it, for the error.
    pub(crate) fn open(host: IpAddr, port: u16, flag: &str) -> Result<Self, Error> {
        let opened = match port {
            0 => open_any(host),
            _ => open(host, port),
        };
        let listeners = opened.map_err(|error| {
            let advice = match error.kind() {
                AddrInUse => format!(
                    "; stop what is using it, or choose another with {flag} (0 takes any free one)"
                ),
                AddrNotAvailable => "; --host must be an address of this machine".into(),
                _ => String::new(),
            };
            let address = SocketAddr::from((host, port));
            Error::io(format!("cannot listen on {address}: {error}{advice}"))
        })?;
        let addresses = listeners.iter().flat_map(TcpListener::local_addr).collect();
        Ok(Self {
            addresses,
            listeners,
            reserved: Vec::new(),
            acceptor: None,
        })
    }

    pub(crate) fn number(&self) -> u16 {
        self.addresses.first().map_or(0, SocketAddr::port)
    }

    pub(super) fn close(&mut self) {
        for listener in self.listeners.drain(..) {
            // A child process that is between fork and exec holds a copy, which would go on listening.
            let _ = SockRef::from(&listener).shutdown(Shutdown::Both);
        }
        self.reserved.clear();
    }

    pub(super) fn stop(&mut self) {
        self.close();
        // macOS drops a SYN to a port that is bound and not listening, so clients would hang there.
        if !cfg!(target_os = "linux") {
            return;
        }
        // With SO_REUSEADDR cleared nobody else can bind it. If this fails, `listen` tries again.
        self.reserved = self.addresses.iter().copied().flat_map(bind).collect();
        self.reserved
            .retain(|it| it.set_reuse_address(false).is_ok());
    }

    pub(super) fn listen(&mut self) -> Result<(), Error> {
        let mut reserved = std::mem::take(&mut self.reserved);
        for address in &self.addresses {
            let is_at = |socket: &Socket| socket.local_addr().ok() == Some((*address).into());
            let listener = match reserved.iter().position(is_at) {
                Some(index) => listen(reserved.swap_remove(index)),
                None => bind(*address).and_then(listen),
            };
            let taken = |error| Error::io(format!("cannot listen on {address} again: {error}"));
            self.listeners.push(listener.map_err(taken)?);
        }
        self.acceptor.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    pub(super) fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<io::Result<TcpStream>> {
        self.acceptor = Some(context.waker().clone());
        let mut polls = self.listeners.iter().map(|it| it.poll_accept(context));
        let accepted = polls.find(Poll::is_ready).unwrap_or(Poll::Pending);
        accepted.map_ok(|(stream, _)| stream)
    }
}
