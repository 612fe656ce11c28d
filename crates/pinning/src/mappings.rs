//! The bounds and kinds of this process's mappings.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use linux_raw_sys::general::{procmap_query, procmap_query_flags as Flags};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

const PATH: &str = "/proc/self/maps";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub pages: Range<usize>,
    /// Any other memory can lose its pages with no event, as when a file is truncated.
    pub is_private_anonymous: bool,
    pub is_writable: bool,
}

pub struct Mappings(File);

impl Mappings {
    pub fn open() -> io::Result<Self> {
        File::open(PATH).map(Self)
    }

    /// In the order of their addresses.
    pub fn all(&self) -> io::Result<Vec<Mapping>> {
        // By the file that is open, since there may be no descriptor left for another.
        let (mut text, mut piece) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = self.0.read_at(&mut piece, text.len() as u64)? {
            text.extend_from_slice(&piece[..count]);
        }
        Ok(String::from_utf8_lossy(&text).lines().filter_map(parse).collect())
    }

    /// What must be watched for these pages, or `None` if they cannot be. That is whole mappings, since `mremap` cannot
    /// grow one that has been split. It takes in the reserved ones beside them, which `mprotect` could not join to them
    /// otherwise.
    pub fn around(&self, pages: &Range<usize>) -> Option<Vec<Mapping>> {
        // Before Linux 6.11 there is only the text, which takes a hundred times as long.
        let mut listed = None;
        let mut at = |address: usize| {
            let found = match self.query(address) {
                Err(Errno::NOTTY) => {
                    let all = listed.get_or_insert_with(|| self.all().unwrap_or_default());
                    all.iter().find(|mapping| mapping.pages.contains(&address)).cloned()
                }
                found => found.ok(),
            };
            found.filter(|mapping| mapping.is_private_anonymous)
        };
        let mut found = vec![at(pages.start)?];
        let Range { mut start, mut end } = found[0].pages;
        while end < pages.end {
            found.push(at(end)?);
            end = found[found.len() - 1].pages.end;
        }
        while let Some(reserved) = at(end).filter(|mapping| !mapping.is_writable) {
            end = reserved.pages.end;
            found.push(reserved);
        }
        while let Some(reserved) = at(start.wrapping_sub(1)).filter(|mapping| !mapping.is_writable) {
            start = reserved.pages.start;
            found.push(reserved);
        }
        Some(found)
    }

    fn query(&self, address: usize) -> rustix::io::Result<Mapping> {
        const PROCMAP_QUERY: Opcode = opcode::read_write::<procmap_query>(b'f', 17);
        // SAFETY: it is all integers.
        let mut query: procmap_query = unsafe { std::mem::zeroed() };
        (query.size, query.query_addr) = (size_of::<procmap_query>() as u64, address as u64);
        // SAFETY: the request takes that structure, which asks for no name.
        unsafe { ioctl(&self.0, Updater::<PROCMAP_QUERY, _>::new(&mut query)) }?;
        let has = |flag: Flags| query.vma_flags & flag as u64 != 0;
        Ok(Mapping {
            pages: query.vma_start as usize..query.vma_end as usize,
            is_private_anonymous: (query.inode, query.dev_major, query.dev_minor) == (0, 0, 0)
                && !has(Flags::PROCMAP_QUERY_VMA_SHARED),
            is_writable: has(Flags::PROCMAP_QUERY_VMA_WRITABLE),
        })
    }
}

fn parse(line: &str) -> Option<Mapping> {
    let mut fields = line.split(' ');
    let ((start, end), rights) = (fields.next()?.split_once('-')?, fields.next()?);
    let (device, inode) = (fields.nth(1)?, fields.next()?);
    Some(Mapping {
        pages: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        is_private_anonymous: (inode, device) == ("0", "00:00") && rights.ends_with('p'),
        is_writable: rights.contains('w'),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_memory_with_no_file_is_anonymous() {
        let heap = Mapping { pages: 0x1000..0xa000, is_private_anonymous: true, is_writable: true };
        assert_eq!(parse("1000-a000 rw-p 00000000 00:00 0          [heap]"), Some(heap));
        for other in ["rw-p 00000000 fe:00 77  /a b", "rw-s 00000000 00:01 0  /SYSV00000000 (deleted)"] {
            assert!(!parse(&format!("1000-a000 {other}")).unwrap().is_private_anonymous);
        }
    }
}
