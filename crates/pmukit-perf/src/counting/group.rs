//! One of the kernel's groups, open at one place.

use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use pmukit_core::Tally;

use crate::OpenCall;
use crate::attributes::READ_GROUP;
use crate::member::Member;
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
    /// Parts that have no member, each after the part whose tally it copies.
    pub(super) twins: Vec<(usize, usize)>,
    /// One for each member, or none.
    pages: Vec<Rc<MappedPage>>,
    /// The last successful read.
    words: Vec<u64>,
    pub(super) place: Place,
    /// The kernel enables it at the target's exec.
    pub(super) starts_at_exec: bool,
    /// It is never multiplexed: the kernel ends it if it once finds no counter.
    pub(super) pinned: bool,
    pub(super) loss: Option<Loss>,
    reads_since_loss: u32,
    opened: Instant,
}

/// Why the kernel has ended a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    Evicted,
    CpuOffline,
}

impl KernelGroup {
    pub(super) fn new(place: Place, starts_at_exec: bool) -> Self {
        Self {
            files: Vec::new(),
            parts: Vec::new(),
            twins: Vec::new(),
            pages: Vec::new(),
            words: vec![0; HEADER],
            place,
            starts_at_exec,
            pinned: false,
            loss: None,
            reads_since_loss: 0,
            opened: Instant::now(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.files.len()
    }

    pub(super) fn holds(&self, part: usize) -> bool {
        self.parts.contains(&Some(part)) || self.twins.iter().any(|&(_, twin)| twin == part)
    }

    /// Adds `member`, which keeps whatever it had to give up in order to open.
    pub(super) fn join(&mut self, open: OpenCall, member: &mut Member) -> io::Result<()> {
        let leader = self.files.first();
        let file = member.open(|wanted| {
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
        self.pinned |= self.files.is_empty() && member.attributes.pinned() != 0;
        self.files.push(file);
        self.parts.push(None);
        self.words.push(0);
        Ok(())
    }

    /// Prepares user-space reads, which are right only for the calling thread's own events.
    pub(super) fn map_pages(&mut self) {
        let pages = self.files.iter().map(|file| MappedPage::new(file).map(Rc::new));
        self.pages = pages.collect::<Option<_>>().unwrap_or_default();
    }

    pub(super) fn switch(&mut self, on: bool) -> io::Result<()> {
        // Enabling an evicted group would wipe out the only sign that it has missed something.
        if on && self.pinned && self.read_words().map(|_| self.loss.is_some())? {
            return Ok(());
        }
        self.files.first().map_or(Ok(()), |leader| sys::switch(leader, on))
    }

    /// Whether the target created a child between two members' opens. The kernel refuses to read
    /// the group for as long as that child lives.
    pub(super) fn is_torn(&mut self) -> bool {
        self.len() > 1
            && sys::read(&self.files[0], &mut self.words)
                .is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD))
    }

    /// The page of a group that is one event, read in user space.
    pub(super) fn only_page(&self) -> Option<Rc<MappedPage>> {
        match &*self.pages {
            [page] => Some(page.clone()),
            _ => None,
        }
    }

    pub(super) fn reads_in_user_space(&self) -> bool {
        let readable = |page: &Rc<MappedPage>| {
            page.get().and_then(|page| page.read(&ThisCpu, Edge::After)).is_some()
        };
        !self.pages.is_empty() && self.pages.iter().all(readable)
    }

    #[inline(always)]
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
        self.twins.iter().for_each(|&(part, twin)| tallies[twin] = tallies[part]);
        Ok(())
    }

    #[inline(never)]
    fn read_pages(&self, tallies: &mut [Tally], edge: Edge) -> Option<()> {
        for (part, page) in self.parts.iter().zip(&self.pages) {
            *tallies.get_mut((*part)?)? = page.get()?.read(&ThisCpu, edge)?;
        }
        Some(())
    }

    /// Fills `words` by system call, and returns the times that the members share.
    #[inline(always)]
    pub(super) fn read_words(&mut self) -> io::Result<Tally> {
        let (enabled_ns, disturbances) = match self.fetch()? {
            None => (self.words[1], 0),
            Some(loss) => self.lost(loss),
        };
        let mut tally = Tally::new(0, enabled_ns, self.words[2]);
        tally.disturbances = disturbances;
        Ok(tally)
    }

    /// Fills `words`, unless the kernel has ended the group.
    #[inline(always)]
    fn fetch(&mut self) -> io::Result<Option<Loss>> {
        let (Some(leader), None) = (self.files.first(), self.loss) else { return Ok(self.loss) };
        let length = sys::read(leader, &mut self.words).or_else(|error| self.read_again(error))?;
        Ok(if length == 0 {
            Some(Loss::Evicted)
        } else if length < self.words.len() && self.place.thread.is_none() {
            // Taking a CPU offline breaks up its groups.
            Some(Loss::CpuOffline)
        } else {
            None
        })
    }

    /// A child that is being born or is dying has, for a moment, only part of the group.
    #[cold]
    fn read_again(&mut self, mut error: io::Error) -> io::Result<usize> {
        for _ in 0..1000 {
            if error.raw_os_error() != Some(libc::ECHILD) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_micros(200));
            match sys::read(&self.files[0], &mut self.words) {
                Ok(length) => return Ok(length),
                Err(again) => error = again,
            }
        }
        Err(error)
    }

    /// The enabled time and the disturbances of a group of which the kernel has nothing more to tell.
    #[cold]
    fn lost(&mut self, loss: Loss) -> (u64, u32) {
        self.loss = Some(loss);
        if self.words[2] > 0 || loss == Loss::CpuOffline {
            // It rises, so that every later interval is spoilt too.
            self.reads_since_loss = self.reads_since_loss.saturating_add(1);
        }
        (self.words[1].max(self.opened.elapsed().as_nanos() as u64), self.reads_since_loss)
    }
}
