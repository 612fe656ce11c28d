//! Shares its MPI with the library that is built from `shared.c`. Two ranks.

use std::ffi::c_int;

#[link(name = "shared")]
unsafe extern "C" {
    fn library_sum(comm: c_int, number: c_int, reversed: &mut c_int) -> c_int;
}

fn main() -> tern_mpi::Result<()> {
    let universe = tern_mpi::initialize()?;
    for comm in [universe.world(), &universe.world().duplicate()?] {
        if comm.rank() == 0 {
            comm.process_at_rank(1).send(&40)?;
        }
        let mut raw = 0;
        // SAFETY: the handles are valid, and there is one thread.
        let (sum, reversed) = unsafe { (library_sum(comm.as_raw()?, 1, &mut raw), universe.duplicate_raw(raw)?) };
        assert_eq!(reversed.rank(), 1 - comm.rank());
        println!("the sum is {sum}");
    }
    Ok(())
}
