//! Many ranks in one thread, with tiny rings, and a seeded choice of who runs next.

#[path = "../../transport/tests/support/mod.rs"]
mod support;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tern_datatype::Buffer;
use tern_error::Class;
use tern_messaging::{
    Active, ActiveMessage, Channel, ContextId, Contexts, Engine, Geometry, Handler, Host, LaneId, Members, Mode,
    Options, Pattern, Payload, Plane::Application, Replier, Service, Status, Ticket,
};
use tern_pmi::{JobId, ProcessId};

struct Job(JobId, u32);

impl Members for Job {
    fn size(&self) -> u32 {
        self.1
    }

    fn process(&self, rank: u32) -> ProcessId {
        ProcessId { job: self.0, rank }
    }
}

fn channels(ranks: u32, nodes: u32) -> Vec<Channel> {
    let channel = |host: Host| {
        let ProcessId { job, rank } = host.me();
        let engine = Engine::new(host, Options { crowded: false, spin: Duration::from_micros(100) }).unwrap();
        let context = engine.reserve_context().unwrap();
        let contexts = Contexts::Same(context.id());
        Channel::new(engine, LaneId::wrapping(1), context, rank, Box::new(Job(job, ranks)), contexts).unwrap()
    };
    support::hosts(Geometry { ranks, inbox_slots: 8, inbox_bytes: 128 << 10 }, nodes).into_iter().map(channel).collect()
}

fn buffer(bytes: &mut [u8]) -> Buffer {
    // SAFETY: each test keeps its vectors until their operations complete.
    unsafe { Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()) }
}

/// Starts with the message's number among those from its sender to its receiver.
fn contents(number: u32, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(number.into()).fill(&mut bytes);
    bytes.iter_mut().zip(number.to_le_bytes()).for_each(|(byte, digit)| *byte = digit);
    bytes
}

fn poll_all(channels: &[Channel]) {
    (0..200).for_each(|_| channels.iter().for_each(Channel::poll));
}

/// The rank, its ticket and its buffer, and for a receive, the status and the number of the message that it must get.
type Pending = (usize, Ticket, Vec<u8>, Option<(Status, u32)>);

const LENGTHS: [Range<usize>; 5] = [0..1, 0..48, 0..48, 3000..20_000, 10_000..100_000];

#[test]
fn every_message_reaches_the_right_receive_in_order() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let channels = channels(random.u32(1..6), [1, 1, 2, 5][seed as usize % 4]);
        let ranks = channels.len();
        // By receiver and sender: the tag and length of each message sent, and how many of them have a receive.
        let mut sent = vec![vec![Vec::<(u32, usize)>::new(); ranks]; ranks];
        let mut claimed = vec![vec![Vec::<bool>::new(); ranks]; ranks];
        let mut pending: Vec<Pending> = Vec::new();
        let (mut to_send, mut to_receive) = (400, 400);
        for _ in 0..1_000_000 {
            let (at, other) = (random.usize(..ranks), random.usize(..ranks));
            match random.u8(..5) {
                0 if to_send > 0 => {
                    let (tag, length) = (random.u32(..3), random.usize(LENGTHS[random.clone().usize(..5)].clone()));
                    let mut data = contents(sent[other][at].len() as u32, length);
                    let mode = if random.u8(..4) == 0 { Mode::Synchronous } else { Mode::Standard };
                    let ticket =
                        channels[at].start_send(Application, other as u32, tag, buffer(&mut data), mode).unwrap();
                    pending.extend(ticket.map(|ticket| (at, ticket, data, None)));
                    sent[other][at].push((tag, length));
                    claimed[other][at].push(false);
                    to_send -= 1;
                }
                1 => {
                    let tag = Some(random.u32(..4)).filter(|&tag| tag < 3);
                    let fits = |&number: &usize| {
                        !claimed[at][other][number] && tag.is_none_or(|tag| tag == sent[at][other][number].0)
                    };
                    let Some(number) = (0..sent[at][other].len()).find(fits) else { continue };
                    let (its_tag, bytes) = sent[at][other][number];
                    let mut room = vec![0xee; bytes + 5];
                    let wanted = Pattern::new(Some(other as u32), tag);
                    let ticket = channels[at].start_receive(Application, wanted, buffer(&mut room)).unwrap();
                    let status = Status { source: other as u32, tag: its_tag, bytes, cancelled: false };
                    pending.push((at, ticket, room, Some((status, number as u32))));
                    claimed[at][other][number] = true;
                    to_receive -= 1;
                }
                2 => {
                    channels[at].engine().host().connect_calls();
                    channels[at].poll();
                }
                _ if !pending.is_empty() => {
                    let index = random.usize(..pending.len());
                    let Some(done) = channels[pending[index].0].engine().completion(pending[index].1, false) else {
                        continue;
                    };
                    let (status, (_, _, room, expected)) = (done.into_result().unwrap(), pending.swap_remove(index));
                    if let Some((expected, number)) = expected {
                        assert_eq!(status, expected, "seed {seed}");
                        assert!(room == [contents(number, status.bytes), vec![0xee; 5]].concat(), "seed {seed}");
                    }
                }
                _ if to_receive == 0 => break,
                _ => {}
            }
        }
        assert_eq!((to_receive, pending.len()), (0, 0), "seed {seed} did not finish");
    }
}

#[test]
fn a_flood_is_held_back_and_nothing_is_lost() {
    let channels = channels(2, 1);
    let mut data = contents(1, 4000);
    let mut send = || channels[0].start_send(Application, 1, 0, buffer(&mut data), Mode::Standard).unwrap();
    let tickets: Vec<_> = (0..3000).filter_map(|_| send()).collect();
    let unfinished = || tickets.iter().filter(|&&it| channels[0].engine().completion(it, true).is_none()).count();
    (0..20).for_each(|_| poll_all(&channels));
    assert!((1900..2100).contains(&unfinished()), "{} sends wait, with 4 MiB of credit", unfinished());
    let mut rooms = vec![vec![0; 4000]; 3000];
    for room in &mut rooms {
        channels[1].start_receive(Application, Pattern::new(None, None), buffer(room)).unwrap();
    }
    (0..20).for_each(|_| poll_all(&channels));
    assert_eq!(unfinished(), 0);
    assert!(rooms.iter().all(|room| *room == contents(1, 4000)));
}

#[test]
fn a_long_message_is_truncated_to_its_buffer() {
    let channels = channels(2, 1);
    for length in [10, 10_000, 100_000] {
        let (mut data, mut room) = (contents(9, length), vec![0; length]);
        channels[0].start_send(Application, 1, 5, buffer(&mut data), Mode::Standard).unwrap();
        let ticket = channels[1].start_receive(Application, Pattern::exact(0, 5), buffer(&mut room[..7])).unwrap();
        poll_all(&channels);
        assert_eq!(channels[1].engine().wait(ticket).into_result().unwrap_err().class(), Class::Truncate);
        assert!(room[..7] == data[..7] && room[7..].iter().all(|&byte| byte == 0));
    }
}

#[test]
fn an_unmatched_send_can_be_cancelled_and_a_held_one_cannot() {
    let channels = channels(2, 1);
    let cases = [(0, false), (10_000, false), (100_000, false), (0, true), (100_000, true)];
    for ((length, held), mode) in cases.into_iter().flat_map(|case| [(case, Mode::Standard), (case, Mode::Synchronous)])
    {
        let (mut data, mut room) = (contents(3, length), vec![0; length]);
        let ticket = channels[0].start_cancellable_send(1, 0, buffer(&mut data), mode).unwrap();
        poll_all(&channels);
        let message = held.then(|| channels[1].probe_and_hold(Application, Pattern::exact(0, 0)).unwrap().unwrap().0);
        channels[0].engine().cancel(ticket).unwrap();
        poll_all(&channels);
        message.inspect(|&message| channels[1].engine().receive_held(message, buffer(&mut room)).unwrap());
        poll_all(&channels);
        assert_eq!(channels[0].engine().completion(ticket, false).unwrap().status.cancelled, !held);
        assert_eq!(channels[1].probe(Application, Pattern::new(None, None)), None);
        assert!(!held || room == data);
    }
}

/// Gathers what it is sent, and answers each message.
struct Collector(Mutex<Vec<u8>>, ContextId);

impl Handler for Collector {
    fn handle(&self, message: ActiveMessage<'_>, replier: &mut Replier<'_>) {
        let mut bytes = self.0.lock().unwrap();
        assert!(message.offset == bytes.len() && message.offset.is_multiple_of(12));
        bytes.extend(message.data);
        if message.is_last && message.header == b"ask" {
            let answer = Active { header: b"tell", data: Payload::Owned(bytes.clone()), granule: 12 };
            replier.answer(replier.asker(), self.1, 1, answer);
        }
    }
}

#[test]
fn the_service_thread_works_for_a_rank_that_makes_no_calls() {
    [1, 2].into_iter().for_each(serve_a_silent_rank);
}

fn serve_a_silent_rank(nodes: u32) {
    let channels = channels(2, nodes);
    let _services: Vec<_> = channels.iter().map(|it| Service::start(it.engine().clone(), None).unwrap()).collect();
    let collectors = [(); 2].map(|()| Arc::new(Collector(Mutex::default(), channels[0].contexts().of(0))));
    channels.iter().zip(&collectors).for_each(|(channel, collector)| channel.set_handler(collector.clone()));
    let (mut data, mut room) = (contents(4, 1_200_000), vec![0; 1_200_000]);

    channels[1].start_send(Application, 0, 0, buffer(&mut data), Mode::Standard).unwrap();
    channels[0].receive(Application, Pattern::exact(1, 0), buffer(&mut room)).into_result().unwrap();
    assert!(room == data);

    let question = Active { header: b"ask", data: Payload::Borrowed(buffer(&mut data)), granule: 12 };
    channels[0].send_active(1, question, true).unwrap();
    channels[0].wait_until(|| (*collectors[0].0.lock().unwrap() == data).then_some(()));

    // A backlog of short messages, of which the receiver cannot know.
    for tag in 0..2000 {
        channels[1].start_send(Application, 0, tag, Buffer::empty(), Mode::Standard).unwrap();
    }
    let last = channels[0].receive(Application, Pattern::new(None, Some(1999)), Buffer::empty());
    assert_eq!(last.into_result().unwrap().source, 1);
}
