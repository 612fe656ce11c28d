//! Starting and ending in the world model.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};

use rustix::thread::{Pid, gettid};
use tern_error::{Error, Result, ensure, error};
use tern_runtime::info::Info;
use tern_runtime::{ThreadLevel, World};

use super::sessions;
use crate::objects::communicator::{self, Comm};
use crate::{Call, Constant, Handle, Object, lock, objects};

const PREDEFINED: [Constant; 2] = [Constant::MPI_COMM_SELF, Constant::MPI_COMM_WORLD];

static WORLD: Mutex<Option<World>> = Mutex::new(None);
/// Set when `MPI_Init` has succeeded, and never cleared.
static START: OnceLock<Start> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

struct Start {
    level: ThreadLevel,
    main_thread: Pid,
    parent: Handle,
}

fn not_running() -> Error {
    error!(Other, "{}", if finalized() { "MPI has been finalized" } else { "MPI_Init has not been called" })
}

pub(crate) fn is_running() -> bool {
    lock(&WORLD).is_some()
}

pub fn init() -> Result<()> {
    init_thread(ThreadLevel::Single).map(drop)
}

pub fn init_thread(required: ThreadLevel) -> Result<ThreadLevel> {
    let mut slot = lock(&WORLD);
    ensure!(!initialized(), Other, "MPI has been initialized before");
    let (world, parent) = World::start(required)?;
    communicator::predefine(Constant::MPI_COMM_WORLD, world.world.clone());
    communicator::predefine(Constant::MPI_COMM_SELF, world.own.clone());
    tern_observer::start()?;
    if let Some(parent) = &parent {
        if tern_observer::is_on() {
            tern_observer::made_communicator(parent, None, &[]);
        }
        *lock(&parent.decorations.name) = "MPI_COMM_PARENT".to_owned();
    }
    let parent = communicator::register(parent, None, Info::new())?;
    *slot = Some(world);
    Ok(START.get_or_init(|| Start { level: required, main_thread: gettid(), parent }).level)
}

pub fn finalize(call: &Call) -> Result<()> {
    for constant in PREDEFINED {
        let comm = communicator::predefined(constant).ok_or_else(not_running)?;
        comm.decorations.attributes.clear(call.abi.raw(constant.into()))?;
    }
    let world = lock(&WORLD).take().ok_or_else(not_running)?;
    if tern_observer::is_on() {
        tern_observer::meeting(&world.world);
        if !sessions::are_open() {
            tern_observer::finish();
        }
    }
    let outcome = world.finalize(|| match sessions::are_open() {
        true => PREDEFINED.into_iter().for_each(|constant| drop(Comm::table().release(constant.into()))),
        false => objects::drop_all(),
    });
    crate::heap::trim();
    FINALIZED.store(true, Release);
    outcome
}

pub fn initialized() -> bool {
    START.get().is_some()
}

pub fn finalized() -> bool {
    FINALIZED.load(Acquire)
}

pub fn query_thread() -> Result<ThreadLevel> {
    START.get().map(|start| start.level).or_else(sessions::highest_level).ok_or_else(not_running)
}

pub fn is_thread_main() -> Result<bool> {
    Ok(START.get().ok_or_else(not_running)?.main_thread == gettid())
}

/// Null again once the application has freed or disconnected it.
pub fn comm_get_parent() -> Handle {
    let parent = START.get().and_then(|start| Comm::table().inspect(start.parent, |_| start.parent));
    parent.unwrap_or(Comm::NULL.into())
}

pub fn abort(errorcode: i32) {
    tern_runtime::abort(errorcode, &format!("MPI_Abort was called with code {errorcode}"))
}
