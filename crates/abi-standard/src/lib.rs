//! The constants and exports of the standard ABI, all generated.

#![allow(nonstandard_style, unused, clippy::all)]

#[global_allocator]
static ALLOCATOR: tern_capi::Explained = tern_capi::Explained;

include!(concat!(env!("OUT_DIR"), "/library.rs"));
