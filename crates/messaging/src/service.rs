//! The thread that makes progress while the application computes.
//!
//! It sleeps until a peer that has waited a while rings the doorbell. While this process owes something that no peer
//! can know of, such as a backlog or a task, it also looks in on a timer. Peers on other nodes have no doorbell, so it
//! watches a lane's sockets, but only while the application does not: otherwise every packet would wake it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tern_error::{Result, error};
use tern_system::StoppableThread;
use tern_transport::LANES;

use crate::engine::Engine;
use crate::lane::Lane;
use crate::task::Thread;

const SHORTEST_TICK: Duration = Duration::from_micros(250);
/// While the application makes progress by itself, looking in only takes its core away.
const LONGEST_TICK: Duration = Duration::from_millis(8);
/// How long to keep going after something has moved, so that a pipelined transfer needs only one nudge.
const LINGER: Duration = Duration::from_micros(50);
/// An errand that has failed is still due, and would keep the thread spinning.
const AFTER_FAILED_ERRAND: Duration = Duration::from_secs(1);

/// Work of a higher layer, which the service thread does when the descriptor is readable.
pub trait Errand: AsFd + Send {
    fn run(&self) -> io::Result<()>;
}

/// Dropping it stops and joins the thread.
pub struct Service {
    _thread: StoppableThread,
}

impl Service {
    pub fn start(engine: Arc<Engine>, errand: Option<Box<dyn Errand>>) -> Result<Self> {
        let summons = engine.host().summons().clone();
        let serve = move || Servant::new(&engine, errand.as_deref()).serve();
        let thread = StoppableThread::spawn("tern-service", summons, serve);
        Ok(Self {
            _thread: thread
                .map_err(|cause| error!(Other, "cannot start a thread: {cause}; see `ulimit -u` and `ulimit -v`"))?,
        })
    }
}

#[derive(Clone, Copy)]
enum Event<'a> {
    Summons,
    Doorbell,
    Call,
    Input(&'a Lane),
    HeldOutput(BorrowedFd<'a>),
    Errand(&'a dyn Errand),
}

struct Servant<'a> {
    engine: &'a Engine,
    errand: Option<&'a dyn Errand>,
    errand_failed: Option<Instant>,
    tick: Duration,
    /// By lane: its count of polls when last looked at, and whether its sockets are watched.
    polls: [u32; LANES],
    guarded: [bool; LANES],
    /// Set while output waits for a lane that was locked, or for room in a socket.
    has_held_output: bool,
}

impl<'a> Servant<'a> {
    fn new(engine: &'a Engine, errand: Option<&'a dyn Errand>) -> Self {
        Self {
            engine,
            errand,
            errand_failed: None,
            tick: SHORTEST_TICK,
            polls: [0; LANES],
            guarded: [false; LANES],
            has_held_output: false,
        }
    }

    fn serve(mut self) {
        while !self.engine.host().summons().says_stop() {
            let events = self.wait();
            if events.is_empty() {
                self.look_in();
            }
            events.into_iter().for_each(|event| self.handle(event));
        }
    }

    /// Gives no event if the timer has ticked.
    fn wait(&self) -> Vec<Event<'a>> {
        let host = self.engine.host();
        let mut sources = vec![(host.summons().as_fd(), Event::Summons), (host.doorbell(), Event::Doorbell)];
        sources.extend(host.calls().map(|calls| (calls, Event::Call)));
        let mut is_ticking = self.engine.host().watching.load(SeqCst) || self.has_held_output;
        if self.errand_failed.is_some_and(|time| time.elapsed() < AFTER_FAILED_ERRAND) {
            is_ticking = true;
        } else {
            sources.extend(self.errand.map(|errand| (errand.as_fd(), Event::Errand(errand))));
        }
        for lane in self.engine.open_lanes() {
            let Some([input, timer]) = host.network_of(lane.index()) else { continue };
            sources.push((timer, Event::HeldOutput(timer)));
            sources.extend(self.guarded[lane.index()].then_some((input, Event::Input(lane))));
            is_ticking |= !self.guarded[lane.index()];
        }
        let mut polled: Vec<_> = sources.iter().map(|&(fd, _)| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let tick = Timespec { tv_sec: 0, tv_nsec: self.tick.subsec_nanos().into() };
        // An interruption, as by a debugger, passes for a tick.
        _ = poll(&mut polled, is_ticking.then_some(&tick));
        sources
            .into_iter()
            .zip(polled)
            .filter(|(_, it)| !it.revents().is_empty())
            .map(|((_, event), _)| event)
            .collect()
    }

    fn is_attended(&self) -> bool {
        self.engine.host().presence().is_attended()
    }

    /// Whether the application has polled the lane since this was last asked.
    fn was_polled(&mut self, lane: &Lane) -> bool {
        std::mem::replace(&mut self.polls[lane.index()], lane.polls.read()) != self.polls[lane.index()]
    }

    fn handle(&mut self, event: Event<'_>) {
        let (engine, host) = (self.engine, self.engine.host());
        match event {
            Event::Summons => {
                host.summons().lower();
                self.tick = SHORTEST_TICK;
                if engine.commons.has_sleeper.swap(false, SeqCst) {
                    self.guarded = [true; LANES];
                }
            }
            Event::Doorbell if host.answer_doorbell() => self.attend(),
            Event::Call if host.connect_calls() => self.attend(),
            Event::Doorbell | Event::Call => {}
            Event::Input(_) if self.is_attended() => {
                self.guarded = [false; LANES];
                engine.wake();
            }
            Event::Input(lane) if self.was_polled(lane) || !self.work() => {
                (self.guarded[lane.index()], self.tick) = (false, SHORTEST_TICK);
            }
            Event::Input(_) => {}
            Event::Errand(errand) => self.errand_failed = errand.run().is_err().then(Instant::now),
            Event::HeldOutput(timer) => {
                // It has nothing to read if it has been stopped meanwhile.
                _ = rustix::io::read(timer, &mut [0; 8]);
                self.write_held_output();
            }
        }
    }

    /// Gets progress made, by whichever thread.
    fn attend(&mut self) {
        self.engine.wake();
        self.work();
    }

    fn write_held_output(&mut self) {
        let helped = self.engine.open_lanes().map(|lane| lane.help(Thread::Any, Instant::now()));
        self.has_held_output = helped.filter(|help| help.is_none_or(|(_, has_backlog)| has_backlog)).count() > 0;
        self.tick = SHORTEST_TICK;
    }

    fn look_in(&mut self) {
        let mut is_neglected = false;
        for lane in self.engine.open_lanes() {
            let is_left_alone = !self.was_polled(lane) && !self.is_attended();
            self.guarded[lane.index()] |= is_left_alone;
            is_neglected |= is_left_alone;
        }
        let is_watching = self.engine.host().watching.load(SeqCst);
        let tick = if is_neglected && is_watching && self.work() { SHORTEST_TICK } else { 2 * self.tick };
        if self.has_held_output {
            self.write_held_output();
        }
        self.tick = tick.min(LONGEST_TICK);
        if self.tick == LONGEST_TICK && is_neglected && is_watching {
            self.review_watch();
        }
    }

    /// Makes progress until nothing has moved for a while, or the application takes over. Returns whether anything did.
    fn work(&self) -> bool {
        let mut last_move = None;
        while !self.is_attended() && !self.engine.host().summons().says_stop() {
            let now = Instant::now();
            let helped = self.engine.open_lanes().filter_map(|lane| lane.help(Thread::Any, now));
            if helped.filter(|&(moved, _)| moved).count() > 0 {
                last_move = Some(Instant::now());
            } else if last_move.is_some_and(|last| now - last < LINGER) {
                std::thread::yield_now();
            } else {
                break;
            }
        }
        last_move.is_some()
    }

    fn review_watch(&self) {
        self.engine.host().watching.store(false, SeqCst);
        if self.engine.open_lanes().any(|lane| lane.state.visit().is_none_or(|state| state.owes())) {
            self.engine.host().watching.store(true, SeqCst);
        }
    }
}
