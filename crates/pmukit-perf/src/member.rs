//! One event on its way into the kernel, and what it may give up to get there.

use std::fs::File;
use std::io;

use pmukit_core::{PerfEncoding, Precision, Privilege, ResolvedEvent, Source, SourceKind};

use crate::attributes::{self, Attributes};

/// A source of an event, by their positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub(crate) event: usize,
    pub(crate) source: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Member {
    /// `None` if no count is wanted of it.
    pub(crate) origin: Option<Origin>,
    pub(crate) attributes: Attributes,
    /// It needs a core's PMU.
    pub(crate) hardware: bool,
    /// No privilege was named, so the user's side will do where the kernel's is forbidden.
    may_narrow: bool,
    /// Any precision will do, the highest first.
    may_blur: bool,
}

impl Member {
    pub(crate) fn new(event: &ResolvedEvent, source: &Source, encoding: PerfEncoding) -> Self {
        Self {
            origin: None,
            attributes: attributes::for_event(event, encoding),
            hardware: matches!(source.kind, SourceKind::Core(_)),
            may_narrow: event.privilege.is_none(),
            may_blur: event.options.precision == Precision::Highest,
        }
    }

    /// One of the kernel's own events, to be opened just as it is.
    pub(crate) fn exact(attributes: Attributes) -> Self {
        Self { origin: None, attributes, hardware: false, may_narrow: false, may_blur: false }
    }

    /// Asks for less until the kernel agrees, and keeps that for the next place.
    pub(crate) fn open(
        &mut self,
        open: impl Fn(&Attributes) -> io::Result<File>,
    ) -> io::Result<File> {
        let mut attributes = self.attributes;
        let mut denied = None;
        loop {
            let error = match open(&attributes) {
                Ok(file) => {
                    self.attributes = attributes;
                    self.may_narrow = false;
                    return Ok(file);
                }
                Err(error) => error,
            };
            match error.raw_os_error() {
                Some(libc::EOPNOTSUPP | libc::EINVAL)
                    if self.may_blur && attributes.precise_ip() > 0 =>
                {
                    attributes.set_precise_ip(attributes.precise_ip() - 1);
                }
                Some(libc::EACCES)
                    if self.may_narrow
                        && denied.is_none()
                        && !attributes::needs_kernel(&attributes) =>
                {
                    attributes::set_privilege(&mut attributes, Privilege::USER);
                    denied = Some(error);
                }
                // Apple's cores cannot count guests, and their driver wants to hear that said.
                Some(libc::EOPNOTSUPP)
                    if self.hardware
                        && attributes.exclude_guest() | attributes.exclude_host() == 0 =>
                {
                    attributes.set_exclude_guest(1);
                }
                // A PMU that cannot filter refuses the narrowed event, but permission was the obstacle.
                Some(libc::EINVAL | libc::EOPNOTSUPP) if !self.hardware => {
                    return Err(denied.unwrap_or(error));
                }
                _ => {
                    attributes.set_exclude_guest(self.attributes.exclude_guest());
                    self.attributes = attributes;
                    return Err(error);
                }
            }
        }
    }
}
