//! What each kind of handle stands for.

pub mod communicator;
pub(crate) mod datatype;
pub mod decorations;
pub mod errhandler;
pub(crate) mod file;
pub(crate) mod info;
pub(crate) mod keyval;
pub mod op;
pub(crate) mod request;
pub(crate) mod window;

use std::sync::{Arc, Mutex};

use tern_runtime::info::Info;

use crate::{Constant, Object};

/// Drops what the application has left that uses the engine, which is about to go.
pub(crate) fn drop_all() {
    Arc::<tern_io::File>::table().clear();
    window::Win::table().clear();
    communicator::Comm::table().clear();
}

pub(crate) fn trim_tables() {
    Arc::<tern_io::File>::table().trim();
    Arc::<tern_runtime::Session>::table().trim();
    Mutex::<Info>::table().trim();
    communicator::Comm::table().trim();
    errhandler::Errhandler::table().trim();
    keyval::Key::table().trim();
    op::Op::table().trim();
    tern_datatype::Datatype::table().trim();
    tern_runtime::Group::table().trim();
    window::Win::table().trim();
}

/// Drops what has been made for objects that the application cannot free.
pub(crate) fn forget_predefined() {
    decorations::forget_all();
    datatype::forget_fortran_kinds();
    Mutex::<Info>::table().release(Constant::MPI_INFO_ENV.into());
    tern_runtime::Group::table().release(Constant::MPI_GROUP_EMPTY.into());
}
