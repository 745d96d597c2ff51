//! All that makes a profile less than the whole truth.

use pmukit_profile::Profile;

use super::percent;
use crate::output::with_commas;

/// A module is worth a word if this percentage of the samples has no name there.
const MUCH_WITHOUT_NAMES: f64 = 10.0;

pub(in crate::commands) fn caveats(profile: &Profile) -> Vec<String> {
    let loss = profile.loss();
    let lost = (loss.lost > 0).then(|| {
        let share = percent(loss.lost, samples(profile).saturating_add(loss.lost));
        // The kernel can drop the odd sample with room to spare, and then nothing helps.
        let remedy = if share < 1.0 {
            ""
        } else {
            ", and no figure includes them; sample less often, or enlarge the buffers with \
             `record -m`"
        };
        let were = if loss.lost == 1 { "sample was" } else { "samples were" };
        format!("{} {were} lost ({share:.2}%){remedy}", with_commas(loss.lost))
    });
    let throttled = (loss.throttled > 0).then(|| {
        let times = match loss.throttled {
            1 => "once".into(),
            times => format!("{} times", with_commas(times)),
        };
        format!("the kernel throttled sampling {times}, which leaves gaps; sample less often")
    });
    lost.into_iter().chain(throttled).chain(warnings(profile)).collect()
}

/// The caveats other than losses, which JSON has as numbers.
pub(super) fn warnings(profile: &Profile) -> Vec<String> {
    let incomplete = profile.incomplete().map(|why| format!("the profile is incomplete: {why}"));
    let unnamed = profile.unnamed().into_iter().filter_map(|(module, unnamed)| {
        let share =
            Some(percent(unnamed, samples(profile))).filter(|&it| it >= MUCH_WITHOUT_NAMES)?;
        let remedy = match module {
            "[jit]" | "[anon]" => {
                "have the runtime write /tmp/perf-PID.map, as `node --perf-basic-prof` does, or \
                 Java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
            }
            "[kernel]" => "record as a user who sees the addresses in /proc/kallsyms",
            _ if module.starts_with('[') => return None,
            _ => {
                "record a build that is not stripped, install its debug symbols, or give them to \
                 `record --debug-dir`"
            }
        };
        Some(format!("{share:.0}% of the samples have no name, in {module}; {remedy}"))
    });
    incomplete.into_iter().chain(profile.warnings().map(String::from)).chain(unnamed).collect()
}

pub(in crate::commands) fn samples(profile: &Profile) -> u64 {
    profile.events().iter().fold(0, |sum, event| sum.saturating_add(event.total.samples))
}
