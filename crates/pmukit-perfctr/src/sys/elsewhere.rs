//! The targets that perfctr never ran on. The driver is not found, so nothing else is reached.

use std::sync::Arc;
use std::time::Duration;

use pmukit_core::{ProcessId, ThreadId};

use super::Host;
use crate::kernel::{Argument, Call, Descriptor, Errno, Kernel, Listener, Page};

const ABSENT: Errno = if cfg!(target_os = "linux") { Errno::ENOENT } else { Errno::ENOSYS };

impl Kernel for Host {
    fn open_device(&self) -> Result<Descriptor, Errno> {
        Err(ABSENT)
    }

    fn ioctl(&self, _: Descriptor, _: u32, _: Argument<'_>) -> Result<i32, Errno> {
        Err(ABSENT)
    }

    fn attribute(&self, _: &str) -> Result<String, Errno> {
        Err(ABSENT)
    }

    fn release(&self) -> String {
        String::new()
    }

    fn call(&self, _: u32, _: Call<'_>) -> Result<i32, Errno> {
        Err(ABSENT)
    }

    fn close_on_exec(&self, _: Descriptor) -> Result<(), Errno> {
        Err(ABSENT)
    }

    fn close(&self, _: Descriptor) {}

    fn map(&self, _: Descriptor) -> Result<Box<dyn Page>, Errno> {
        Err(ABSENT)
    }

    fn caller(&self) -> (ProcessId, ThreadId) {
        (ProcessId(0), ThreadId(0))
    }

    fn threads_of(&self, _: ProcessId) -> Result<Vec<ThreadId>, Errno> {
        Err(ABSENT)
    }

    fn hold(&self, _: ThreadId) -> Result<(), Errno> {
        Err(ABSENT)
    }

    fn let_go(&self, _: ThreadId) {}

    fn listen(&self, _: Option<Arc<Listener>>) -> Result<i32, Errno> {
        Err(ABSENT)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
