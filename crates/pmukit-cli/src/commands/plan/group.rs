//! `plan --group`: the events of a POWER group that is chosen by its number.

use pmukit::{Encoder, Syntax, Target};
use pmukit_core::{GroupNumber, ResolvedEvent};

use crate::args::BareEventArgs;
use crate::problem::{Exit, Problem};

/// The events that were given, which must be in the group, or else all of the group's.
pub(super) fn events(
    target: &Target,
    number: GroupNumber,
    given: &BareEventArgs,
) -> Result<Vec<ResolvedEvent>, Problem> {
    let cpu = target.name();
    let no_groups = || Problem::bad_input(format_args!("{cpu} does not count in numbered groups"));
    let core = target.cores().first().ok_or_else(no_groups)?;
    let power = match core.encoder {
        Encoder::Power(power) if power.counts_in_groups() => power,
        _ => return Err(no_groups()),
    };
    let mut groups = power.groups(&core.table).into_iter();
    let (_, members) = groups.find(|group| group.0 == number).ok_or_else(|| {
        Problem::bad_input(format_args!("{cpu} has no group {}", number.0))
            .help(format_args!("`pmukit list --cpu {cpu} groups` shows them"))
    })?;
    let mut names = Vec::new();
    for name in members.iter().filter_map(|&(_, event)| core.table.name(event)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let Ok(given) = given.required() else {
        return target.resolve(&names.join(","), Syntax::Pfm).map_err(Problem::bad_input);
    };
    let events = given.resolve(target)?;
    let is_outside = |event: &&ResolvedEvent| {
        let mut requests = event.sources.iter().filter_map(|source| source.request);
        let chosen = power.with_group(Some(number));
        requests.any(|request| {
            power.counters_for(&request, &core.table).is_ok()
                && chosen.counters_for(&request, &core.table).is_err()
        })
    };
    match events.iter().find(is_outside) {
        Some(event) => Err(Problem::new(
            Exit::DoesNotFit,
            format_args!("`{}` is not in group {}", event.name, number.0),
        )
        .help(format_args!("that group has {}", names.join(", ")))),
        None => Ok(events),
    }
}
