//! `mpiexec` on another host. It starts processes and carries messages; every decision is the launcher's.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::process::Signal;
use rustix::stdio;

use crate::input::Delivery;
use crate::link::{self, Line, Link, Order, Report, Setup};
use crate::local::Local;
use crate::output::BUFFER_LIMIT;
use crate::signals::{self, Signals};
use crate::tree::{BEAT, Tree};
use crate::{Failure, poll};

type Orders = Vec<Line<(Option<u32>, Order)>>;

struct Agent {
    host: u32,
    name: String,
    parent: Link,
    local: Local,
    tree: Tree,
    signals: Signals,
    input: Delivery,
    is_held: bool,
    /// The launcher is silent while the job is stopped.
    is_stopped: bool,
    next_beat: Instant,
    silence: i64,
    patience: i64,
    /// When to kill what the ranks have left behind.
    kill_at: Option<Instant>,
}

pub fn run() -> Result<u8, Failure> {
    let mut parent = Link::new(stdio::stdin().try_clone_to_owned()?, stdio::stdout().try_clone_to_owned()?)?;
    let mut orders = Orders::new();
    while orders.is_empty() {
        poll::wait([Some((parent.reader.as_fd(), PollFlags::IN))], None)?;
        orders = parent.receive()?;
    }
    let Line::Message((_, Order::Setup(setup))) = orders.remove(0) else {
        return Err(Failure::new(1, "the hosts have different versions of Tern"));
    };
    let Setup { host, name, below, access, manner, folder } = *setup;
    let attempt = format!("cannot enter {} on host {name}", folder.display());
    std::env::set_current_dir(&folder).map_err(|error| Failure::from(error).of(&attempt))?;
    let mut agent = Agent {
        host,
        name,
        parent,
        local: Local::new(manner)?,
        tree: Tree::new()?,
        signals: Signals::new()?,
        input: Delivery::default(),
        is_held: false,
        is_stopped: false,
        next_beat: Instant::now(),
        silence: 0,
        patience: access.patience,
        kill_at: None,
    };
    if let Err(failure) = agent.tree.grow(&below, &access, &agent.local.manner, &mut agent.local.output) {
        agent.report(Report::Failed(failure));
    }
    let outcome = agent.serve(orders);
    agent.tree.abandon();
    agent.local.signal(Signal::KILL);
    while agent.local.kill_adopted() {
        poll::wait([agent.signals.interest()], Some(Instant::now() + BEAT))?;
        while agent.signals.next().is_some() {}
        agent.local.reap();
    }
    // With the launcher gone there is nobody to tell.
    Ok(outcome.is_err().into())
}

impl Agent {
    fn serve(&mut self, orders: Orders) -> io::Result<()> {
        self.report(Report::Alive);
        self.parent.flush();
        self.obey(orders);
        while self.has_processes() {
            self.turn()?;
        }
        self.local.output.finish();
        self.pass_output();
        while self.parent.queued() > 0 {
            self.turn()?;
        }
        Ok(())
    }

    fn has_processes(&mut self) -> bool {
        match self.kill_at {
            Some(time) if self.tree.is_empty() && time <= Instant::now() => self.local.kill_adopted(),
            Some(_) if self.tree.is_empty() => self.local.has_adopted(),
            _ => true,
        }
    }

    fn turn(&mut self) -> io::Result<()> {
        let is_held = self.is_held || self.parent.queued() > BUFFER_LIMIT;
        self.tree.hold(is_held);
        let kill_at = self.kill_at.filter(|&time| time > Instant::now());
        let deadlines = [Some(self.next_beat), kill_at, self.tree.flush(), self.local.output.deadline()];
        let interests = [
            Some((self.parent.reader.as_fd(), PollFlags::IN)),
            self.local.sockets.interest(),
            self.local.questions.interest(),
            self.local.output.interest().filter(|_| !is_held),
            self.input.interest(),
            self.signals.interest(),
            self.tree.interest(),
            self.parent.write_interest(),
        ];
        let [orders, requests, answers, output, input, signals, ..] =
            poll::wait(interests, deadlines.into_iter().flatten().min())?;
        if orders {
            self.silence = 0;
            let orders = self.parent.receive()?;
            self.obey(orders);
        }
        if output {
            self.local.output.read();
        }
        if requests {
            self.pass_requests();
        }
        if answers {
            self.local.questions.receive().into_iter().for_each(|answer| self.report(Report::Answer(answer)));
        }
        if input && self.input.advance() {
            self.report(Report::InputTaken);
        }
        while signals && let Some(signal) = self.signals.next() {
            self.on_signal(signal);
        }
        for report in self.tree.receive().iter().filter(|(_, report)| !matches!(report, Report::Alive)) {
            self.parent.queue(&link::encode(report));
        }
        let now = Instant::now();
        if self.next_beat <= now {
            if !self.is_stopped {
                self.report(Report::Alive);
                self.silence += 1;
            }
            self.next_beat = now + BEAT;
        }
        self.local.output.release(now);
        self.pass_output();
        if self.silence > self.patience { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => {
                let exits = self.local.reap();
                self.pass_requests();
                exits.into_iter().for_each(|(slot, exit)| self.report(Report::Exited(slot, exit)));
            }
            Signal::TERM | Signal::HUP => {
                let message = format!("mpiexec on host {} got {}", self.name, signals::describe(signal.as_raw()));
                self.report(Report::Failed(Failure::new(128 + signal.as_raw() as u8, message)));
            }
            _ => self.local.signal(signal),
        }
    }

    fn obey(&mut self, orders: Orders) {
        for line in orders {
            let Line::Message((host, order)) = line else { continue };
            if host != Some(self.host) && !matches!(order, Order::Alive | Order::Hold(_) | Order::Finish) {
                self.tree.send(host, &order);
            }
            if host.is_none_or(|host| host == self.host) {
                self.carry_out(order);
            }
        }
    }

    fn carry_out(&mut self, order: Order) {
        match order {
            Order::Start(plan) => {
                let reads = plan.number == 0 && plan.placement.host_of(0) == self.host;
                let input = reads.then(|| self.input.open()).transpose().map_err(Failure::from);
                let outcome = input.and_then(|input| self.local.start(&plan, self.host, input));
                let outcome = outcome.map_err(|failure| failure.of(&format!("on host {}", self.name)));
                self.report(Report::Started(plan.number, outcome));
            }
            Order::Cancel(job) => self.local.cancel(job),
            Order::Reply(connection, reply) => self.local.reply(connection, reply),
            Order::Close(connection) => self.local.sockets.close(connection),
            Order::Ask(question) => {
                self.local.questions.ask(question).into_iter().for_each(|answer| self.report(Report::Answer(answer)));
            }
            Order::Signal(number) => {
                let Some(signal) = Signal::from_named_raw(number) else { return };
                self.is_stopped = signal == Signal::TSTP;
                self.tree.set_stopped(self.is_stopped);
                self.local.signal(signal);
            }
            Order::Input(bytes) => self.input.offer(bytes),
            Order::Hold(is_held) => self.is_held = is_held,
            Order::Finish => {
                self.tree.finish();
                self.kill_at = Some(Instant::now() + self.local.manner.grace);
            }
            Order::Alive | Order::Setup(_) => {}
        }
    }

    /// What the ranks have printed goes first, as it may explain an abort or an exit.
    fn pass_requests(&mut self) {
        let requests = self.local.sockets.receive();
        if !self.is_held {
            self.local.output.read();
            self.pass_output();
        }
        match requests {
            Ok(requests) => requests.into_iter().for_each(|(id, request)| self.report(Report::Request(id, request))),
            Err(failure) => self.report(Report::Failed(failure)),
        }
    }

    fn pass_output(&mut self) {
        for (destination, bytes) in self.local.output.sink.take() {
            self.report(Report::Output(destination, bytes));
        }
        self.parent.flush();
    }

    fn report(&mut self, report: Report) {
        self.parent.queue(&link::encode(&(self.host, report)));
    }
}
