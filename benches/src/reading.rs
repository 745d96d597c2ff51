//! One group of software events, opened by pmukit and by hand.

#![allow(unsafe_code, reason = "the peer is a bare system call")]

use std::hint::black_box;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Result, ensure};
use perf_event_open_sys::bindings as abi;
use pmukit::{Counters, Readings};

/// The group, through the facade.
#[derive(Debug)]
pub struct OurGroup(Counters, Readings);

impl OurGroup {
    /// Opens and starts it.
    pub fn open() -> Result<Self> {
        let mut counters = Counters::this_thread("{task-clock:u,page-faults:u,minor-faults:u}")?;
        counters.start()?;
        let readings = counters.read()?;
        ensure!(!counters.reads_in_user_space(), "this group should need a system call");
        Ok(Self(counters, readings))
    }

    /// Reads every member.
    #[inline]
    pub fn read(&mut self) {
        self.0.read_into(black_box(&mut self.1)).expect("an open group can be read");
    }
}

/// The same group, with the same read format.
#[derive(Debug)]
pub struct BareGroup(Vec<OwnedFd>);

impl BareGroup {
    /// Opens and starts it.
    pub fn open() -> io::Result<Self> {
        let format = abi::PERF_FORMAT_GROUP
            | abi::PERF_FORMAT_TOTAL_TIME_ENABLED
            | abi::PERF_FORMAT_TOTAL_TIME_RUNNING;
        let mut members: Vec<OwnedFd> = Vec::new();
        for event in [
            abi::PERF_COUNT_SW_TASK_CLOCK,
            abi::PERF_COUNT_SW_PAGE_FAULTS,
            abi::PERF_COUNT_SW_PAGE_FAULTS_MIN,
        ] {
            let mut attributes = abi::perf_event_attr {
                size: size_of::<abi::perf_event_attr>() as u32,
                type_: abi::PERF_TYPE_SOFTWARE,
                config: event.into(),
                read_format: format.into(),
                ..Default::default()
            };
            attributes.set_exclude_kernel(1);
            attributes.set_disabled(members.is_empty().into());
            let leader = members.first().map_or(-1, AsRawFd::as_raw_fd);
            // SAFETY: the kernel touches only `attributes`, and a new descriptor has no owner.
            members.push(unsafe {
                match perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, leader, 0) {
                    ..0 => return Err(io::Error::last_os_error()),
                    descriptor => OwnedFd::from_raw_fd(descriptor),
                }
            });
        }
        // SAFETY: the request takes an integer and touches no memory.
        match unsafe { perf_event_open_sys::ioctls::ENABLE(members[0].as_raw_fd(), 0) } {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(Self(members)),
        }
    }

    /// Reads every member.
    #[inline]
    pub fn read(&self) {
        let mut words = [0_u64; 6];
        let size = size_of_val(&words);
        // SAFETY: the buffer is as long as stated.
        let read = unsafe { libc::read(self.0[0].as_raw_fd(), words.as_mut_ptr().cast(), size) };
        assert_eq!(read, size as isize);
    }
}
