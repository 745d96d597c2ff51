//! Finds the function that the user means.

use pmukit_profile::{Grouping, Inlined, Profile, Row};

use crate::problem::Problem;

const MOST_SUGGESTED: usize = 8;

/// The function called `asked`, and whether it takes inlined frames to see it.
///
/// Its parameters and the start of its path may be left out, and `module:` put before it, as long
/// as one function remains.
pub(super) fn find<'a>(
    profile: &'a Profile,
    event: usize,
    asked: &str,
    inlined: Inlined,
) -> Result<(Row<'a>, Inlined), Problem> {
    let asked = asked.trim();
    let grouping =
        if inlined == Inlined::Shown { Grouping::InlinedSymbol } else { Grouping::Symbol };
    let mut rows = profile.rows(event, grouping);
    rows.sort_by_key(|row| std::cmp::Reverse(row.inclusive.weight));
    let tests: [fn(&str, &str) -> bool; 2] = [|name, asked| name == asked, is_short_for];
    for test in tests {
        let is_meant = |row: &&Row<'_>| {
            let in_module = asked.strip_prefix(row.module).and_then(|it| it.strip_prefix(':'));
            [Some(asked), in_module].into_iter().flatten().any(|asked| test(&row.name, asked))
        };
        match rows.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok((only.clone(), inlined)),
            ref several => {
                let problem = Problem::bad_input(format_args!("`{asked}` is several functions"));
                let names = several.iter().map(|row| format!("{}:{}", row.module, row.name));
                return Err(names.take(MOST_SUGGESTED).fold(problem, Problem::help));
            }
        }
    }
    if inlined == Inlined::Hidden {
        return find(profile, event, asked, Inlined::Shown);
    }
    let problem = Problem::bad_input(format_args!("no function called `{asked}` has samples"));
    let alike = rows.iter().filter(|row| row.name.to_lowercase().contains(&asked.to_lowercase()));
    let alike = alike.map(|row| format!("did you mean {}?", row.name));
    Err(alike.take(MOST_SUGGESTED).fold(problem, Problem::help))
}

/// Whether `asked` is the end of the path of `name`, with or without what follows that in brackets.
fn is_short_for(name: &str, asked: &str) -> bool {
    name.match_indices(asked).any(|(at, _)| {
        let (before, after) = (&name[..at], &name[at + asked.len()..]);
        let depth = |text: &str| {
            text.matches(['<', '(']).count() as isize - text.matches(['>', ')']).count() as isize
        };
        let goes_on = |(at, _)| depth(&after[..at]) == 0 && !after[at..].starts_with("::<");
        (before.is_empty() || before.ends_with("::"))
            && depth(before) == 0
            && (after.is_empty() || after.starts_with(['(', '<']) || after.starts_with("::<"))
            && !after.match_indices("::").any(goes_on)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_the_end_of_the_path() {
        for (name, asked, expected) in [
            ("shape::area(int) const", "area", true),
            ("shape::area(std::size_t)", "shape::area", true),
            ("alloc::vec::Vec<T>::push", "push", true),
            ("core::mem::swap::<a::B>", "swap", true),
            ("alloc::vec::Vec<T>::push", "Vec", false),
            ("sort<shape::area<int>>()", "area", false),
            ("subarea", "area", false),
            ("area@plt", "area", false),
        ] {
            assert_eq!(is_short_for(name, asked), expected, "{asked} for {name}");
        }
    }
}
