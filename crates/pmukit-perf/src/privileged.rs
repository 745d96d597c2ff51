//! Commands that the kernel will not let perf_event follow.
//!
//! It ends a task's events at an exec that raises its privileges. They have run for a moment by
//! then, so they would give a believable count of next to nothing.

use std::process::Command;

use pmukit_core::{Cause, Failure};

use crate::HeldCommand;

impl HeldCommand {
    /// Fails if `command`'s own program would lose its perf_event counters at its exec, as a
    /// set-user-ID one does. Programs that it starts later are not looked at.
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

#[cfg(not(target_os = "linux"))]
fn obstacle(_: &Command) -> Option<&'static str> {
    None
}

#[cfg(target_os = "linux")]
fn obstacle(command: &Command) -> Option<&'static str> {
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{Access, StatVfsMountFlags, access, getxattr, statvfs};
    use rustix::process::{getegid, geteuid};

    const SET_USER: u32 = 0o4000;
    /// Without the group's right to execute, the bit means something else.
    const SET_GROUP: u32 = 0o2010;

    let file =
        candidates(command).find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())?;
    let metadata = file.metadata().ok()?;
    let has = |bits| metadata.mode() & bits == bits;
    let gain = if has(SET_USER) && metadata.uid() != geteuid().as_raw() {
        Some("is set-user-ID")
    } else if has(SET_GROUP) && metadata.gid() != getegid().as_raw() {
        Some("is set-group-ID")
    } else if !geteuid().is_root()
        && getxattr(&file, "security.capability", &mut [0_u8; 32]).is_ok()
    {
        Some("has file capabilities")
    } else {
        None
    };
    let is_honoured = |_: &_| {
        rustix::thread::no_new_privs() != Ok(true)
            && statvfs(&file).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOSUID))
    };
    let reason = gain
        .filter(is_honoured)
        .or_else(|| access(&file, Access::READ_OK).is_err().then_some("is not readable"))?;
    let always_dumpable = crate::sysfs::read_line("/proc/sys/fs/suid_dumpable".as_ref())
        .is_some_and(|mode| mode == "1");
    (!always_dumpable).then_some(reason)
}

/// The files that the exec tries, in order.
#[cfg(target_os = "linux")]
fn candidates(command: &Command) -> impl Iterator<Item = std::path::PathBuf> {
    let program = command.get_program();
    let folders = match command.get_envs().find(|(name, _)| *name == "PATH") {
        _ if program.as_encoded_bytes().contains(&b'/') => Some(".".into()),
        Some((_, own)) => own.map(Into::into),
        None => std::env::var_os("PATH"),
    };
    let folders: Vec<_> =
        std::env::split_paths(&folders.unwrap_or("/bin:/usr/bin".into())).collect();
    let start = command.get_current_dir().unwrap_or(".".as_ref());
    folders.into_iter().map(move |folder| start.join(folder).join(program))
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
