//! The procedures. Every `pub fn` in these modules is exported under the names that the table gives it.

#![allow(clippy::too_many_arguments, reason = "the standard chooses them")]

pub mod abi;
pub mod attributes;
pub mod buffers;
pub mod collectives;
pub mod communicators;
pub mod completion;
pub mod datatypes;
pub mod environment;
pub mod errors;
pub mod extensions;
pub mod file_access;
pub mod files;
pub mod fortran;
pub mod groups;
pub mod handles;
pub mod info;
pub mod one_sided;
pub mod operations;
pub mod point_to_point;
pub mod processes;
pub mod requests;
pub mod sessions;
pub mod shortcuts;
pub mod statuses;
pub mod tools;
pub mod topologies;
pub mod windows;
pub mod world;
