//! What a process's lanes share: the device, its events, and the registration cache.

use std::io;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use tern_pinning::{Access, Cache, Pinned, lockable_bytes};
use tern_system::{counters, settings};

use super::RemoteMemory;
use super::abi::*;
use super::device::{Device, Region, Registrar};
use super::library::words;
use crate::LANES;

pub struct Fabric {
    pub(super) device: Arc<Device>,
    /// Or why the program's memory is copied.
    cache: io::Result<Cache<Registrar>>,
    /// By lane: set when its receive queue has reached its limit.
    pub(super) runs_low: [AtomicBool; LANES],
    /// What has broken every connection.
    pub(super) fault: OnceLock<String>,
}

/// Memory that peers can reach, for at least as long as this is held.
pub struct Exposure {
    pub memory: RemoteMemory,
    _region: Arc<dyn Send + Sync>,
}

impl Fabric {
    pub fn is_forced() -> bool {
        settings::TRANSPORTS.get() == "verbs"
    }

    /// Gives `None` where TCP is to be used. Having no port is an error only if the settings ask for one.
    pub fn open_if_wanted() -> io::Result<Option<Arc<Self>>> {
        let choices = [settings::VERBS_DEVICE.declaration(), settings::VERBS_GID_INDEX.declaration()];
        let is_named = settings::VERBS_PORT.get() != 0 || choices.iter().any(|it| !it.show().is_empty());
        match (settings::TRANSPORTS.get() != "tcp").then(Self::open).transpose() {
            Err(cause) if Self::is_forced() || is_named => Err(io::Error::other(format!("cannot use verbs: {cause}"))),
            opened => Ok(opened.ok().flatten().map(Arc::new)),
        }
    }

    fn open() -> io::Result<Self> {
        let device = Arc::new(Device::open()?);
        if !device.queues_survive_fork() {
            return Err(io::Error::other("on this kernel it is safe from fork only with RDMAV_FORK_SAFE=1"));
        }
        let cache = why_nothing_is_pinned(&device).map_or_else(
            || Cache::new(Registrar(device.clone()), lockable_bytes().min(settings::PIN_CACHE_MEGABYTES.get() << 20)),
            |reason| Err(io::Error::other(reason)),
        );
        Ok(Self { device, cache, runs_low: Default::default(), fault: OnceLock::new() })
    }

    /// Readable when [`take_events`](Self::take_events) has work.
    pub fn events(&self) -> std::os::fd::BorrowedFd<'_> {
        self.device.events()
    }

    /// Returns whether that has given a lane work. One connection's fault is left to its completions, at either end.
    pub fn take_events(&self) -> bool {
        let mut has_work = false;
        while let Some(taken) = self.device.next_event() {
            let ibv_async_event { element, event_type } = &taken.event;
            // SAFETY: for a port's event, the element is its number.
            let port_number = || unsafe { std::ptr::from_ref(element).cast::<i32>().read() };
            match *event_type {
                IBV_EVENT_SRQ_LIMIT_REACHED => {
                    // SAFETY: the queue is not destroyed before its event has been acknowledged.
                    let lane = unsafe { (*element.cast::<ibv_srq>()).srq_context.addr() };
                    self.runs_low[lane].store(true, Relaxed);
                    counters::VERBS_LIMIT_EVENTS.add(1);
                }
                IBV_EVENT_PORT_ERR if port_number() != self.device.port_number.into() => continue,
                IBV_EVENT_PORT_ERR | IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => {
                    self.fault.get_or_init(|| words(self.device.library.ibv_event_type_str, *event_type));
                }
                _ => continue,
            }
            has_work = true;
        }
        has_work
    }

    pub(super) fn pin(&self, bytes: Range<usize>, access: Access) -> Option<Arc<Pinned<Region>>> {
        self.cache.as_ref().ok()?.pin(bytes, access)
    }

    pub(super) fn tidy(&self) {
        self.cache.iter().for_each(Cache::tidy);
    }

    /// For something that needs locked memory more than the cache does.
    pub(super) fn with_room<T>(&self, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match &self.cache {
            Ok(cache) => cache.make_room_for(attempt),
            Err(_) => attempt(),
        }
    }

    /// Lets a peer write exactly these bytes.
    pub fn expose_to_writes(&self, bytes: Range<usize>) -> Option<Exposure> {
        let region = self.pin(bytes.clone(), Access::RemoteWrite)?;
        Some(Exposure { memory: RemoteMemory { address: bytes.start as u64, key: region.keys.rkey }, _region: region })
    }

    /// Lets peers read and write exactly these bytes, which stay where they are meanwhile and so need no watching.
    pub fn expose_window(&self, bytes: Range<usize>) -> Option<Exposure> {
        // Pinning touches every page, and a large window may be meant to stay sparse.
        let fits = (1..=settings::PIN_CACHE_MEGABYTES.get() << 20).contains(&bytes.len());
        if !fits || why_nothing_is_pinned(&self.device).is_some() {
            return None;
        }
        let rights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        let region = self.with_room(|| self.device.register(bytes.clone(), rights)).ok()?;
        let memory = RemoteMemory { address: bytes.start as u64, key: region.keys.rkey };
        Some(Exposure { memory, _region: Arc::new(region) })
    }
}

fn why_nothing_is_pinned(device: &Device) -> Option<&'static str> {
    match settings::PIN_CACHE_MEGABYTES.get() {
        0 => Some("TERN_PIN_CACHE_MEGABYTES is 0"),
        _ => (!device.survives_fork()).then_some("this kernel does not keep pinned memory safe from fork"),
    }
}

/// What a rank on this host would use between hosts, in sentences.
pub fn describe_rdma() -> Vec<String> {
    let fabric = match Fabric::open() {
        _ if settings::TRANSPORTS.get() == "tcp" => return vec!["Verbs is not used: TERN_TRANSPORTS is tcp.".into()],
        Err(cause) => return vec![format!("Verbs is not used: {cause}.")],
        Ok(fabric) => fabric,
    };
    let Device { address, mtu, .. } = &*fabric.device;
    let (index, gid, mtu) = (address.gid_index, Ipv6Addr::from(address.gid), 256 << (mtu - IBV_MTU_256));
    let cache = match &fabric.cache {
        Ok(cache) => format!(
            "The registration cache holds {} KiB, the lesser of TERN_PIN_CACHE_MEGABYTES and `ulimit -l`. Longer \
             buffers, shared memory and mapped files are copied, which is slower.",
            cache.limit() >> 10
        ),
        Err(cause) => format!("Long messages are copied, which is slower: {cause}."),
    };
    vec![format!("Verbs uses {}, GID {index} ({gid}) and an MTU of {mtu}.", fabric.device), cache]
}

impl std::fmt::Display for Fabric {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.device.fmt(formatter)
    }
}
