//! Whatever another process sends, no parser panics, hangs or takes unbounded memory. The first byte chooses one.

#![no_main]

use tern_pmi::protocol::Request;
use tern_pmi::wire::{self, Message};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((parser, mut bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    match parser % 6 {
        0 => {
            let Some((cuts, bytes)) = bytes.split_first_chunk::<4>() else { return };
            _ = tern_transport::parse_in_pieces(bytes, cuts.iter().map(|&cut| 1 + usize::from(cut)).cycle());
        }
        1 => {
            let mut received = Vec::new();
            while Message::receive(&mut bytes, &mut received).is_ok() {}
        }
        2 => {
            if let Some(placement) = wire::parse_mapping(&format!("(vector,{text}"), 1000) {
                assert!((0..1000).all(|rank| placement.host_of(rank) < placement.hosts()));
                assert_eq!(wire::parse_mapping(&wire::format_mapping(&placement), 1000), Some(placement));
            }
        }
        3 => _ = postcard::from_bytes::<Request>(bytes),
        4 => _ = text.parse::<tern_transport::Card>(),
        _ => _ = tern_datatype::Datatype::from_bytes(bytes),
    }
});
