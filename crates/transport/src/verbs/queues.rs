//! What a lane's connections share: one completion queue, one receive queue, and the buffers.

use std::ffi::c_void;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Fabric;
use super::abi::*;
use super::buffers::Buffers;
use super::library::{Owned, check};

/// Marks a receive's id, which is otherwise its buffer's number. A failed completion has no opcode to tell by.
pub const RECEIVE: u64 = 1 << 63;
/// With the receives, this bounds the completions, so that their queue cannot overflow.
const MOST_REQUESTS: usize = 512;

/// The fields are destroyed in this order, after the connections.
pub struct Queues {
    pub receives: Owned<ibv_srq>,
    pub completions: Owned<c_void>,
    channel: Owned<ibv_comp_channel>,
    pub buffers: Buffers,
    /// The buffers for sending that are not in use.
    pub vacant: Vec<usize>,
    /// How many more requests the connections may post.
    pub room: usize,
    pub fabric: Arc<Fabric>,
    lane: usize,
}

impl Queues {
    pub fn new(fabric: Arc<Fabric>, lane: usize) -> io::Result<Self> {
        let (device, mut buffers) = (&fabric.device, Buffers::new(lane));
        let (library, context) = (device.library, device.context.as_ptr());
        let most_receives = (buffers.most_blocks - 1) * buffers.per_block;
        // SAFETY: each object is dropped before what it is made from.
        let (channel, completions, receives) = unsafe {
            let made = (library.ibv_create_comp_channel)(context);
            let channel = Owned::new("ibv_create_comp_channel", made, library.ibv_destroy_comp_channel)?;
            let completions = fabric.with_room(|| {
                let made = (library.ibv_create_cq)(
                    context,
                    (most_receives + MOST_REQUESTS) as _,
                    null_mut(),
                    channel.as_ptr(),
                    0,
                );
                Owned::new("ibv_create_cq", made, library.ibv_destroy_cq)
            })?;
            let receives = fabric.with_room(|| {
                let attr = ibv_srq_attr { max_wr: most_receives as u32, max_sge: 1, srq_limit: 0 };
                let mut wanted = ibv_srq_init_attr { srq_context: std::ptr::without_provenance_mut(lane), attr };
                Owned::new(
                    "ibv_create_srq",
                    (library.ibv_create_srq)(device.domain.as_ptr(), &mut wanted),
                    library.ibv_destroy_srq,
                )
            })?;
            (channel, completions, receives)
        };
        let (vacant, first_receives) = (buffers.grow(&fabric)?.collect(), buffers.grow(&fabric)?);
        let queues = Self { receives, completions, channel, buffers, vacant, room: MOST_REQUESTS, fabric, lane };
        rustix::io::ioctl_fionbio(queues.channel(), true)?;
        queues.stock(first_receives)?;
        queues.arm()?;
        Ok(queues)
    }

    /// At all times this is readable, or becomes so with the next completion.
    pub fn channel(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.channel.fd) }
    }

    fn arm(&self) -> io::Result<()> {
        let notify = self.fabric.device.context.req_notify_cq.expect("every provider has it");
        // SAFETY: the queue is that context's.
        check("ibv_req_notify_cq", unsafe { notify(self.completions.as_ptr(), 0) })
    }

    /// Takes the channel's event, if it has one, and asks for another. The queue must be polled afterwards. A thread that
    /// spins leaves the event where it is, and so causes no interrupts.
    pub fn rearm(&self) -> io::Result<()> {
        let (library, mut queue, mut context) = (self.fabric.device.library, null_mut(), null_mut());
        // SAFETY: it is given two pointers to fill, and the event is acknowledged at once.
        unsafe {
            if (library.ibv_get_cq_event)(self.channel.as_ptr(), &mut queue, &mut context) != 0 {
                return Ok(());
            }
            (library.ibv_ack_cq_events)(queue, 1);
        }
        self.arm()
    }

    pub fn poll(&self) -> io::Result<Option<ibv_wc>> {
        let (poll, mut completion) =
            (self.fabric.device.context.poll_cq.expect("every provider has it"), ibv_wc::default());
        // SAFETY: the queue is that context's, and there is room for one.
        match unsafe { poll(self.completions.as_ptr(), 1, &mut completion) } {
            ..0 => Err(io::Error::other("ibv_poll_cq failed")),
            count => Ok((count > 0).then_some(completion)),
        }
    }

    /// Gives a buffer to the receive queue.
    pub fn offer(&self, buffer: usize) -> io::Result<()> {
        let mut span = self.buffers.span(buffer, self.buffers.length);
        let mut request = ibv_recv_wr { wr_id: RECEIVE | buffer as u64, sg_list: &mut span, num_sge: 1, _next: 0 };
        let post = self.fabric.device.context.post_srq_recv.expect("the provider has made the queue");
        // SAFETY: the buffer outlives the queue, and is not read until its completion.
        check("ibv_post_srq_recv", unsafe { post(self.receives.as_ptr(), &mut request, &mut null_mut()) })
    }

    /// Offers new buffers, and asks for an event when few are left.
    fn stock(&self, mut buffers: std::ops::Range<usize>) -> io::Result<()> {
        buffers.try_for_each(|buffer| self.offer(buffer))?;
        let mut limit = ibv_srq_attr { srq_limit: (self.buffers.per_block / 4).max(1) as u32, ..Default::default() };
        // SAFETY: the queue is alive. A device that has no such event merely keeps its first buffers.
        unsafe { (self.fabric.device.library.ibv_modify_srq)(self.receives.as_ptr(), &mut limit, IBV_SRQ_LIMIT) };
        Ok(())
    }

    /// Answers a limit event. A sender that finds the queue empty tries again, so more buffers only add speed.
    pub fn refill(&mut self) -> io::Result<()> {
        let runs_low = &self.fabric.runs_low[self.lane];
        if !runs_low.load(Relaxed) {
            return Ok(());
        }
        runs_low.store(false, Relaxed);
        let more = self.buffers.grow(&self.fabric).unwrap_or_default();
        self.stock(more)
    }
}
