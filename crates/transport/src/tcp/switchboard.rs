//! Makes and accepts a process's connections, without ever blocking, and hands them to their lanes.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use hmac::Mac;
use if_addrs::Interface;
use rustc_hash::FxHashSet;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tern_pmi::ProcessId;
use tern_system::sync::lock;

use super::card::{self, Contact, Key};
use super::dial::{Dial, Outcome};
use super::handshake::{self, Expected, Hello, HelloBytes, Nonce};
use super::silence::Lookout;
use crate::{LANES, TcpOptions};

/// Callers that have proved nothing yet. Beyond this many the oldest is hung up on; an honest one calls again.
const MOST_STRANGERS: usize = 128;
const ACCEPTS_PER_TURN: usize = 32;

/// A job's secret admits its own processes. Other jobs' get a key that derives from it and does not betray it.
#[derive(Clone, Copy)]
pub struct Keys {
    pub secret: Key,
    pub guest: Key,
}

impl Keys {
    pub fn new(secret: Key) -> Self {
        let digest = handshake::digest(&secret, &[b"guest"]).finalize().into_bytes();
        Self { secret, guest: *digest.first_chunk().expect("a digest is longer than a key") }
    }
}

/// What passes between the switchboard and one lane.
pub struct Desk {
    /// The lane's connections.
    pub sockets: OwnedFd,
    /// Expires when the lane has held frames back for long enough.
    pub flush_timer: OwnedFd,
    pub has_mail: AtomicBool,
    pub mail: Mutex<Vec<(ProcessId, Outcome)>>,
}

pub struct Switchboard {
    me: ProcessId,
    keys: Keys,
    network: u64,
    interfaces: Vec<Interface>,
    pub patience: Duration,
    /// The listener, the handshakes and `alarm`.
    events: OwnedFd,
    alarm: OwnedFd,
    desks: [std::sync::OnceLock<Desk>; LANES],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listener: Option<(TcpListener, Contact)>,
    admits_guests: bool,
    strangers: VecDeque<Stranger>,
    dials: Vec<Dial>,
    connected: FxHashSet<(ProcessId, usize)>,
    lookout: Lookout,
}

struct Stranger {
    socket: TcpStream,
    challenge: Nonce,
    hello: Expected<{ size_of::<HelloBytes>() }>,
}

pub fn timer() -> io::Result<OwnedFd> {
    Ok(rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?)
}

/// `None` stops the timer. Either way it is not readable afterwards, until it expires.
pub fn set_timer(timer: &OwnedFd, delay: Option<Duration>) {
    let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
    let it_value = Timespec { tv_sec: delay.as_secs() as _, tv_nsec: delay.subsec_nanos().into() };
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    rustix::time::timerfd_settime(timer, TimerfdTimerFlags::empty(), &once).expect("the timer and the time are valid");
}

impl Switchboard {
    pub fn new(me: ProcessId, keys: Keys, network: u64, options: &TcpOptions) -> io::Result<Self> {
        let (events, alarm) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, timer()?);
        let (interfaces, patience) = (card::interfaces(&options.interfaces)?, options.patience);
        let (desks, state) = Default::default();
        let switchboard = Self { me, keys, network, interfaces, patience, events, alarm, desks, state };
        switchboard.watch(&switchboard.alarm)?;
        Ok(switchboard)
    }

    /// Readable when [`operate`](Self::operate) has work.
    pub fn events(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }

    /// Has [`events`](Self::events) be readable whenever `source` is.
    pub fn watch(&self, source: impl AsFd) -> io::Result<()> {
        let data = EventData::new_u64(source.as_fd().as_raw_fd() as u64);
        match epoll::add(&self.events, source, data, EventFlags::IN) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    }

    /// A forked child may keep a socket open, which would then stay in the set.
    fn ignore(&self, source: impl AsFd) {
        _ = epoll::delete(&self.events, source);
    }

    pub fn open_desk(&self, lane: usize) -> io::Result<&Desk> {
        if let Some(desk) = self.desk(lane) {
            return Ok(desk);
        }
        let (sockets, flush_timer) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, timer()?);
        Ok(self.desks[lane].get_or_init(|| Desk {
            sockets,
            flush_timer,
            has_mail: false.into(),
            mail: Mutex::default(),
        }))
    }

    #[inline]
    pub fn desk(&self, lane: usize) -> Option<&Desk> {
        self.desks[lane].get()
    }

    /// Starts to listen, if it has not yet. `is_local` keeps the port on the loopback interface.
    pub fn listen(&self, is_local: bool, for_guests: bool) -> io::Result<Contact> {
        let mut state = lock(&self.state);
        state.admits_guests |= for_guests;
        if state.listener.is_none() {
            let has_ipv6 = self.interfaces.iter().any(|interface| interface.ip().is_ipv6());
            let listener = listen_at(match (is_local, has_ipv6) {
                (true, _) => (Ipv4Addr::LOCALHOST, 0).into(),
                (false, true) => (Ipv6Addr::UNSPECIFIED, 0).into(),
                (false, false) => (Ipv4Addr::UNSPECIFIED, 0).into(),
            })?;
            self.watch(&listener)?;
            let interfaces = if is_local { &[][..] } else { &self.interfaces };
            let contact = Contact::new(self.network, listener.local_addr()?.port(), interfaces);
            state.listener = Some((listener, contact));
        }
        Ok(state.listener.as_ref().expect("it has been set").1.clone())
    }

    /// The outcome comes by the lane's mail. So does the peer's own call, if that is first.
    pub fn dial(&self, to: ProcessId, lane: usize, contact: &Contact, key: Key) {
        let mut state = lock(&self.state);
        if !state.connected.contains(&(to, lane)) {
            let addresses = contact.candidates(self.network, &self.interfaces);
            state.dials.push(Dial::new(Hello { from: self.me, to, lane }, key, addresses, self.patience));
            set_timer(&self.alarm, Some(Duration::ZERO));
        }
    }

    pub fn forget(&self, process: ProcessId, lane: usize) {
        lock(&self.state).connected.remove(&(process, lane));
    }

    /// Returns whether any lane has new mail.
    pub fn operate(&self) -> io::Result<bool> {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        let mut delivered = false;
        self.accept(state)?;
        for mut stranger in std::mem::take(&mut state.strangers) {
            match stranger.hello.read(&stranger.socket) {
                Ok(None) => state.strangers.push_back(stranger),
                heard => {
                    self.ignore(&stranger.socket);
                    let Some(hello) = heard.ok().flatten().and_then(|it| self.judge(state, &stranger, &it)) else {
                        continue;
                    };
                    self.deliver(state, hello.from, hello.lane, Outcome::Connected(stranger.socket.into()))?;
                    delivered = true;
                }
            }
        }
        for mut dial in std::mem::take(&mut state.dials) {
            dial.sockets().for_each(|socket| self.ignore(socket));
            if state.connected.contains(&(dial.hello.to, dial.hello.lane)) {
                continue;
            }
            match dial.advance(now) {
                Some(outcome) => {
                    self.deliver(state, dial.hello.to, dial.hello.lane, outcome)?;
                    delivered = true;
                }
                None => {
                    dial.sockets().try_for_each(|socket| self.watch(socket))?;
                    state.dials.push(dial);
                }
            }
        }
        state.lookout.look(now, self.patience)?;
        let next = state.dials.iter().map(|dial| dial.next_attempt).chain(state.lookout.next_round).min();
        set_timer(&self.alarm, next.map(|time| time.saturating_duration_since(now)));
        Ok(delivered)
    }

    fn accept(&self, state: &mut State) -> io::Result<()> {
        let Some((listener, _)) = &state.listener else { return Ok(()) };
        for _ in 0..ACCEPTS_PER_TURN {
            let socket: TcpStream =
                match rustix::net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                    Ok(socket) => socket.into(),
                    Err(Errno::AGAIN) => break,
                    // The kernel looks for a descriptor before it looks for a caller.
                    Err(Errno::MFILE | Errno::NFILE) if !has_caller(listener) => break,
                    Err(Errno::MFILE | Errno::NFILE) if state.strangers.is_empty() => {
                        return Err(io::Error::other("no descriptor is left for a connection; see `ulimit -n`"));
                    }
                    Err(Errno::MFILE | Errno::NFILE) => {
                        state.strangers.pop_front().into_iter().for_each(|oldest| self.ignore(&oldest.socket));
                        continue;
                    }
                    // Linux passes on errors that belong to the new connection.
                    Err(_) => continue,
                };
            let challenge = tern_pmi::random()?;
            if handshake::say(&socket, &challenge).is_ok() {
                self.watch(&socket)?;
                state.strangers.push_back(Stranger { socket, challenge, hello: Expected::default() });
            }
            if state.strangers.len() > MOST_STRANGERS {
                state.strangers.pop_front().into_iter().for_each(|oldest| self.ignore(&oldest.socket));
            }
        }
        Ok(())
    }

    /// Answers a caller, and gives its hello if it is to be kept. If two call each other, the lesser's call is kept.
    fn judge(&self, state: &State, stranger: &Stranger, bytes: &HelloBytes) -> Option<Hello> {
        let key_for = |hello: Hello| match hello.from.job == self.me.job {
            _ if hello.to != self.me => None,
            true => Some(self.keys.secret),
            false => state.admits_guests.then_some(self.keys.guest),
        };
        let (hello, key) = Hello::check(bytes, &stranger.challenge, key_for)?;
        let is_calling = state.dials.iter().any(|dial| (dial.hello.to, dial.hello.lane) == (hello.from, hello.lane));
        let is_spare = state.connected.contains(&(hello.from, hello.lane)) || is_calling && self.me < hello.from;
        handshake::say(&stranger.socket, &handshake::verdict(&key, bytes, !is_spare)).ok()?;
        (!is_spare).then_some(hello)
    }

    fn deliver(&self, state: &mut State, process: ProcessId, lane: usize, outcome: Outcome) -> io::Result<()> {
        if let Outcome::Connected(socket) = &outcome {
            socket.set_nodelay(true)?;
            state.lookout.add(process, socket, self.patience)?;
            tern_system::counters::TCP_CONNECTIONS.add(1);
            state.connected.insert((process, lane));
        }
        let desk = self.open_desk(lane)?;
        lock(&desk.mail).push((process, outcome));
        desk.has_mail.store(true, Release);
        Ok(())
    }
}

impl Desk {
    pub fn take_mail(&self) -> Vec<(ProcessId, Outcome)> {
        let mut mail = lock(&self.mail);
        self.has_mail.store(false, Relaxed);
        std::mem::take(&mut *mail)
    }
}

fn has_caller(listener: &TcpListener) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket =
        rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    rustix::net::bind(&socket, &address)?;
    // The kernel cuts this to its own limit.
    rustix::net::listen(&socket, i32::MAX)?;
    Ok(socket.into())
}
