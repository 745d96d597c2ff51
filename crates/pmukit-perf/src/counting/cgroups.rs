//! The folders by which the kernel is told of a cgroup.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use pmukit_core::{Cause, Failure, GroupRule, ResolvedEvent, Scope};

use crate::place::Place;

/// The open folder of each cgroup that some event names.
pub(super) struct Cgroups<'a>(HashMap<&'a str, File>);

impl<'a> Cgroups<'a> {
    pub(super) fn open(events: &'a [ResolvedEvent], scope: &Scope) -> Result<Self, Failure> {
        let mut names = events.iter().filter_map(|event| event.cgroup.as_deref()).peekable();
        let mut folders = HashMap::new();
        if names.peek().is_none() {
            return Ok(Self(folders));
        } else if !matches!(scope, Scope::Cpus(_)) {
            return Err(Failure::new(Cause::Invalid, "a cgroup is counted on CPUs, not on tasks")
                .with_remedy("choose the CPUs, as with `-a`"));
        }
        refuse_mixed_groups(events)?;
        let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
        let root = root(&String::from_utf8_lossy(&mounts)).ok_or_else(|| {
            Failure::new(Cause::NoDriver, "no cgroup hierarchy with perf_event is mounted")
        })?;
        for name in names {
            let path = root.join(name.trim_start_matches('/'));
            // Unlike the plain path, this opens nothing but a folder.
            let folder = File::open(path.join(".")).map_err(|error| {
                let message = format!("cannot open the cgroup {}: {error}", path.display());
                Failure::new(Cause::TargetGone, message).with_errno(error.raw_os_error())
            })?;
            folders.insert(name, folder);
        }
        Ok(Self(folders))
    }

    /// `places`, for the tasks of `cgroup` alone.
    pub(super) fn narrow(&self, places: &[Place], cgroup: Option<&str>) -> Vec<Place> {
        let cgroup = cgroup.and_then(|name| self.0.get(name)).map(File::as_raw_fd);
        places.iter().map(|&place| Place { cgroup, ..place }).collect()
    }
}

fn refuse_mixed_groups(events: &[ResolvedEvent]) -> Result<(), Failure> {
    let mut firsts = HashMap::new();
    for event in events {
        let Some(group) = event.group.filter(|it| it.rule == GroupRule::Strict) else { continue };
        let first = *firsts.entry(group.id).or_insert(event);
        if first.cgroup != event.cgroup {
            let message = format!(
                "{} and {} are in one group, so they need one cgroup",
                first.name, event.name
            );
            return Err(Failure::new(Cause::Invalid, message));
        }
    }
    Ok(())
}

/// The controller is in version 2's hierarchy unless one of version 1 has taken it.
fn root(mounts: &str) -> Option<PathBuf> {
    let find = |is_wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, folder, kind, options, ..] if is_wanted(kind, options) => {
                Some(folder.replace(r"\040", " ").into())
            }
            _ => None,
        })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|it| it == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_wins_only_if_it_has_the_controller() {
        let others = "cgroup /v1/cpu cgroup rw,cpu 0 0\ncgroup2 /v2 cgroup2 rw 0 0\n";
        assert_eq!(root(others), Some("/v2".into()));
        let both = format!("{others}cgroup /v1/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(root(&both), Some("/v1/perf".into()));
        assert_eq!(root("proc /proc proc rw 0 0"), None);
    }
}
