//! Waiting and testing. `MPI_Request_get_status` and its kin are the tests that keep their requests.

use tern_error::{Error, Result, error};
use tern_runtime::{Completion, Request, Status};

use crate::{Array, Call, Constant, Handle, Reference, Statuses, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    Wait,
    Test,
    Look,
}

#[inline(always)]
fn null() -> Handle {
    Constant::MPI_REQUEST_NULL.into()
}

/// `None` for a null or inactive request.
#[inline(always)]
fn active(request: Value) -> Result<Option<Request>> {
    Ok(request.get::<Option<Request>>()?.filter(|request| request.is_active()))
}

#[inline(always)]
fn write_empty(statuses: Statuses, index: usize) {
    if let Some(fields) = statuses.at(index) {
        fields.write(Status::EMPTY);
        fields.set(Constant::MPI_F_ERROR, 0);
    }
}

/// Waits for a request, unless the manner is to look at one that is complete. Also says whether its handle has died.
#[inline(always)]
fn conclude(request: Request, manner: Manner) -> (Completion, bool) {
    let dies = manner != Manner::Look && !request.is_persistent();
    let completion = match manner {
        Manner::Look => request.completion(true).unwrap_or_else(|| Completion::of(Status::EMPTY)),
        Manner::Wait | Manner::Test => request.wait(),
    };
    if tern_observer::is_checking() {
        tern_observer::concluded(request, &completion, dies);
    }
    (completion, dies)
}

/// Whether the request is complete, after making progress if it was not.
#[inline(always)]
fn has_completed(request: Request) -> bool {
    request.is_complete() || {
        request.poll();
        request.is_complete()
    }
}

#[inline(always)]
fn one(
    call: &Call,
    manner: Manner,
    handle: Value,
    status: Statuses,
    clear: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    let Some(request) = active(handle)? else {
        write_empty(status, 0);
        return Ok(true);
    };
    if manner != Manner::Wait && !has_completed(request) {
        return Ok(false);
    }
    let (completion, dies) = conclude(request, manner);
    if dies {
        clear()?;
    }
    call.finish(completion, status.at(0)).map(|()| true)
}

#[inline(always)]
pub fn wait(call: &Call, request: Reference, status: Statuses) -> Result<()> {
    one(call, Manner::Wait, request.value()?, status, || request.set(null())).map(drop)
}

/// A request that has failed is complete, so the flag is set even then.
#[inline(always)]
fn flagged(flag: Reference, test: impl FnOnce() -> Result<bool>) -> Result<()> {
    flag.check()?;
    let outcome = test();
    flag.set(outcome != Ok(false)).and(outcome.map(drop))
}

#[inline]
pub fn test(call: &Call, request: Reference, flag: Reference, status: Statuses) -> Result<()> {
    flagged(flag, || one(call, Manner::Test, request.value()?, status, || request.set(null())))
}

pub fn request_get_status(call: &Call, request: Value, flag: Reference, status: Statuses) -> Result<()> {
    flagged(flag, || one(call, Manner::Look, request, status, || Ok(())))
}

/// A call on an array of requests.
struct Batch<'call> {
    call: &'call Call,
    manner: Manner,
    requests: Array<'call>,
    count: usize,
    statuses: Statuses<'call>,
    first_failure: Option<Error>,
}

impl<'call> Batch<'call> {
    #[inline(always)]
    fn new(call: &'call Call, manner: Manner, requests: Array<'call>, statuses: Statuses<'call>) -> Result<Self> {
        Ok(Self { call, manner, requests, count: requests.length()?, statuses, first_failure: None })
    }

    #[inline(always)]
    fn conclude(&self, index: usize, request: Request) -> Result<Completion> {
        let (completion, dies) = conclude(request, self.manner);
        if dies {
            self.requests.set(index, null())?;
        }
        Ok(completion)
    }

    /// Concludes a request into the status at `place`, where its error goes too.
    #[inline(always)]
    fn record(&mut self, index: usize, request: Request, place: usize) -> Result<()> {
        let Completion { status, failure } = self.conclude(index, request)?;
        let code = failure.map_or(0, |failure| {
            let (call, code) = (self.call, self.call.code(&failure.error));
            let summary = || call.blame(failure.owner, error!(InStatus, "request {index} failed: {}", failure.error));
            self.first_failure.get_or_insert_with(summary);
            code
        });
        if let Some(fields) = self.statuses.at(place) {
            fields.write(status);
            fields.set(Constant::MPI_F_ERROR, code);
        }
        Ok(())
    }

    /// The first active request that `chosen` accepts, from `start` on.
    #[inline]
    fn find(&self, start: usize, chosen: impl Fn(Request) -> bool) -> Result<Option<(usize, Request)>> {
        for index in start..self.count {
            if let Some(request) = active(self.requests.at(index)?)?.filter(|&request| chosen(request)) {
                return Ok(Some((index, request)));
            }
        }
        Ok(None)
    }

    /// The first complete request, with progress. `first` is the first active one.
    fn first_complete(&self, (start, first): (usize, Request)) -> Result<Option<(usize, Request)>> {
        let look = || self.find(start, Request::is_complete);
        match look()? {
            Some(found) => Ok(Some(found)),
            None if self.manner == Manner::Wait => first.wait_until(|| look().transpose())?.map(Some),
            None => {
                first.poll();
                look()
            }
        }
    }

    #[inline(always)]
    fn all(mut self) -> Result<bool> {
        // Copies, of which the compiler still knows the ABI after `self` has been lent out.
        let Self { requests, count, statuses, .. } = self;
        if self.manner != Manner::Wait
            && let Some((start, pending)) = self.find(0, |request| !request.is_complete())?
        {
            pending.poll();
            if self.find(start, |request| !request.is_complete())?.is_some() {
                return Ok(false);
            }
        }
        let mut index = 0;
        while index < self.count {
            if self.manner != Manner::Look && !tern_observer::is_checking() {
                index = super::shortcuts::reap(requests, index, count, statuses);
            }
            if index < self.count {
                self.conclude_one_of_all(index)?;
                index += 1;
            }
        }
        self.first_failure.map_or(Ok(true), Err)
    }

    #[inline(never)]
    fn conclude_one_of_all(&mut self, index: usize) -> Result<()> {
        match active(self.requests.at(index)?)? {
            Some(request) => self.record(index, request, index)?,
            None => write_empty(self.statuses, index),
        }
        Ok(())
    }

    fn any(self, index: Reference) -> Result<bool> {
        index.set(Constant::MPI_UNDEFINED)?;
        let Some(first) = self.find(0, |_| true)? else {
            write_empty(self.statuses, 0);
            return Ok(true);
        };
        let Some((found, request)) = self.first_complete(first)? else { return Ok(false) };
        index.set(found)?;
        self.call.finish(self.conclude(found, request)?, self.statuses.at(0)).map(|()| true)
    }

    fn some(mut self, outcount: Reference, indices: Array) -> Result<()> {
        outcount.set(Constant::MPI_UNDEFINED)?;
        let Some(first) = self.find(0, |_| true)? else { return Ok(()) };
        // Otherwise requests that are complete from the start could starve the others.
        first.1.poll();
        let (mut next, mut place) = (self.first_complete(first)?, 0);
        while let Some((index, request)) = next {
            indices.set(place, index)?;
            self.record(index, request, place)?;
            (next, place) = (self.find(index + 1, Request::is_complete)?, place + 1);
        }
        outcount.set(place)?;
        self.first_failure.map_or(Ok(()), Err)
    }
}

#[inline(always)]
pub fn waitall(call: &Call, requests: Array, statuses: Statuses) -> Result<()> {
    Batch::new(call, Manner::Wait, requests, statuses)?.all().map(drop)
}

pub fn testall(call: &Call, requests: Array, flag: Reference, statuses: Statuses) -> Result<()> {
    flagged(flag, || Batch::new(call, Manner::Test, requests, statuses)?.all())
}

pub fn request_get_status_all(call: &Call, requests: Array, flag: Reference, statuses: Statuses) -> Result<()> {
    flagged(flag, || Batch::new(call, Manner::Look, requests, statuses)?.all())
}

pub fn waitany(call: &Call, requests: Array, index: Reference, status: Statuses) -> Result<()> {
    Batch::new(call, Manner::Wait, requests, status)?.any(index).map(drop)
}

pub fn testany(call: &Call, requests: Array, index: Reference, flag: Reference, status: Statuses) -> Result<()> {
    flagged(flag, || Batch::new(call, Manner::Test, requests, status)?.any(index))
}

pub fn request_get_status_any(
    call: &Call,
    requests: Array,
    index: Reference,
    flag: Reference,
    status: Statuses,
) -> Result<()> {
    flagged(flag, || Batch::new(call, Manner::Look, requests, status)?.any(index))
}

pub fn waitsome(call: &Call, requests: Array, outcount: Reference, indices: Array, statuses: Statuses) -> Result<()> {
    Batch::new(call, Manner::Wait, requests, statuses)?.some(outcount, indices)
}

pub fn testsome(call: &Call, requests: Array, outcount: Reference, indices: Array, statuses: Statuses) -> Result<()> {
    Batch::new(call, Manner::Test, requests, statuses)?.some(outcount, indices)
}

pub fn request_get_status_some(
    call: &Call,
    requests: Array,
    outcount: Reference,
    indices: Array,
    statuses: Statuses,
) -> Result<()> {
    Batch::new(call, Manner::Look, requests, statuses)?.some(outcount, indices)
}
