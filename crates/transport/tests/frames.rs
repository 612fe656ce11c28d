//! What any transport must do, tried on ports that share one thread.
#![cfg(not(loom))]

mod support;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tern_pmi::ProcessId;
use tern_system::{counters, settings};
use tern_transport::{Geometry, Host, KINDS, Label, Port, Segment};

/// Small rings, so that they wrap and fill all the time.
fn job(ranks: u32, nodes: u32) -> Vec<Arc<Host>> {
    support::hosts(Geometry { ranks, inbox_slots: 16, inbox_bytes: 32 << 10 }, nodes)
        .into_iter()
        .map(Arc::new)
        .collect()
}

fn contents(number: u32, length: usize) -> Vec<u8> {
    (0..length).map(|index| (index as u32).wrapping_mul(31).wrapping_add(number) as u8).collect()
}

fn send(port: &mut Port, to: ProcessId, number: u32, length: usize) -> bool {
    let (peer, data) = (port.connect(to).unwrap(), contents(number, length));
    // SAFETY: the frame has room for `length` bytes.
    let fill = |frame: *mut u8| unsafe { frame.copy_from_nonoverlapping(data.as_ptr(), length) };
    port.send(
        peer,
        (number % u32::from(KINDS)) as u8,
        Label { word: number, key: u64::from(!number) << 32 | length as u64 },
        length,
        fill,
    )
}

/// Checks the next frame against itself, and gives its sender and number.
fn receive(port: &mut Port) -> Option<(ProcessId, u32)> {
    port.ask_network_next();
    let frame = port.receive()?;
    let (number, length, inverse) = (frame.label.word, frame.label.key as u32, (frame.label.key >> 32) as u32);
    assert_eq!((inverse, u32::from(frame.kind())), (!number, number % u32::from(KINDS)));
    assert_eq!(frame.payload(), contents(number, length as usize));
    let sender = port.process(frame.peer);
    port.release(frame);
    Some((sender, number))
}

#[test]
fn frames_arrive_whole_and_in_order_on_every_path() {
    // With 20 ranks some pairs are promoted and some find no seat.
    for (seed, ranks, nodes) in [(1, 1, 1), (2, 2, 1), (3, 2, 1), (4, 3, 1), (5, 20, 1), (6, 2, 2), (7, 6, 3)] {
        let (mut random, hosts) = (fastrand::Rng::with_seed(seed), job(ranks, nodes));
        let mut ports: Vec<_> = hosts.iter().map(|host| Port::new(host.clone(), 3).unwrap()).collect();
        let mut sent = vec![vec![0; hosts.len()]; hosts.len()];
        let mut received = sent.clone();
        let mut take = |ports: &mut [Port], at: usize| {
            let (sender, number) = receive(&mut ports[at])?;
            assert_eq!(number, received[sender.rank as usize][at], "seed {seed}");
            received[sender.rank as usize][at] += 1;
            Some(())
        };
        for _ in 0..30_000 {
            let (from, to) = (random.usize(..hosts.len()), random.usize(..hosts.len()));
            let burst = if random.u32(..200) == 0 { 400 } else { 1 };
            for _ in 0..burst {
                let longest = [16, 16, 16, 48, 48, 300, 12_000][random.usize(..if burst > 1 { 5 } else { 7 })];
                sent[from][to] +=
                    u32::from(send(&mut ports[from], hosts[to].me(), sent[from][to], random.usize(..=longest)));
            }
            hosts[to].connect_calls();
            let most = [0, 1, 1000][random.usize(..3)];
            (0..most).map_while(|_| take(&mut ports, to)).count();
        }
        while !ports.iter().all(Port::is_delivered) {
            (0..hosts.len()).for_each(|at| while take(&mut ports, at).is_some() {});
        }
        (0..hosts.len()).for_each(|at| while take(&mut ports, at).is_some() {});
        assert_eq!(received, sent, "seed {seed}");
    }
    // `cargo xtask rdma` runs this suite with the setting. A host that has a device uses it in any case.
    assert!(settings::TRANSPORTS.get() != "verbs" || counters::VERBS_CONNECTIONS.get() == 2 + 6 * 4);
}

#[test]
fn a_port_reaches_another_job_and_forgets_it_when_it_ends() {
    let (own, done) = (job(1, 1).remove(0), AtomicBool::new(false));
    let mut port = Port::new(own.clone(), 0).unwrap();
    // More jobs than there are seats for pairs, so that seats and blocks are used again.
    for _ in 0..20 {
        let other = job(2, 1).remove(1);
        let mut other_port = Port::new(other.clone(), 0).unwrap();
        done.store(false, Relaxed);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    _ = (own.answer_doorbell(), other.answer_doorbell());
                    std::thread::yield_now();
                }
            });
            for number in 0..100 {
                assert!(send(&mut port, other.me(), number, 8));
                assert_eq!(receive(&mut other_port), Some((own.me(), number)));
                assert!(send(&mut other_port, own.me(), number, 100));
                assert_eq!(receive(&mut port), Some((other.me(), number)));
            }
            done.store(true, Relaxed);
        });
        assert!(send(&mut other_port, own.me(), 7, 8));
        other.depart();
        assert_eq!(port.spent_peers(), [], "a frame is still to be read");
        assert_eq!(receive(&mut port), Some((other.me(), 7)));
        let [spent] = port.spent_peers()[..] else { panic!("the peer has ended") };
        assert_eq!(spent.index(), 0);
        port.forget(spent);
    }
}

#[test]
fn a_segment_is_shared_until_its_last_user_drops_it() {
    let hosts = job(2, 1);
    let first = Segment::create(&hosts[0], 100_000, 2).unwrap();
    let name = first.name();
    // SAFETY: the offset is within the segment, and only this thread uses it.
    unsafe { first.start().add(99_999).write(42) };
    drop(first);
    // SAFETY: as above.
    let last_byte = |segment: Segment| unsafe { segment.start().add(99_999).read() };
    assert_eq!(last_byte(Segment::open(&hosts[1], name).unwrap()), 42);
    assert_eq!(last_byte(Segment::open(&hosts[1], name).unwrap()), 0);
    assert!(Segment::create(&hosts[0], 1 << 50, 1).is_err());
}

#[test]
fn strangers_at_a_port_neither_get_in_nor_keep_a_peer_out() {
    let hosts = job(2, 2);
    let mut ports: Vec<_> = hosts.iter().map(|host| Port::new(host.clone(), 0).unwrap()).collect();
    let address = (Ipv4Addr::LOCALHOST, hosts[1].listen(true).unwrap().port);
    let mut random = fastrand::Rng::with_seed(1);
    let stranger = |number| {
        let mut socket = TcpStream::connect(address).unwrap();
        // The rest stay silent.
        if number % 2 == 0 {
            socket.write_all(&(0..number + 80).map(|_| random.u8(..)).collect::<Vec<_>>()).unwrap();
        }
        hosts[1].connect_calls();
        socket
    };
    let strangers: Vec<_> = (0..400).map(stranger).collect();
    assert!(send(&mut ports[0], hosts[1].me(), 5, 100));
    let turn = || {
        hosts.iter().for_each(|host| _ = host.connect_calls());
        assert_eq!(receive(&mut ports[0]), None);
        receive(&mut ports[1])
    };
    assert_eq!(std::iter::repeat_with(turn).take(1_000_000).flatten().next(), Some((hosts[0].me(), 5)));
    // One that sent garbage, and the oldest silent one, were told no more than a nonce and then hung up on.
    for mut socket in &strangers[..2] {
        let mut told = Vec::new();
        _ = socket.read_to_end(&mut told);
        assert!(told.len() <= 16);
    }
}
