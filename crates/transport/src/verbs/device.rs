//! Choosing a device, its port and its address, and registering memory with it.

use std::ffi::{CStr, c_void};
use std::io;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use tern_pinning::Access;
use tern_system::settings::{VERBS_DEVICE, VERBS_GID_INDEX, VERBS_MTU, VERBS_PORT};

use super::abi::*;
use super::library::{Library, Owned, check};

/// One active port, with a protection domain.
pub struct Device {
    pub domain: Owned<c_void>,
    pub context: Owned<ibv_context>,
    pub library: &'static Library,
    pub name: String,
    pub limits: ibv_device_attr,
    pub port_number: u8,
    pub port: ibv_port_attr,
    pub address: ibv_gid_entry,
    pub mtu: u32,
}

struct Candidate {
    context: Owned<ibv_context>,
    name: String,
    limits: ibv_device_attr,
    port_number: u8,
    port: ibv_port_attr,
}

/// InfiniBand first, and then the fastest. A width is a code for a number of lanes, and a speed a bit.
fn merit(port: &ibv_port_attr) -> (bool, u32) {
    let lanes = [1, 4, 8, 12, 2].get(port.active_width.trailing_zeros() as usize).unwrap_or(&1);
    (port.link_layer != IBV_LINK_LAYER_ETHERNET, lanes * u32::from(port.active_speed))
}

impl Candidate {
    /// The device's best active port that the settings allow.
    ///
    /// # Safety
    /// The device is in a list that has not been freed.
    unsafe fn open(library: &Library, device: *mut ibv_device) -> io::Result<Option<Self>> {
        // SAFETY: by this function's contract, and each query is given the structure that it fills.
        unsafe {
            let (name, wanted) =
                (CStr::from_ptr((*device).name.as_ptr()).to_string_lossy(), VERBS_DEVICE.declaration().show());
            // iWARP cannot connect without its own connection manager.
            if (*device).transport_type != IBV_TRANSPORT_IB || !wanted.is_empty() && wanted != name {
                return Ok(None);
            }
            let context = Owned::new("ibv_open_device", (library.ibv_open_device)(device), library.ibv_close_device)?;
            let mut limits = ibv_device_attr::default();
            check("ibv_query_device", (library.ibv_query_device)(context.as_ptr(), &mut limits))?;
            let active = (1..=limits.phys_port_cnt).rev().filter_map(|number| {
                let mut port = ibv_port_attr::default();
                let is_known = (library.ibv_query_port)(context.as_ptr(), number, &mut port) == 0;
                let is_wanted = [0, number.into()].contains(&VERBS_PORT.get());
                (is_known && is_wanted && port.state == IBV_PORT_ACTIVE).then_some((number, port))
            });
            let best = active.max_by_key(|(_, port)| merit(port));
            Ok(best.map(|(port_number, port)| Self { context, name: name.into(), limits, port_number, port }))
        }
    }

    fn address(&self, library: &Library) -> io::Result<ibv_gid_entry> {
        let wanted = VERBS_GID_INDEX.declaration().show();
        let indices = (0..self.port.gid_tbl_len.min(256) as u32).rev();
        let entries = indices.filter(|index| wanted.is_empty() || wanted == index.to_string()).filter_map(|index| {
            let (mut entry, context, port) = (ibv_gid_entry::default(), self.context.as_ptr(), self.port_number.into());
            // SAFETY: it is given the structure that it fills, and its size. It fails for a vacant index.
            let status =
                unsafe { (library._ibv_query_gid_ex)(context, port, index, &mut entry, 0, size_of_val(&entry)) };
            (status == 0).then_some(entry)
        });
        let best = entries.max_by_key(|entry| {
            let ip = Ipv6Addr::from(entry.gid);
            (entry.gid_type == IBV_GID_TYPE_ROCE_V2, ip.to_ipv4_mapped().is_some(), !ip.is_unicast_link_local())
        });
        let (name, port) = (&self.name, self.port_number);
        best.ok_or_else(|| {
            io::Error::other(format!("port {port} of {name} has no GID (TERN_VERBS_GID_INDEX is {wanted:?})"))
        })
    }
}

impl Device {
    pub fn open() -> io::Result<Self> {
        // Loading the library and its providers would slow the start of every job on a host with no device.
        if !std::fs::exists("/dev/infiniband")? {
            return Err(io::Error::other("this host has no RDMA device"));
        }
        let library = Library::get()?;
        let (mut candidates, mut failure, mut count) = (Vec::new(), None, 0);
        // SAFETY: the list has `count` devices, and those that have been opened outlive it.
        unsafe {
            let list = (library.ibv_get_device_list)(&mut count);
            check("ibv_get_device_list", if list.is_null() { -1 } else { 0 })?;
            for &device in std::slice::from_raw_parts(list, count as usize).iter().rev() {
                match Candidate::open(library, device) {
                    Ok(candidate) => candidates.extend(candidate),
                    Err(cause) => failure = Some(cause),
                }
            }
            (library.ibv_free_device_list)(list);
        }
        let Some(best) = candidates.into_iter().max_by_key(|candidate| merit(&candidate.port)) else {
            let (device, port) = (VERBS_DEVICE.declaration().show(), VERBS_PORT.get());
            let none =
                format!("no RDMA port is active (TERN_VERBS_DEVICE is {device:?} and TERN_VERBS_PORT is {port})");
            return Err(failure.unwrap_or_else(|| io::Error::other(none)));
        };
        let address = best.address(library)?;
        let Candidate { context, name, limits, port_number, port } = best;
        let longest = VERBS_MTU.get().parse().map_or(u32::MAX, |bytes: u32| IBV_MTU_256 + (bytes / 256).ilog2());
        // SAFETY: the domain is dropped before the context.
        let domain =
            unsafe { Owned::new("ibv_alloc_pd", (library.ibv_alloc_pd)(context.as_ptr()), library.ibv_dealloc_pd) }?;
        let mtu = port.active_mtu.min(longest);
        let device = Self { domain, context, library, name, limits, port_number, port, address, mtu };
        rustix::io::ioctl_fionbio(device.events(), true)?;
        Ok(device)
    }

    /// Readable when [`next_event`](Self::next_event) has one.
    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.context.async_fd) }
    }

    pub fn next_event(&self) -> Option<Event<'_>> {
        let mut event = ibv_async_event::default();
        // SAFETY: it is given the structure that it fills.
        let status = unsafe { (self.library.ibv_get_async_event)(self.context.as_ptr(), &mut event) };
        (status == 0).then(|| Event { event, device: self })
    }

    pub fn is_ethernet(&self) -> bool {
        self.port.link_layer == IBV_LINK_LAYER_ETHERNET
    }

    /// Before Linux 5.13 a `fork` could leave the parent with new pages, and the device with the old.
    pub fn survives_fork(&self) -> bool {
        // SAFETY: it takes nothing.
        unsafe { (self.library.ibv_is_fork_initialized)() == IBV_FORK_UNNEEDED }
    }

    /// If not, a `fork` could take the device's own queues from the parent.
    pub fn queues_survive_fork(&self) -> bool {
        // SAFETY: it takes nothing.
        unsafe { (self.library.ibv_is_fork_initialized)() != IBV_FORK_DISABLED }
    }

    /// `remote_rights` are what peers may do. It is always writable here, since older kernels may otherwise pin a page
    /// that the next write replaces.
    pub fn register(self: &Arc<Self>, bytes: Range<usize>, remote_rights: u32) -> io::Result<Region> {
        let (library, start) = (self.library, std::ptr::with_exposed_provenance_mut(bytes.start));
        // SAFETY: the kernel checks the range, and the region keeps the device.
        let keys = unsafe {
            let rights = (IBV_ACCESS_LOCAL_WRITE | remote_rights) as _;
            Owned::new(
                "ibv_reg_mr",
                (library.ibv_reg_mr)(self.domain.as_ptr(), start, bytes.len(), rights),
                library.ibv_dereg_mr,
            )
        }?;
        Ok(Region { keys, _device: self.clone() })
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "port {} of {}", self.port_number, self.name)
    }
}

/// An event that acknowledges itself when it is dropped. Destroying its queue would wait for that for ever.
pub struct Event<'a> {
    pub event: ibv_async_event,
    device: &'a Device,
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: the library gave this event, and it is acknowledged once.
        unsafe { (self.device.library.ibv_ack_async_event)(&mut self.event) };
    }
}

pub struct Region {
    pub keys: Owned<ibv_mr>,
    _device: Arc<Device>,
}

/// The device, as the cache uses it.
pub struct Registrar(pub Arc<Device>);

impl tern_pinning::Device for Registrar {
    type Region = Region;

    fn pin(&self, bytes: Range<usize>, access: Access) -> io::Result<Region> {
        self.0.register(bytes, if access == Access::RemoteWrite { IBV_ACCESS_REMOTE_WRITE } else { 0 })
    }
}
