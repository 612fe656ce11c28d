//! The safe interface, on several ranks.

use tern_mpi::{
    Bool, Class, Communicator, Equivalence, File, LockType, Position, Result, SystemOperation, UserOperation, scope,
};

const SUM: SystemOperation = SystemOperation::sum();

/// The compiler reorders its fields, and pads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Equivalence)]
struct Particle {
    species: u8,
    position: [[f64; 2]; 2],
    charge: Pair<i16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Equivalence)]
struct Pair<T>(T, T);

fn particle(seed: i32) -> Particle {
    Particle { species: seed as u8, position: [[seed.into(), 0.5], [1.5, 2.5]], charge: Pair(-1, seed as i16) }
}

fn ring(world: &Communicator) -> (i32, i32) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

fn class<T>(outcome: Result<T>) -> Option<Class> {
    outcome.err().map(|error| error.class())
}

#[tern_mpi::test(ranks(1, 3))]
fn messages_of_any_length_go_round(world: &Communicator) -> Result<()> {
    let (previous, next) = ring(world);
    for length in [0, 1, 100, 100_000] {
        let sent: Vec<_> = (0..length).map(|index| particle(world.rank() + index)).collect();
        let (received, status) = scope(|scope| {
            world.process_at_rank(next).immediate_send_with_tag(scope, &sent, length)?;
            assert_eq!(world.any_process().probe()?.count::<Particle>(), Some(sent.len()));
            world.any_process().receive_vec::<Particle>()
        })?;
        assert!(received.into_iter().eq((0..length).map(|index| particle(previous + index))));
        assert_eq!((status.source_rank(), status.tag()), (Some(previous), Some(length)));
    }
    Ok(())
}

#[tern_mpi::test]
#[allow(clippy::forget_non_drop, reason = "that it has no destructor to skip is the point")]
fn a_forgotten_request_is_waited_for(world: &Communicator) -> Result<()> {
    let (other, sent) = (world.process_at_rank(1 - world.rank()), vec![world.rank(); 1 << 20]);
    let mut received = vec![-1; sent.len()];
    scope(|scope| {
        std::mem::forget(other.immediate_receive_into(scope, &mut received)?);
        std::mem::forget(other.immediate_synchronous_send(scope, &sent)?);
        Ok(())
    })?;
    assert!(received.iter().all(|&value| value == 1 - world.rank()));
    Ok(())
}

#[tern_mpi::test]
fn requests_give_their_buffers_back(world: &Communicator) -> Result<()> {
    let (other, [mut never, mut ball]) = (world.process_at_rank(1 - world.rank()), [0_u64; 2]);
    scope(|scope| {
        let mut requests = vec![other.immediate_receive_into_with_tag(scope, &mut never, 1)?];
        let mut ball = &mut ball;
        for round in 0..100_u64 {
            requests.push(other.immediate_receive_into_with_tag(scope, ball, 0)?);
            other.send(&round)?;
            assert_eq!(tern_mpi::wait_any(&requests)?, Some(1));
            (ball, _) = requests.remove(1).wait_for_data()?;
            assert_eq!(*ball, round);
        }
        assert!(!requests[0].test());
        requests[0].cancel()?;
        assert!(requests.remove(0).wait()?.is_cancelled());
        Ok(())
    })
}

#[tern_mpi::test(ranks = 1)]
fn mistakes_are_errors(world: &Communicator) -> Result<()> {
    let me = world.this_process();
    assert_eq!(class(world.process_at_rank(1).send(&0)), Some(Class::Rank));
    assert_eq!(class(world.process_at_rank(-1).receive::<i32>()), Some(Class::Rank));
    assert_eq!(class(world.any_process().send(&0)), Some(Class::Rank));
    assert_eq!(class(me.send_with_tag(&0, -1)), Some(Class::Tag));
    assert_eq!(class(world.all_gather_into(&0, &mut [0; 2])), Some(Class::Count));
    assert_eq!(class(world.all_gather_varcount_into(&0, &mut [0], &[1, 0])), Some(Class::Count));
    assert_eq!(class(me.gather_into(&0)), Some(Class::Root));
    assert_eq!(class(world.all_reduce(particle(0), SUM)), Some(Class::Op));
    assert_eq!(class(world.neighbor_all_gather_into(&0, &mut [0])), Some(Class::Topology));
    assert_eq!(class(File::open(world, "/no/such/file")), Some(Class::NoSuchFile));
    assert_eq!(class(tern_mpi::initialize()), Some(Class::Other));
    (0..4).try_for_each(|_| me.send(&[2_u8; 3]))?;
    assert_eq!(class(me.receive::<u8>()), Some(Class::Truncate));
    assert_eq!(class(me.receive::<u32>()), Some(Class::Type));
    assert_eq!(class(me.receive_vec::<u16>()), Some(Class::Type));
    assert!(me.receive::<[Bool; 3]>()?.0.into_iter().all(bool::from));

    // A scope that fails gives up its receive, and one that does not tells of a failure that nobody waited for.
    let mut byte = 0_u8;
    let mut attempt = |tag| scope(|scope| me.immediate_receive_into(scope, &mut byte).and(me.send_with_tag(&0, tag)));
    assert_eq!([class(attempt(-1)), class(attempt(0))], [Some(Class::Tag), Some(Class::Truncate)]);
    Ok(())
}

/// The rounds outlast the calls that a communicator makes before it has shared memory.
#[tern_mpi::test(ranks(1, 2, 3))]
fn collectives_give_what_a_serial_program_would(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (ranks, root) = (size as usize, world.process_at_rank(size - 1));
    let (is_root, all, total) = (rank == size - 1, Vec::from_iter(0..size), size * (size - 1) / 2);
    let (counts, own) = (Vec::from_iter(0..ranks), vec![rank; rank as usize]);
    let staircase: Vec<_> = (0..size).flat_map(|rank| vec![rank; rank as usize]).collect();
    for round in 0..40 {
        let (mut value, mut each, mut steps) = (-1, vec![-1; ranks], vec![-1; staircase.len()]);
        let mut shared = if is_root { (round, particle(round)) } else { Default::default() };
        root.broadcast_into(&mut shared.0).and(root.broadcast_into(&mut shared.1))?;
        assert_eq!(shared, (round, particle(round)));
        assert_eq!(world.all_reduce([rank, round], SUM)?, [total, round * size]);
        assert_eq!(world.all_reduce(Pair(1.0, 2.0), SUM)?, Pair(size.into(), 2.0 * f64::from(size)));
        assert_eq!(bool::from(world.all_reduce(Bool::from(rank == 0), SystemOperation::logical_and())?), size == 1);
        world.all_gather_into(&rank, &mut each)?;
        assert_eq!(each, all);
        world.all_to_all_into(&Vec::from_iter((0..size).map(|to| 10 * rank + to)), &mut each)?;
        assert!(each.iter().copied().eq((0..size).map(|from| 10 * from + rank)));
        world.all_gather_varcount_into(&own, &mut steps, &counts)?;
        assert_eq!(std::mem::replace(&mut steps, vec![-1; staircase.len()]), staircase);
        world.all_to_all_varcount_into(&own.repeat(ranks), &mut steps, &vec![own.len(); ranks], &counts)?;
        assert_eq!(std::mem::replace(&mut steps, vec![-1; staircase.len()]), staircase);
        world.reduce_scatter_block_into(&all, &mut value, SUM)?;
        assert_eq!(value, rank * size);
        let mut part = vec![-1; own.len()];
        world.reduce_scatter_into(&staircase, &mut part, &counts, SUM)?;
        assert_eq!(part, vec![rank * size; own.len()]);
        world.scan_into(&1, &mut value, SUM)?;
        assert_eq!(value, rank + 1);
        world.exclusive_scan_into(&1, &mut value, SUM)?;
        assert!(value == rank || rank == 0);
        if is_root {
            root.reduce_into_root(&rank, &mut value, SUM)?;
            root.gather_into_root(&rank, &mut each).and(root.gather_varcount_into_root(&own, &mut steps, &counts))?;
            assert_eq!((value, &each, &steps), (total, &all, &staircase));
            root.scatter_into_root(&all, &mut value)
                .and(root.scatter_varcount_into_root(&steps, &mut part, &counts))?;
        } else {
            root.reduce_into(&rank, SUM)?;
            root.gather_into(&rank).and(root.gather_varcount_into(&own))?;
            root.scatter_into(&mut value).and(root.scatter_varcount_into(&mut part))?;
        }
        assert_eq!((value, &part), (rank, &own));
        let mut news = if is_root { round } else { -1 };
        scope(|scope| {
            world.immediate_barrier(scope)?;
            root.immediate_broadcast_into(scope, &mut news)?;
            let (sum, _) = world.immediate_all_reduce_into(scope, &rank, &mut value, SUM)?.wait_for_data()?;
            assert_eq!(*sum, total);
            Ok(())
        })?;
        assert_eq!(news, round);
    }
    Ok(())
}

#[tern_mpi::test(ranks = 4)]
fn a_closure_reduces_in_rank_order(world: &Communicator) -> Result<()> {
    let base = 10;
    let append = UserOperation::associative(move |left: Pair<u32>, right| {
        Pair(left.0 * u32::pow(base, right.1) + right.0, left.1 + right.1)
    });
    let mut digits = vec![Pair(world.rank() as u32 + 1, 1); 50_000];
    scope(|scope| world.immediate_all_reduce_in_place(scope, &mut digits, &append).map(drop))?;
    assert!(digits.iter().all(|&number| number == Pair(1234, 4)));
    let heaviest =
        UserOperation::commutative(|left: Particle, right| if left.species > right.species { left } else { right });
    assert_eq!(world.all_reduce([particle(world.rank()); 3], &heaviest)?, [particle(3); 3]);
    Ok(())
}

#[tern_mpi::test(ranks = 5)]
fn ranks_are_split_and_arranged(world: &Communicator) -> Result<()> {
    let (rank, (previous, next)) = (world.rank(), ring(world));
    let even = world.split_by_color_with_key((rank % 2 == 0).then_some(0), -rank)?;
    assert_eq!(even.map(|even| (even.size(), even.rank())), (rank % 2 == 0).then_some((3, 2 - rank / 2)));
    let pair = world.group().include(&[3, 1])?;
    assert_eq!(world.split_by_subgroup(&pair)?.map(|pair| pair.rank()), world.group().translate_rank(rank, &pair));
    assert_eq!((world.split_shared(0)?.size(), world.group().difference(&pair).size()), (5, 3));

    let mut received = -1;
    world.create_graph_communicator(&[previous], &[next])?.neighbor_all_to_all_into(&rank, &mut received)?;
    assert_eq!(received, previous);
    let Some(grid) = world.create_cartesian_communicator(&tern_mpi::balanced_dimensions::<2>(4)?, &[false, true])?
    else {
        assert_eq!(rank, 4);
        return Ok(());
    };
    let mut around = [-1; 4];
    grid.neighbor_all_gather_into(&rank, &mut around)?;
    assert_eq!(around, if rank < 2 { [-1, rank + 2, rank ^ 1, rank ^ 1] } else { [rank - 2, -1, rank ^ 1, rank ^ 1] });
    assert_eq!((grid.rank_to_coordinates(2)?, grid.coordinates_to_rank(&[1, -1])?), (vec![1, 0], 3));
    assert_eq!(grid.subgroup(&[false, true])?.all_reduce(rank, SUM)?, if rank < 2 { 1 } else { 5 });
    Ok(())
}

#[tern_mpi::test]
fn threads_use_their_own_communicators(world: &Communicator) -> Result<()> {
    let copies = (0..3).map(|_| world.duplicate()).collect::<Result<Vec<_>>>()?;
    let work = |own: Communicator| move || (0..200).try_fold(0, |_, round| own.all_reduce(round, SUM));
    let threads: Vec<_> = copies.into_iter().map(|own| std::thread::spawn(work(own))).collect();
    threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), Ok(2 * 199)));
    Ok(())
}

#[tern_mpi::test(ranks(1, 3))]
fn windows_are_reached_in_epochs(world: &Communicator) -> Result<()> {
    let (rank, size, (previous, next)) = (world.rank(), world.size(), ring(world));
    let mut particles = world.allocate_window::<Particle>(3)?;
    particles.local_mut()[0] = particle(100 + rank);
    let (own, mut theirs) = (particle(rank), Particle::default());
    particles.fence(|access| access.put(&own, next, 2).and(access.get(&mut theirs, next, 0)))?;
    assert_eq!(
        (&particles.local()[1..], theirs),
        (&[Particle::default(), particle(previous)][..], particle(100 + next))
    );
    assert_eq!(class(particles.fence(|access| access.put(&own, next, 3))), Some(Class::RmaRange));

    let mut counters = world.allocate_window::<i32>(if rank == 0 { 3 } else { 0 })?;
    let (ticket, has_won) = counters.passive(|ranks| {
        ranks.lock(LockType::Exclusive, 0, |first| {
            let mut count = 0;
            first.get(&mut count, 2).and(first.accumulate(&1, 2, SUM))?;
            assert_eq!(first.fetch_and_op(1, 0, SUM)?, count);
            Ok((count, first.compare_and_swap(0, rank + 1, 1)? == 0))
        })
    })?;
    assert_eq!(world.all_reduce([1 << ticket, has_won.into()], SUM)?, [(1 << size) - 1, 1]);
    assert!(rank > 0 || counters.local()[0] == size);
    Ok(())
}

#[tern_mpi::test(ranks = 3)]
fn a_file_holds_the_ranks_blocks(world: &Communicator) -> Result<()> {
    let (rank, job) = (world.rank(), world.all_reduce(std::process::id(), SystemOperation::max())?);
    let path = format!("{}/blocks-{job}", env!("CARGO_TARGET_TMPDIR"));
    let mut file = File::create(world, &path)?;
    file.write_all(Position::Shared, &(rank as u8))?;
    file.set_block_view::<Particle>(3, &[2, 3], &[2, 1], &[0, rank as usize])?;
    file.write_all(Position::Own, &[particle(rank), particle(3 + rank)])?;
    file.close()?;
    let (mut file, mut header, mut particles) = (File::open(world, &path)?, [9_u8; 3], [Particle::default(); 8]);
    file.read(Position::At(0), &mut header)?;
    file.set_view::<Particle>(3)?;
    assert_eq!(file.read_all(Position::At(0), &mut particles)?.count::<Particle>(), Some(6));
    assert_eq!((header, &particles[..6], file.size()?), ([0, 1, 2], &[0, 1, 2, 3, 4, 5].map(particle)[..], 3 + 6 * 37));
    drop(file);
    world.barrier()?;
    if rank == 0 {
        std::fs::remove_file(path).unwrap();
    }
    Ok(())
}

#[tern_mpi::test(ranks = 3)]
#[should_panic = "rank 1 of 3 has failed"]
fn one_failing_rank_fails_the_test(world: &Communicator) -> Result<()> {
    assert_ne!(world.rank(), 1);
    world.barrier()
}

#[tern_mpi::test(ranks = 1)]
#[should_panic = "rank 0 of 1 has failed"]
fn a_panic_cannot_free_a_buffer_in_flight(world: &Communicator) {
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut inbox = vec![0_u8; 8];
        scope::<()>(|scope| world.any_process().immediate_receive_into(scope, &mut inbox).map(|_| panic!()))
    }));
}
