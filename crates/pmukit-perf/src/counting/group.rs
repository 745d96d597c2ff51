//! One of the kernel's groups, open at one place.

use std::fs::File;
use std::io;
use std::time::Instant;

use pmukit_core::{Privilege, Tally};

use super::batch::Member;
use crate::OpenCall;
use crate::attributes::{self, Attributes, READ_GROUP};
use crate::place::Place;
use crate::sys::instructions::ThisCpu;
use crate::sys::{self, MappedPage};
use crate::user_read::Edge;

/// The words before the values in a group's read: their number and the two times.
const HEADER: usize = 3;

#[derive(Debug)]
pub(super) struct KernelGroup {
    /// The leader first.
    files: Vec<File>,
    /// The position of each member's part, if anyone asked for the member.
    pub(super) parts: Vec<Option<usize>>,
    /// One for each member, or none.
    pages: Vec<MappedPage>,
    /// The last successful read.
    words: Vec<u64>,
    pub(super) place: Place,
    /// The kernel enables it at the target's exec.
    pub(super) starts_at_exec: bool,
    opened: Instant,
}

impl KernelGroup {
    pub(super) fn new(place: Place, starts_at_exec: bool) -> Self {
        Self {
            files: Vec::new(),
            parts: Vec::new(),
            pages: Vec::new(),
            words: vec![0; HEADER],
            place,
            starts_at_exec,
            opened: Instant::now(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.files.len()
    }

    /// Adds `member`, which keeps whatever it had to give up in order to open.
    pub(super) fn join(&mut self, open: OpenCall, member: &mut Member) -> io::Result<()> {
        let leader = self.files.first();
        let file = open_yielding(member, |wanted| {
            let mut attributes = *wanted;
            if leader.is_some() {
                // The leader alone switches the group. A disabled member would also slip past the
                // kernel's check that the group fits.
                attributes.set_disabled(0);
                attributes.set_pinned(0);
                attributes.set_exclusive(0);
            } else {
                attributes.read_format |= READ_GROUP;
                attributes.set_enable_on_exec(self.starts_at_exec.into());
            }
            open(&attributes, self.place, leader)
        })?;
        self.files.push(file);
        self.parts.push(None);
        self.words.push(0);
        Ok(())
    }

    /// Prepares user-space reads, which are right only for the calling thread's own events.
    pub(super) fn map_pages(&mut self) {
        self.pages =
            self.files.iter().map(MappedPage::new).collect::<Option<_>>().unwrap_or_default();
    }

    pub(super) fn switch(&self, on: bool) -> io::Result<()> {
        self.files.first().map_or(Ok(()), |leader| sys::switch(leader, on))
    }

    /// The page of a group that is one event, read in user space.
    pub(super) fn only_page(&self) -> Option<&MappedPage> {
        match &*self.pages {
            [page] => Some(page),
            _ => None,
        }
    }

    pub(super) fn reads_in_user_space(&self) -> bool {
        let readable = |page: &MappedPage| {
            page.get().and_then(|page| page.read(&ThisCpu, Edge::After)).is_some()
        };
        !self.pages.is_empty() && self.pages.iter().all(readable)
    }

    #[inline]
    pub(super) fn read(&mut self, tallies: &mut [Tally], edge: Edge) -> io::Result<()> {
        if !self.pages.is_empty() && self.read_pages(tallies, edge).is_some() {
            return Ok(());
        }
        let mut tally = self.read_words()?;
        for (part, &raw) in self.parts.iter().zip(&self.words[HEADER..]) {
            if let Some(slot) = part.and_then(|part| tallies.get_mut(part)) {
                tally.raw = raw;
                *slot = tally;
            }
        }
        Ok(())
    }

    fn read_pages(&self, tallies: &mut [Tally], edge: Edge) -> Option<()> {
        for (part, page) in self.parts.iter().zip(&self.pages) {
            *tallies.get_mut((*part)?)? = page.get()?.read(&ThisCpu, edge)?;
        }
        Some(())
    }

    /// Fills `words` by system call, and returns the times that the members share.
    #[inline]
    pub(super) fn read_words(&mut self) -> io::Result<Tally> {
        let Some(leader) = self.files.first() else { return Ok(Tally::default()) };
        match sys::read(leader, &mut self.words) {
            Ok(1..) => Ok(Tally::new(0, self.words[1], self.words[2])),
            Ok(0) => Ok(self.evicted()),
            Err(error) => self.read_again(error),
        }
    }

    /// A child that is being born or is dying has, for a moment, only part of the group.
    #[cold]
    fn read_again(&mut self, mut error: io::Error) -> io::Result<Tally> {
        for _ in 0..1000 {
            if error.raw_os_error() != Some(libc::ECHILD) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_micros(200));
            match sys::read(&self.files[0], &mut self.words) {
                Ok(_) => return Ok(Tally::new(0, self.words[1], self.words[2])),
                Err(again) => error = again,
            }
        }
        Err(error)
    }

    /// The kernel has given up on a pinned group that found no counter, and tells nothing more.
    #[cold]
    fn evicted(&self) -> Tally {
        let elapsed = self.opened.elapsed();
        let mut tally = Tally::new(0, self.words[1].max(elapsed.as_nanos() as u64), self.words[2]);
        if tally.running_ns > 0 {
            // Rises with time, so that every later interval is spoilt too.
            tally.disturbances = elapsed.as_micros().try_into().unwrap_or(u32::MAX);
        }
        tally
    }
}

/// Opens `member`, giving up precision and then the kernel's side where it may.
fn open_yielding(
    member: &mut Member,
    open: impl Fn(&Attributes) -> io::Result<File>,
) -> io::Result<File> {
    let mut attributes = member.attributes;
    let mut denied = None;
    loop {
        let error = match open(&attributes) {
            Ok(file) => {
                member.attributes = attributes;
                member.may_narrow = false;
                return Ok(file);
            }
            Err(error) => error,
        };
        match error.raw_os_error() {
            Some(libc::EOPNOTSUPP | libc::EINVAL)
                if member.may_blur && attributes.precise_ip() > 0 =>
            {
                attributes.set_precise_ip(attributes.precise_ip() - 1);
            }
            Some(libc::EACCES)
                if member.may_narrow
                    && denied.is_none()
                    && !attributes::needs_kernel(&attributes) =>
            {
                attributes::set_privilege(&mut attributes, Privilege::USER);
                denied = Some(error);
            }
            // A PMU that cannot filter refuses the narrowed event, but permission was the obstacle.
            Some(libc::EINVAL | libc::EOPNOTSUPP) if !member.hardware => {
                return Err(denied.unwrap_or(error));
            }
            _ => {
                member.attributes = attributes;
                return Err(error);
            }
        }
    }
}
