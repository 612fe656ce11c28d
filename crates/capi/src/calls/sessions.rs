//! Sessions and their process sets.

use std::sync::{Arc, Mutex};

use tern_error::{Result, error};
use tern_runtime::info::Info;
use tern_runtime::{Group, Session, ThreadLevel};

use super::communicators::MEMORY_KINDS;
use super::world;
use crate::objects::errhandler::{Errhandler, Installed};
use crate::{Array, Handle, Meaning, Object, Reference, Value, lock, objects};

const LEVELS: [(ThreadLevel, &str); 4] = [
    (ThreadLevel::Single, "MPI_THREAD_SINGLE"),
    (ThreadLevel::Funneled, "MPI_THREAD_FUNNELED"),
    (ThreadLevel::Serialized, "MPI_THREAD_SERIALIZED"),
    (ThreadLevel::Multiple, "MPI_THREAD_MULTIPLE"),
];

static OPEN: Mutex<Vec<Arc<Session>>> = Mutex::new(Vec::new());

pub(crate) fn are_open() -> bool {
    !lock(&OPEN).is_empty()
}

pub(crate) fn highest_level() -> Option<ThreadLevel> {
    lock(&OPEN).iter().map(|session| session.thread_level()).max()
}

pub fn session_init(info: Info, errhandler: Value) -> Result<Handle> {
    let handler = Errhandler::for_kind(Meaning::Session, errhandler)?;
    let wanted = info.get("thread_level").map_or("MPI_THREAD_MULTIPLE", str::trim);
    let level = LEVELS.iter().find(|(_, name)| *name == wanted);
    let session = Session::start(level.ok_or_else(|| error!(InfoValue, "thread_level is {wanted:?}"))?.0)?;
    let handle = session.clone().into_handle()?;
    Installed::install(&session.decorations, handle, Some(handler));
    lock(&OPEN).push(session);
    tern_observer::start().map(|()| handle)
}

pub fn session_finalize(session: Reference) -> Result<()> {
    let ending: &Arc<Session> = session.get()?;
    let mut open = lock(&OPEN);
    open.retain(|other| !Arc::ptr_eq(other, ending));
    if open.is_empty() && !world::is_running() {
        if tern_observer::is_on() {
            tern_observer::finish();
        }
        objects::drop_all();
    }
    drop(open);
    ending.finalize()?;
    session.free::<Arc<Session>>()?;
    if !are_open() && !world::is_running() {
        crate::heap::trim();
    }
    Ok(())
}

pub fn session_get_info(session: &Arc<Session>) -> Info {
    Info::from_iter([("thread_level", LEVELS[session.thread_level() as usize].1), MEMORY_KINDS])
}

pub fn session_get_num_psets(_session: &Arc<Session>, _info: Info) -> usize {
    Session::PROCESS_SETS.len()
}

pub fn session_get_nth_pset(
    _session: &Arc<Session>,
    _info: Info,
    n: Value,
    pset_len: Reference,
    pset_name: Array,
) -> Result<()> {
    let sets = Session::PROCESS_SETS;
    let name =
        sets.get(n.get::<usize>()?).ok_or_else(|| n.reject(format_args!("but there are {} sets", sets.len())))?;
    pset_name.write_sized_text(name, pset_len)
}

pub fn session_get_pset_info(session: &Arc<Session>, pset_name: &str) -> Result<Info> {
    Ok(Info::from_iter([("mpi_size", session.group(pset_name)?.size().to_string())]))
}

pub fn group_from_session_pset(session: &Arc<Session>, pset_name: &str) -> Result<Group> {
    session.group(pset_name)
}
