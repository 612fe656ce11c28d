//! The calls on a `userfaultfd` that diverts no fault, and only tells of memory that goes away.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use linux_raw_sys::{general as uapi, ioctl as request};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl};
use rustix::mm::UserfaultfdFlags;

pub struct Userfault(OwnedFd);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// The pages lie in one watched mapping, and every event so far has been read.
    Watched,
    Unwatched,
    /// Some event has not been read yet.
    Changing,
}

fn span(pages: &Range<usize>) -> uapi::uffdio_range {
    uapi::uffdio_range { start: pages.start as u64, len: pages.len() as u64 }
}

impl Userfault {
    pub fn new() -> io::Result<Self> {
        let unprivileged = UserfaultfdFlags::from_bits_retain(uapi::UFFD_USER_MODE_ONLY);
        // SAFETY: no call here fills or protects a page.
        let made =
            unsafe { rustix::mm::userfaultfd(UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK | unprivileged) };
        let userfault = Self(made?);
        let events = uapi::UFFD_FEATURE_EVENT_UNMAP | uapi::UFFD_FEATURE_EVENT_REMOVE | uapi::UFFD_FEATURE_EVENT_REMAP;
        let api = uapi::uffdio_api { api: uapi::UFFD_API.into(), features: events.into(), ioctls: 0 };
        // SAFETY: the request takes that structure.
        unsafe { userfault.call::<{ request::UFFDIO_API as Opcode }, _>(api) }?;
        Ok(userfault)
    }

    /// # Safety
    /// The request takes a `T`.
    unsafe fn call<const REQUEST: Opcode, T>(&self, mut argument: T) -> rustix::io::Result<()> {
        // SAFETY: by this function's contract.
        unsafe { ioctl(&self.0, Updater::<REQUEST, T>::new(&mut argument)) }
    }

    /// In write-protect mode, with no page protected. Fails if another descriptor watches some of the pages.
    pub fn watch(&self, pages: &Range<usize>) -> io::Result<()> {
        let mode = uapi::UFFDIO_REGISTER_MODE_WP.into();
        let register = uapi::uffdio_register { range: span(pages), mode, ioctls: 0 };
        // SAFETY: the request takes that structure.
        Ok(unsafe { self.call::<{ request::UFFDIO_REGISTER as Opcode }, _>(register) }?)
    }

    pub fn unwatch(&self, pages: &Range<usize>) -> io::Result<()> {
        // SAFETY: the request takes a range.
        Ok(unsafe { self.call::<{ request::UFFDIO_UNREGISTER as Opcode }, _>(span(pages)) }?)
    }

    /// Asks for something that anonymous memory cannot do. The kernel first checks that one watched mapping holds
    /// the whole range, and that no event is in flight, and it touches no page table: so the cost is the same for any
    /// length. The first check finds `shmat(SHM_REMAP)`, which raises no event.
    #[inline]
    pub fn probe(&self, pages: &Range<usize>) -> Probe {
        let resume = uapi::uffdio_continue { range: span(pages), mode: 0, mapped: 0 };
        // SAFETY: the request takes that structure.
        match unsafe { self.call::<{ request::UFFDIO_CONTINUE as Opcode }, _>(resume) } {
            Err(Errno::INVAL) => Probe::Watched,
            Err(Errno::AGAIN) => Probe::Changing,
            _ => Probe::Unwatched,
        }
    }

    /// Reads one event, which lets the thread that caused it go on, and tells which pages it concerns. This makes no
    /// allocation.
    pub fn read_event(&self, mut tell: impl FnMut(u64, u64)) {
        let mut message = [0; size_of::<uapi::uffd_msg>()];
        if rustix::io::read(&self.0, &mut message).is_err() {
            return;
        }
        // SAFETY: any bytes are a valid message, and each of its forms.
        unsafe {
            let uapi::uffd_msg { event, arg, .. } = message.as_ptr().cast::<uapi::uffd_msg>().read_unaligned();
            if u32::from(event) == uapi::UFFD_EVENT_REMAP {
                [arg.remap.from, arg.remap.to].into_iter().for_each(|start| tell(start, start + arg.remap.len));
            } else {
                tell(arg.remove.start, arg.remove.end);
            }
        }
    }
}

impl AsFd for Userfault {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
