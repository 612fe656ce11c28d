//! Frames on a byte stream.
//!
//! A frame is its label, a word with its kind and length, and its payload. A *run* is a frame whose payload may be cut
//! anywhere: it is written straight from the sender's memory, and given to the receiver in pieces as they come, which
//! can be read straight into their place.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::TcpStream;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags};

use crate::frame::{KINDS, Label};

const HEADER: usize = 16;
const IS_RUN: u32 = 1 << 4;
const LENGTH_SHIFT: u32 = 8;
/// A longer frame that is no run is refused, which bounds what a peer can make this process hold.
pub const LONGEST_FRAME: usize = tern_system::Shuttles::CAPACITY;
/// Long data goes in runs that each fit one of the kernel's 64 KiB packets, between which the socket can receive
/// (`tcp/allreduce:1048576`). The last takes the remainder too.
const RUN: usize = 63 << 10;
const LONGEST_RUN: usize = 2 * RUN;
const MOST_UNWRITTEN: usize = 256 << 10;
/// Reads start short, so that little of a run is copied twice, and are long while they keep coming back full.
const SHORT_READ: usize = 4096 + 2 * HEADER;
const LONG_READ: usize = 128 << 10;

#[derive(Default)]
pub struct Stream {
    /// `None` until the connection has been made, and after it has ended.
    pub socket: Option<Arc<TcpStream>>,
    pub has_ended: bool,
    output: Vec<u8>,
    written: usize,
    /// A run whose header has been written: its label, and how much it still lacks. `output` comes after that.
    run_out: Option<(Label, usize)>,
    input: Vec<u8>,
    /// The part of `input` that has come and is not released.
    unread: std::ops::Range<usize>,
    read_was_full: bool,
    run_in: Option<Run>,
}

struct Run {
    kind: u8,
    label: Label,
    /// How much has not been released.
    left: usize,
    /// Where the rest goes, and how much lies there already.
    aim: Option<(*mut u8, usize)>,
}

/// A frame, or a piece of a run.
pub struct Piece {
    pub kind: u8,
    pub label: Label,
    pub payload: *const u8,
    pub length: usize,
}

fn header(kind: u8, label: Label, length: usize, flags: u32) -> [u8; HEADER] {
    let words = [
        label.word,
        label.key as u32,
        (label.key >> 32) as u32,
        u32::from(kind) | flags | (length as u32) << LENGTH_SHIFT,
    ];
    *words.map(u32::to_le_bytes).as_flattened().first_chunk().expect("four words")
}

impl Stream {
    pub fn unwritten(&self) -> usize {
        self.output.len() - self.written
    }

    /// Appends a frame, whose payload the caller then writes.
    pub fn reserve(&mut self, kind: u8, label: Label, length: usize) -> Option<*mut u8> {
        if self.unwritten() > MOST_UNWRITTEN { None } else { self.reserve_beyond_limit(kind, label, length) }
    }

    pub fn reserve_beyond_limit(&mut self, kind: u8, label: Label, length: usize) -> Option<*mut u8> {
        assert!(length <= LONGEST_FRAME);
        if self.has_ended {
            return None;
        }
        if self.written > self.unwritten() {
            self.output.drain(..std::mem::take(&mut self.written));
        }
        self.output.extend(header(kind, label, length, 0));
        let start = self.output.len();
        self.output.resize(start + length, 0);
        Some(self.output[start..].as_mut_ptr())
    }

    /// Writes what the socket takes of the frames that are waiting.
    pub fn write(&mut self) -> io::Result<()> {
        if self.run_out.is_none() && self.unwritten() > 0 {
            self.written += self.write_slices(&[IoSlice::new(&self.output[self.written..])])?;
        }
        Ok(())
    }

    /// Writes what the socket takes of `data`, and returns how much that is. The caller offers the rest again.
    pub fn write_run(&mut self, kind: u8, label: Label, data: &[u8]) -> io::Result<usize> {
        let (lacking, taken) = match self.run_out {
            Some((own, lacking)) if own == label => (lacking, self.write_slices(&[IoSlice::new(&data[..lacking])])?),
            Some(_) => return Ok(0),
            None => {
                let (data, waiting) = (if data.len() > LONGEST_RUN { &data[..RUN] } else { data }, self.unwritten());
                let header = header(kind, label, data.len(), IS_RUN);
                let count = self.write_slices(&[&self.output[self.written..], &header, data].map(IoSlice::new))?;
                self.written += count.min(waiting);
                match count.checked_sub(waiting) {
                    None | Some(0) => return Ok(0),
                    // The rest of the header has to wait in the buffer, and the payload must follow it there.
                    Some(part @ ..HEADER) => {
                        self.output.extend(&header[part..]);
                        self.output.extend(data);
                        return Ok(data.len());
                    }
                    Some(count) => (data.len(), count - HEADER),
                }
            }
        };
        self.run_out = (taken < lacking).then_some((label, lacking - taken));
        Ok(taken)
    }

    fn write_slices(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(socket) = &self.socket else { return Ok(0) };
        let written = match slices {
            [only] => rustix::net::send(socket, only, SendFlags::NOSIGNAL),
            _ => rustix::net::sendmsg(socket, slices, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL),
        };
        match written {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            written => Ok(written?),
        }
    }

    pub fn discard_output(&mut self) {
        (self.output, self.written, self.run_out) = Default::default();
    }

    /// Reads once, when [`peek`](Self::peek) has nothing. Returns whether anything came.
    pub fn read(&mut self) -> io::Result<bool> {
        let Some(socket) = &self.socket else { return Ok(false) };
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let aim = self.run_in.as_mut().and_then(|run| Some((run.aim.as_mut()?, run.left)));
        let wanted = match aim {
            Some(_) => 4 * HEADER,
            None if self.read_was_full => LONG_READ,
            None => SHORT_READ,
        };
        let end = self.unread.end + wanted;
        self.input.resize(self.input.len().max(end), 0);
        let room = &mut self.input[self.unread.end..end];
        let read = match aim {
            None => rustix::net::recv(socket, room, rustix::net::RecvFlags::empty()).map(|(count, _)| (count, count)),
            Some(((place, landed), left)) => {
                // SAFETY: by the contract of `aim`.
                let place = unsafe { std::slice::from_raw_parts_mut(*place, left) };
                rustix::io::readv(socket, &mut [IoSliceMut::new(place), IoSliceMut::new(room)]).map(|count| {
                    *landed = count.min(left);
                    (count, count - *landed)
                })
            }
        };
        match read {
            Err(Errno::AGAIN | Errno::INTR) => Ok(false),
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            read => {
                let (_, buffered) = read?;
                self.unread.end += buffered;
                self.read_was_full = wanted >= SHORT_READ && buffered >= SHORT_READ;
                Ok(true)
            }
        }
    }

    /// The next frame, or piece of a run, that has come.
    pub fn peek(&mut self) -> io::Result<Option<Piece>> {
        let unread = &self.input[self.unread.clone()];
        if let Some(Run { kind, label, left, aim }) = self.run_in {
            let (payload, length) =
                aim.map_or((unread.as_ptr(), unread.len().min(left)), |(at, n)| (at.cast_const(), n));
            return Ok((length > 0).then_some(Piece { kind, label, payload, length }));
        }
        let Some((header, rest)) = unread.split_first_chunk::<HEADER>() else { return Ok(None) };
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        let (label, kind, length) = (
            Label { word: word(0), key: u64::from(word(1)) | u64::from(word(2)) << 32 },
            word(3) as u8 & 15,
            (word(3) >> LENGTH_SHIFT) as usize,
        );
        let lengths = if word(3) & IS_RUN != 0 { 1..=LONGEST_RUN } else { 0..=LONGEST_FRAME };
        // The transport's own kind is never a run.
        if kind >= KINDS && word(3) & IS_RUN != 0 || !lengths.contains(&length) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("a frame has kind {kind} and length {length}"),
            ));
        }
        if word(3) & IS_RUN != 0 {
            self.unread.start += HEADER;
            self.run_in = Some(Run { kind, label, left: length, aim: None });
            return self.peek();
        }
        Ok((length <= rest.len()).then_some(Piece { kind, label, payload: rest.as_ptr(), length }))
    }

    /// Has what remains of the current run, after the piece of `length` that is being read, land at `place`, if it
    /// fits in `room` bytes. Its pieces then have their payloads there.
    ///
    /// # Safety
    /// The room stays valid, and is left alone, until the whole run has been released.
    pub unsafe fn aim(&mut self, length: usize, place: *mut u8, room: usize) {
        if let Some(run) =
            self.run_in.as_mut().filter(|run| run.aim.is_none() && (1..=room).contains(&(run.left - length)))
        {
            // As if this piece had landed just before, and had not been in the buffer.
            run.aim = Some((place.wrapping_sub(length), length));
            self.unread.start += length;
        }
    }

    pub fn release(&mut self, length: usize) {
        let Some(run) = &mut self.run_in else {
            self.unread.start += HEADER + length;
            return;
        };
        run.left -= length;
        match &mut run.aim {
            Some((place, landed)) => (*place, *landed) = (place.wrapping_add(length), 0),
            None => self.unread.start += length,
        }
        self.run_in.take_if(|run| run.left == 0);
    }
}

/// For tests: reads `bytes` as if they came in pieces of the lengths `cuts`, and counts the frames. It panics if one
/// reaches beyond what has come.
#[cfg(any(test, fuzzing))]
pub fn parse_in_pieces(bytes: &[u8], mut cuts: impl Iterator<Item = usize>) -> (usize, io::Result<()>) {
    let (mut stream, mut frames) = (Stream { input: bytes.into(), ..Stream::default() }, 0);
    while stream.unread.end < bytes.len() {
        stream.unread.end = bytes.len().min(stream.unread.end + cuts.next().unwrap_or(1));
        while let Some(piece) = stream.peek().transpose() {
            let Ok(piece) = piece else { return (frames, piece.map(drop)) };
            assert!(piece.payload.wrapping_add(piece.length) <= stream.input[stream.unread.end..].as_ptr());
            stream.release(piece.length);
            frames += 1;
        }
    }
    (frames, Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_gives_frames_or_an_error() {
        let (mut frames, mut errors) = (0, 0);
        for seed in 0..3000 {
            let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), Vec::new());
            for _ in 0..20 {
                bytes.extend(header(
                    random.u8(..KINDS),
                    Label::default(),
                    random.usize(..40),
                    random.u32(..2) * IS_RUN,
                ));
                bytes.extend((0..random.usize(..40)).map(|_| if random.u8(..8) == 0 { random.u8(..) } else { 0 }));
            }
            let (count, outcome) = parse_in_pieces(&bytes, std::iter::repeat_with(|| random.usize(1..50)));
            (frames, errors) = (frames + count, errors + usize::from(outcome.is_err()));
        }
        assert!(frames > 3000 && errors > 300, "{frames} frames and {errors} errors");
    }
}
