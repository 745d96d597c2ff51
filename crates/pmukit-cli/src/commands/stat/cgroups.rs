//! `-G`, whose meaning depends on where it stands among the `-e` flags.

use clap::{Arg, ArgAction, ArgMatches, Command};
use pmukit_core::ResolvedEvent;

use crate::args::RARER;
use crate::problem::Problem;

const ID: &str = "cgroup";

#[derive(Default)]
pub(super) struct Cgroups {
    /// Each `-G`, and how many `-e` stand before it.
    flags: Vec<(String, usize)>,
    lists: usize,
}

impl Cgroups {
    pub(super) fn are_named(&self) -> bool {
        !self.flags.is_empty()
    }

    /// A lone name is for the events before it, which are all unless it stands between two `-e`.
    pub(super) fn for_every_event(&self) -> Option<&str> {
        let [(name, lists_before)] = &self.flags[..] else { return None };
        let is_lone = !name.is_empty() && !name.contains(',');
        (is_lone && [0, self.lists].contains(lists_before)).then_some(name)
    }

    /// Gives the names to the events in order, as perf does. `count` tells how many events the first
    /// so many lists have.
    pub(super) fn assign(
        &self,
        events: &mut [ResolvedEvent],
        count: impl Fn(usize) -> usize,
    ) -> Result<(), Problem> {
        let mut names: Vec<&str> = Vec::new();
        let mut shared = 0;
        for (flag, lists_before) in &self.flags {
            names.extend(flag.split(','));
            let defined = count(*lists_before);
            if names.iter().skip(defined).any(|name| !name.is_empty()) {
                return Err(Problem::bad_input(
                    "-G names more cgroups than there are events before it",
                )
                .help("each goes with one event, as in `-e cycles,cycles -G a,b`"));
            } else if names.len() == 1 {
                shared = defined;
            }
        }
        let entries = events.chunk_by_mut(|earlier, later| later.continues(earlier));
        for (position, terms) in entries.enumerate() {
            let own = names.get(position).filter(|name| !name.is_empty());
            let name = own.or(names.first().filter(|name| position < shared && !name.is_empty()));
            terms.iter_mut().for_each(|event| event.cgroup = name.map(|it| (*it).to_owned()));
        }
        Ok(())
    }
}

impl clap::FromArgMatches for Cgroups {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let names = matches.get_many::<String>(ID).into_iter().flatten().cloned();
        let lists_before =
            places(ID).map(|place| places("events").filter(|&it| it < place).count());
        Ok(Self { flags: names.zip(lists_before).collect(), lists: places("events").count() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl clap::Args for Cgroups {
    fn augment_args(command: Command) -> Command {
        let help = "With -a or -C: count only this cgroup, or one for each event in order";
        let flag = Arg::new(ID).short('G').long(ID).value_name("NAMES").help(help);
        command.arg(flag.help_heading(RARER).action(ArgAction::Append))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
