//! The solver of `heat.c`.
//!
//! ```sh
//! cargo build --release --example heat && mpiexec -n 4 target/release/examples/heat
//! ```

use tern_mpi::SystemOperation;

const SIDE: usize = 48;
const TOLERANCE: f64 = 1e-4;

fn main() -> tern_mpi::Result<()> {
    let universe = tern_mpi::initialize()?;
    let world = universe.world();
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    assert!(ranks <= SIDE, "there are more ranks than rows");
    let line = world.create_cartesian_communicator(&[ranks], &[false])?.expect("all ranks fit");
    let (above, below) = line.shift(0, 1)?;
    let first = SIDE * rank / ranks;
    let rows = SIDE * (rank + 1) / ranks - first;
    let mut now = vec![[0.0; SIDE + 2]; rows + 2];
    if rank == 0 {
        now[0].fill(1.0);
    }
    let mut next = now.clone();

    let (mut steps, mut change) = (0, f64::INFINITY);
    while change > TOLERANCE {
        let [top, own @ .., bottom] = &mut now[..] else { unreachable!() };
        tern_mpi::scope(|scope| {
            above.immediate_receive_into(scope, top)?;
            below.immediate_receive_into(scope, bottom)?;
            above.immediate_send(scope, &own[0])?;
            below.immediate_send(scope, &own[rows - 1])?;
            Ok(())
        })?;
        change = 0.0;
        for i in 1..=rows {
            for j in 1..=SIDE {
                next[i][j] = ((now[i - 1][j] + now[i + 1][j]) + (now[i][j - 1] + now[i][j + 1])) / 4.0;
                change = change.max(next[i][j] - now[i][j]);
            }
        }
        change = line.all_reduce(change, SystemOperation::max())?;
        std::mem::swap(&mut now, &mut next);
        steps += 1;
    }

    if (first + 1..=first + rows).contains(&(SIDE / 2)) {
        println!("after {steps} steps the middle is at {:.12}", now[SIDE / 2 - first][SIDE / 2]);
    }
    Ok(())
}
