//! Grids and graphs of ranks.

use std::ops::Deref;

use tern_error::{Result, ensure};
use tern_runtime::topology::{self, Cartesian, Dimension, DistributedGraph, Edge, Topology};

use crate::communicator::natural;
use crate::{Class, Communicator, Process, Rank};

/// A communicator whose ranks form a grid, in row-major order.
///
/// ```
/// # let universe = tern_mpi::initialize()?;
/// # let world = universe.world();
/// let dimensions = tern_mpi::balanced_dimensions::<2>(world.size())?;
/// let torus = world.create_cartesian_communicator(&dimensions, &[true, true])?.expect("all ranks fit");
/// let (above, below) = torus.shift(0, 1)?;
/// let mut theirs = -1;
/// tern_mpi::send_receive_into(&torus.rank(), below, &mut theirs, above)?;
/// assert_eq!(theirs, (torus.rank() - dimensions[1] as i32).rem_euclid(torus.size()));
/// # Ok::<(), tern_mpi::Error>(())
/// ```
pub struct CartesianCommunicator(Communicator);

/// The lengths of a grid of so many ranks that is as near a cube as can be.
pub fn balanced_dimensions<const N: usize>(ranks: Rank) -> Result<[usize; N]> {
    let mut lengths = [0; N];
    topology::dims_create(natural(Class::Arg, "ranks", ranks)? as usize, &mut lengths).map(|()| lengths)
}

impl Communicator {
    /// Ranks beyond the grid's size get none. Collective.
    pub fn create_cartesian_communicator(
        &self,
        lengths: &[usize],
        periodic: &[bool],
    ) -> Result<Option<CartesianCommunicator>> {
        ensure!(
            lengths.len() == periodic.len(),
            Dims,
            "there are {} lengths and {} flags",
            lengths.len(),
            periodic.len()
        );
        let dimensions = lengths.iter().zip(periodic).map(|(&length, &periodic)| Dimension { length, periodic });
        let grid = Cartesian::new(dimensions.collect(), self.size() as usize)?;
        Ok(self.derive(self.inner.with_topology(Topology::Cartesian(grid))?).map(CartesianCommunicator))
    }

    /// A communicator for the `neighbor_` calls, in which this rank has these edges. Collective.
    pub fn create_graph_communicator(&self, sources: &[Rank], destinations: &[Rank]) -> Result<Self> {
        let edge = |&rank: &Rank| Ok(Edge { peer: self.inner.group().check_rank(rank)? as usize, weight: 1 });
        let edges = |ranks: &[Rank]| ranks.iter().map(edge).collect::<Result<_>>();
        let graph = DistributedGraph { sources: edges(sources)?, destinations: edges(destinations)?, weighted: false };
        self.derive_for_all(self.inner.with_topology(Topology::DistributedGraph(graph))?)
    }
}

impl CartesianCommunicator {
    fn grid(&self) -> &Cartesian {
        self.inner.cartesian().expect("it was made with a grid")
    }

    /// The length of each dimension.
    pub fn dimensions(&self) -> Vec<usize> {
        self.grid().dimensions().iter().map(|dimension| dimension.length).collect()
    }

    /// Where a rank lies.
    pub fn rank_to_coordinates(&self, rank: Rank) -> Result<Vec<usize>> {
        self.grid().coordinates(natural(Class::Rank, "rank", rank)? as usize)
    }

    /// Coordinates wrap in periodic dimensions.
    pub fn coordinates_to_rank(&self, coordinates: &[i32]) -> Result<Rank> {
        self.require_one_each(coordinates.len())?;
        Ok(self.grid().rank(coordinates)? as Rank)
    }

    /// The source and the destination of a shift along a dimension. Beyond an edge they are the null process.
    pub fn shift(&self, dimension: usize, displacement: i32) -> Result<(Process<'_>, Process<'_>)> {
        let ends = self.grid().shift(self.rank() as usize, dimension, displacement)?;
        Ok(ends.map(|end| self.process_or_null(end.map(|rank| rank as Rank))).into())
    }

    /// The part of the grid that this rank is in, with only the chosen dimensions. Collective.
    pub fn subgroup(&self, keeps: &[bool]) -> Result<Self> {
        self.require_one_each(keeps.len())?;
        self.derive_for_all(self.inner.subgrid(keeps)?).map(Self)
    }

    fn require_one_each(&self, given: usize) -> Result<()> {
        let dimensions = self.grid().dimensions().len();
        ensure!(given == dimensions, Dims, "there are {given} values, and the grid has {dimensions} dimensions");
        Ok(())
    }
}

impl Deref for CartesianCommunicator {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.0
    }
}
