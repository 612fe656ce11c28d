//! Files.

use std::cell::Cell;
use std::ffi::CString;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use tern_datatype::{Combiner, Datatype, Order, Slice, Typed};
use tern_error::{Result, ensure, error};
use tern_io::{Access, AccessMode, Coordination, Direction, Positioning};
use tern_runtime::info::Info;

use crate::data::Span;
use crate::universe::{Running, or_abort};
use crate::{Buffer, Communicator, Equivalence, Status};

/// A file that all ranks of a communicator have open. Dropping it closes it, which is collective.
///
/// ```
/// use tern_mpi::{AccessMode, File, Position};
///
/// # let universe = tern_mpi::initialize()?;
/// # let world = universe.world();
/// # let path = std::env::temp_dir().join(format!("tern-{}", std::process::id()));
/// let mode = AccessMode { reads: true, writes: true, create: true, delete_on_close: true, ..AccessMode::default() };
/// let mut file = File::open_with(world, path, mode, &[])?;
/// // Each rank has two columns of a matrix with three rows.
/// let (rank, ranks) = (world.rank() as usize, world.size() as usize);
/// file.set_block_view::<f32>(0, &[3, 2 * ranks], &[3, 2], &[0, 2 * rank])?;
/// file.write_all(Position::At(0), &[[rank as f32; 2]; 3])?;
/// file.sync()?;
/// assert_eq!(file.size()?, 4 * 6 * ranks as u64);
/// file.close()?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
pub struct File {
    inner: Arc<tern_io::File>,
    is_open: bool,
    _running: Arc<Running>,
    one_thread: PhantomData<Cell<()>>,
}

/// Where in a file's view a call starts.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// After so many of the view's items, which are bytes until a view is set.
    At(u64),
    /// After this rank's last call that had this position.
    Own,
    /// After any rank's last call that had this position. In a collective call the ranks follow each other in order.
    Shared,
}

impl File {
    /// Opens a file for reading. Collective.
    pub fn open(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(comm, path, AccessMode { reads: true, ..AccessMode::default() }, &[])
    }

    /// Opens a file for reading and writing, and empties it or makes it. Collective.
    pub fn create(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        let mode = AccessMode { reads: true, writes: true, create: true, ..AccessMode::default() };
        let file = Self::open_with(comm, path, mode, &[])?;
        file.set_size(0).map(|()| file)
    }

    /// Opens a file in any mode, with MPI-IO's hints. Collective.
    pub fn open_with(
        comm: &Communicator,
        path: impl AsRef<Path>,
        mode: AccessMode,
        hints: &[(&str, &str)],
    ) -> Result<Self> {
        let path = path.as_ref();
        let name =
            CString::new(path.as_os_str().as_encoded_bytes()).map_err(|_| error!(BadFile, "{path:?} holds a null"))?;
        let inner = tern_io::File::open(&comm.inner, &name, mode, &hints.iter().copied().collect())?;
        Ok(Self { inner, is_open: true, _running: comm.running.clone(), one_thread: PhantomData })
    }

    /// Closes the file, and tells of data that could not be stored. Where it is dropped instead, that ends the job.
    pub fn close(mut self) -> Result<()> {
        self.is_open = false;
        self.inner.close()
    }

    /// Has this rank see the file as items of `T`, from so many bytes into it. Collective.
    pub fn set_view<T: Equivalence>(&mut self, displacement: u64) -> Result<()> {
        self.view::<T>(displacement, Combiner::Contiguous { count: 1 })
    }

    /// Has this rank see only its block of an array that the file holds in row-major order. Collective.
    pub fn set_block_view<T: Equivalence>(
        &mut self,
        displacement: u64,
        array_sizes: &[usize],
        block_sizes: &[usize],
        starts: &[usize],
    ) -> Result<()> {
        let counts = [array_sizes.len(), block_sizes.len(), starts.len()];
        ensure!(counts == [counts[0]; 3], Dims, "the three lists have {counts:?} dimensions");
        let slices = (0..counts[0]).map(|axis| Slice {
            size: array_sizes[axis],
            subsize: block_sizes[axis],
            start: starts[axis],
        });
        self.view::<T>(displacement, Combiner::Subarray { slices: slices.collect(), order: Order::C })
    }

    /// The file holds a struct's fields in order and without padding, however this build lays them out.
    fn view<T: Equivalence>(&self, displacement: u64, arrangement: Combiner) -> Result<()> {
        let bytes = Combiner::Contiguous { count: T::datatype().size() };
        let item = Datatype::new(bytes, vec![tern_datatype::Named::Byte.into()])?;
        let pattern = Datatype::new(arrangement, vec![item.clone()])?;
        [&item, &pattern].into_iter().for_each(Datatype::commit);
        self.inner.set_view(Some(displacement), &item, &pattern, "native", &Info::new())
    }

    /// Reads as much as the buffer holds, or up to the end of the file.
    pub fn read(&self, position: Position, buffer: &mut (impl Buffer + ?Sized)) -> Result<Status> {
        // SAFETY: the call blocks.
        self.access(Direction::Read, position, Coordination::Independent, unsafe { Span::of_mut(buffer) }.typed())
    }

    /// As [`read`](Self::read). It is collective, and much faster where the ranks' parts are small and interleaved.
    pub fn read_all(&self, position: Position, buffer: &mut (impl Buffer + ?Sized)) -> Result<Status> {
        // SAFETY: as above.
        self.access(Direction::Read, position, Coordination::Collective, unsafe { Span::of_mut(buffer) }.typed())
    }

    /// Writes the whole buffer.
    pub fn write(&self, position: Position, buffer: &(impl Buffer + ?Sized)) -> Result<Status> {
        // SAFETY: as above.
        self.access(Direction::Write, position, Coordination::Independent, unsafe { Span::of(buffer) }.typed())
    }

    /// As [`write`](Self::write), and collective as [`read_all`](Self::read_all) is.
    pub fn write_all(&self, position: Position, buffer: &(impl Buffer + ?Sized)) -> Result<Status> {
        // SAFETY: as above.
        self.access(Direction::Write, position, Coordination::Collective, unsafe { Span::of(buffer) }.typed())
    }

    fn access(
        &self,
        direction: Direction,
        position: Position,
        coordination: Coordination,
        data: Typed,
    ) -> Result<Status> {
        let positioning = match position {
            Position::At(offset) => Positioning::Explicit(offset),
            Position::Own => Positioning::Individual,
            Position::Shared => Positioning::Shared,
        };
        self.inner.access(Access::new(direction, positioning, coordination, data)).map(Status)
    }

    /// The size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.inner.size()
    }

    /// Cuts or extends the file to so many bytes. Collective.
    pub fn set_size(&self, size: u64) -> Result<()> {
        self.inner.set_size(size)
    }

    /// Sends what has been written to storage. Collective.
    pub fn sync(&self) -> Result<()> {
        self.inner.sync()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if self.is_open && !std::thread::panicking() {
            or_abort(self.inner.close());
        }
    }
}
