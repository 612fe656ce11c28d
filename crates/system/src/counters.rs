//! Process-wide statistics, declared once. `MPI_T` shows each as a performance variable.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count that only grows.
pub struct Counter {
    pub name: &'static str,
    pub meaning: &'static str,
    value: AtomicU64,
}

impl Counter {
    /// An atomic read-modify-write, so not for the paths of small messages.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.value.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.value.load(Relaxed)
    }
}

macro_rules! counters {
    ($($name:ident $meaning:literal;)*) => {
        $(
            #[doc = $meaning]
            pub static $name: Counter =
                Counter { name: concat!("TERN_", stringify!($name)), meaning: $meaning, value: AtomicU64::new(0) };
        )*

        pub static ALL: &[&Counter] = &[$(&$name,)*];
    };
}

counters! {
    PROCESSES_SPAWNED "Processes that the launcher has started at this process's request.";
    SENDS_WITHHELD "Sends whose data waited for their receive, because they were long or had no credit.";
    SLEEPS "Times that a waiting thread went to sleep.";
    NUDGES "Times that this process woke a peer that it was waiting for.";
    TCP_CONNECTIONS "TCP connections that have been made or accepted.";
    VERBS_CONNECTIONS "Reliable connections that have been found to work.";
    VERBS_LIMIT_EVENTS "Times that a shared receive queue has run low.";
    RDMA_BYTES "Bytes that this process has written to, or read from, the memory of peers.";
    PIN_HITS "Transfers whose memory was found in the registration cache.";
    PIN_MISSES "Transfers whose memory was registered, and added to the cache.";
    PIN_REFUSALS "Transfers that were copied, because the cache could not watch or register their memory.";
    PIN_EVICTIONS "Registrations that left the cache to make room.";
    PIN_INVALIDATIONS "Registrations that left the cache because their memory was freed or replaced.";
    BOARDS "Times that a communicator has been given shared memory for its collectives.";
}
