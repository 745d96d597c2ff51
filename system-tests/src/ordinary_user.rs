//! Running programs without any privilege, whoever runs the tests.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::{in_guest, program};

const NOBODY: u32 = 65534;
const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

/// A user with a home of their own, and with `pmukit` and `workload` on the path.
#[derive(Debug)]
pub struct OrdinaryUser {
    home: tempfile::TempDir,
}

impl OrdinaryUser {
    /// Fails unless the paranoid level is 2, as most systems have it. A guest's is set to that.
    pub fn at_level_2() -> Result<Self, String> {
        if in_guest() {
            fs::write(PARANOID, "2").expect("a guest's root sets the level");
        }
        let level = fs::read_to_string(PARANOID).unwrap_or_default();
        if level.trim() != "2" {
            return Err(format!("kernel.perf_event_paranoid is `{}`, not 2", level.trim()));
        }
        let user = Self { home: tempfile::tempdir().expect("a temporary folder") };
        user.make_folder("bin");
        // The build folder may be closed to other users.
        for name in ["pmukit", "workload"] {
            let (built, own) = (program(name), user.home().join("bin").join(name));
            fs::hard_link(&built, &own)
                .or_else(|_| fs::copy(&built, &own).map(drop))
                .expect("a copy");
        }
        Ok(user)
    }

    /// The folder in which the user's commands start.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Makes a folder of the home, and those above it, for the user to write in.
    pub fn make_folder(&self, folder: impl AsRef<Path>) {
        fs::create_dir_all(self.home().join(&folder)).expect("a new folder");
        for each in folder.as_ref().ancestors() {
            fs::set_permissions(self.home().join(each), Permissions::from_mode(0o777))
                .expect("a mode");
        }
    }

    /// `line` for the shell.
    pub fn shell(&self, line: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("/bin/sh");
        let path = format!("{}/bin:/usr/bin:/bin", self.home().display());
        command.arg("-c").arg(line).current_dir(self.home());
        command.env_clear().env("HOME", self.home()).env("TMPDIR", self.home()).env("PATH", path);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}
