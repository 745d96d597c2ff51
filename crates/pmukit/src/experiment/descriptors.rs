//! Room for one descriptor for each event on each CPU or thread.

use pmukit_core::Cause;

/// This process's descriptor limit, raised to its hard limit until dropped, so that the next
/// command starts with the limit that the user set.
#[derive(Debug, Default)]
pub struct Headroom {
    #[cfg(unix)]
    before: Option<rustix::process::Rlimit>,
}

impl Headroom {
    /// Calls `open`, and once more with the limit raised if it ran out of descriptors.
    pub fn retry<T, E>(
        &mut self,
        cause: impl Fn(&E) -> Option<Cause>,
        mut open: impl FnMut() -> Result<T, E>,
    ) -> Result<T, E> {
        match open() {
            Err(error) if cause(&error) == Some(Cause::DescriptorLimit) && self.raise() => open(),
            outcome => outcome,
        }
    }

    #[cfg(unix)]
    fn raise(&mut self) -> bool {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let limit = *self.before.get_or_insert(getrlimit(Resource::Nofile));
        limit.current != limit.maximum
            && setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).is_ok()
    }

    #[cfg(not(unix))]
    fn raise(&mut self) -> bool {
        false
    }
}

#[cfg(unix)]
impl Drop for Headroom {
    fn drop(&mut self) {
        if let Some(limit) = self.before {
            let _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, limit);
        }
    }
}
