//! Running a call within one group.

use tern_datatype::{Buffer, Typed};
use tern_error::{Result, bail};

use crate::member::Member;
use crate::packed::{Packed, Shares};
use crate::{Collective, Regime, Root, Team};

impl Collective {
    /// Once polled, the future must be polled to its end: transfers use memory that it owns.
    pub fn run<T: Team>(&self, team: &T) -> impl Future<Output = Result<()>> {
        self.run_in(team, None)
    }

    /// As [`Self::run`]. If every rank forces the same regime, its algorithms serve whatever the size.
    pub fn run_in<T: Team>(&self, team: &T, forced: Option<Regime>) -> impl Future<Output = Result<()>> {
        self.run_after(team, forced, Ok(()))
    }

    /// As one stage of a larger call. If the `earlier` ones have failed, so does whoever depends on this rank's data.
    pub(crate) async fn run_after<T: Team>(&self, team: &T, forced: Option<Regime>, earlier: Result<()>) -> Result<()> {
        let mut member = Member::new(team, forced);
        member.note(earlier);
        member.lenient = self.allows_short_blocks();
        match self {
            _ if self.is_empty(member.rank) => {}
            Self::Barrier => member.barrier().await,
            Self::Bcast { data, root } => member.bcast(&data.buffer(), root.rank()?).await?,
            Self::Gather { send, receive, root, varying } => {
                member.gather(send, receive, root.rank()?, *varying).await?
            }
            Self::Scatter { send, receive, root, varying } => {
                member.scatter(send, receive, root.rank()?, *varying).await?
            }
            Self::Allgather { send, receive } => member.allgather(send, receive).await?,
            Self::Alltoall { send, receive } => member.alltoall(send, receive).await?,
            Self::Neighbor { send, receive, neighbors } => member.neighbor_exchange(send, receive, neighbors).await,
            Self::Reduce { send, receive, reduction, root } => {
                let root = root.rank()?;
                let operands = Operands::new(send.as_ref(), receive, member.rank == root)?;
                member.reduce(operands.input().span(), operands.output.span(), reduction, root).await?;
                operands.store();
            }
            Self::Allreduce { send, receive, reduction } => {
                let operands = Operands::new(send.as_ref(), receive, true)?;
                member.allreduce(operands.input().span(), operands.output.span(), reduction).await?;
                operands.store();
            }
            Self::ReduceScatter { send, receive, counts, reduction } => {
                let (operands, shares) =
                    (Operands::new(Some(send), receive, true)?, shares(receive, counts.as_deref()));
                member.reduce_scatter(operands.input().span(), operands.output.span(), &shares, reduction).await?;
                operands.store();
            }
            Self::Scan { send, receive, reduction, exclusive } => {
                let operands = Operands::new(send.as_ref(), receive, !exclusive || member.rank > 0)?;
                member.scan(operands.input().span(), operands.output.span(), reduction, *exclusive).await?;
                operands.store();
            }
        }
        member.outcome()
    }
}

impl Root {
    pub(crate) fn rank(self) -> Result<usize> {
        let Self::Rank(rank) = self else { bail!(Root, "MPI_ROOT and MPI_PROC_NULL need an intercommunicator") };
        Ok(rank)
    }
}

/// The shares of a ReduceScatter.
pub(crate) fn shares(receive: &Typed, counts: Option<&[usize]>) -> Shares {
    match counts {
        Some(counts) => Shares::listed(counts.iter().map(|count| count * receive.datatype().size())),
        None => Shares::each(receive.size()),
    }
}

/// A reduction's buffers in packed form.
pub(crate) struct Operands {
    /// `None` if the output holds the input.
    input: Option<Packed>,
    pub(crate) output: Packed,
    result: Buffer,
}

impl Operands {
    pub(crate) fn new(send: Option<&Typed>, receive: &Typed, gets_result: bool) -> Result<Self> {
        let result = if gets_result { receive.buffer() } else { Buffer::empty() };
        if send.is_none() && gets_result {
            return Ok(Self { input: None, output: Packed::input(&result)?, result });
        }
        let input = Some(Packed::input(&send.unwrap_or(receive).buffer())?);
        Ok(Self { input, output: Packed::output(&result)?, result })
    }

    pub(crate) fn input(&self) -> &Packed {
        self.input.as_ref().unwrap_or(&self.output)
    }

    pub(crate) fn store(&self) {
        self.output.store(&self.result);
    }
}
