//! Commands that the kernel will not let counters follow.
//!
//! Linux and FreeBSD end a task's counters at an exec that raises its privileges. They have run for a moment by
//! then, so they would give a believable count of next to nothing.

use std::process::Command;

use pmukit_core::{Cause, Failure};

use crate::HeldCommand;

impl HeldCommand {
    /// Fails if `command`'s own program would lose its counters at its exec, as a
    /// set-user-ID one does. A program that it starts later makes the counts `disturbed`.
    pub fn check_countable(command: &Command) -> Result<(), Failure> {
        let Some(reason) = obstacle(command) else { return Ok(()) };
        let program = command.get_program().display();
        Err(Failure::new(
            Cause::Permission,
            format!("`{program}` {reason}, so the kernel would stop counting at its exec"),
        )
        .with_remedy(
            "run pmukit with the program's own privileges, or count its CPUs, as with `-a`",
        ))
    }
}

#[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
fn obstacle(_: &Command) -> Option<&'static str> {
    None
}

#[cfg(target_os = "freebsd")]
fn obstacle(command: &Command) -> Option<&'static str> {
    let file = program_file(command)?;
    let may_gain = rustix::process::no_new_privs(None) != Ok(true) && honours_modes(&file);
    new_identity(&file, 0o2000).filter(|_| may_gain)
}

#[cfg(target_os = "linux")]
fn obstacle(command: &Command) -> Option<&'static str> {
    use rustix::fs::{Access, access, getxattr};

    let file = program_file(command)?;
    let has_capabilities = || {
        !rustix::process::geteuid().is_root()
            && getxattr(&file, "security.capability", &mut [0_u8; 32]).is_ok()
    };
    // Without the group's right to execute, the set-group-ID bit means something else.
    let reason = new_identity(&file, 0o2010)
        .or_else(|| has_capabilities().then_some("has file capabilities"))
        .filter(|_| rustix::thread::no_new_privs() != Ok(true) && honours_modes(&file))
        .or_else(|| access(&file, Access::READ_OK).is_err().then_some("is not readable"))?;
    let always_dumpable = crate::sysfs::read_line("/proc/sys/fs/suid_dumpable".as_ref())
        .is_some_and(|mode| mode == "1");
    (!always_dumpable).then_some(reason)
}

#[cfg(any(target_os = "linux", target_os = "freebsd"))]
fn new_identity(file: &std::path::Path, set_group: u32) -> Option<&'static str> {
    use std::os::unix::fs::MetadataExt;

    use rustix::process::{getegid, geteuid};

    const SET_USER: u32 = 0o4000;
    let metadata = file.metadata().ok()?;
    let has = |bits| metadata.mode() & bits == bits;
    if has(SET_USER) && metadata.uid() != geteuid().as_raw() {
        return Some("is set-user-ID");
    }
    (has(set_group) && metadata.gid() != getegid().as_raw()).then_some("is set-group-ID")
}

#[cfg(any(target_os = "linux", target_os = "freebsd"))]
fn honours_modes(file: &std::path::Path) -> bool {
    use rustix::fs::{StatVfsMountFlags, statvfs};
    statvfs(file).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOSUID))
}

/// The file that the exec will run.
#[cfg(any(target_os = "linux", target_os = "freebsd"))]
fn program_file(command: &Command) -> Option<std::path::PathBuf> {
    use rustix::fs::{Access, access};

    let program = command.get_program();
    let folders = match command.get_envs().find(|(name, _)| *name == "PATH") {
        _ if program.as_encoded_bytes().contains(&b'/') => Some(".".into()),
        Some((_, own)) => own.map(Into::into),
        None => std::env::var_os("PATH"),
    };
    let start = command.get_current_dir().unwrap_or(".".as_ref());
    std::env::split_paths(&folders.unwrap_or("/bin:/usr/bin".into()))
        .map(|folder| start.join(folder).join(program))
        .find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::{self, Permissions};
    use std::io::Write;
    use std::os::unix::fs::{PermissionsExt, chown};

    use super::*;

    #[test]
    fn only_a_change_of_identity_is_an_obstacle() {
        const NOBODY: Option<u32> = Some(65534);
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("program");
        fs::write(&file, "").unwrap();
        let check = |mode, expected| {
            fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
            assert_eq!(obstacle(Command::new("program").env("PATH", folder.path())), expected);
            assert_eq!(obstacle(Command::new("./program").current_dir(&folder)), expected);
            assert_eq!(obstacle(&Command::new(&file)), expected);
        };
        check(0o4755, None);
        let mount = rustix::fs::statvfs(&file).unwrap().f_flag;
        let is_inert = mount.contains(rustix::fs::StatVfsMountFlags::NOSUID)
            || rustix::thread::no_new_privs().unwrap();
        if is_inert || chown(&file, NOBODY, NOBODY).is_err() {
            let _ = writeln!(
                std::io::stderr(),
                "skipped: a set-user-ID file of another user cannot be made here"
            );
            return;
        }
        check(0o755, None);
        check(0o4755, Some("is set-user-ID"));
        check(0o2755, Some("is set-group-ID"));
        check(0o2745, None);
    }
}
