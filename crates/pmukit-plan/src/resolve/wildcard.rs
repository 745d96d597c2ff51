//! Tracepoints by pattern, such as `syscalls:sys_enter_read*`.

use alloc::format;
use alloc::vec::Vec;

use pmukit_core::ResolvedEvent;
use pmukit_events::strings::Spec;

use super::kernel::{tracepoint_folder, tracepoint_source};
use super::{EventError, Found, assemble};
use crate::Target;

/// An event for each tracepoint that matches. `None` if it is no pattern, or none does.
pub(super) fn expand(
    target: &Target,
    spec: &Spec<'_>,
) -> Option<Result<Vec<ResolvedEvent>, EventError>> {
    let (names, rest) = spec.as_tracepoint()?;
    let patterns = [spec.name().as_str(), names.as_str()];
    if !patterns.iter().any(|pattern| pattern.contains(['*', '?', '['])) {
        return None;
    }
    let (kernel, root) = (target.kernel.as_ref()?, tracepoint_folder(target)?);
    let matching = |folder: &str, pattern: &str| {
        let mut names = kernel.list(folder);
        names.retain(|name| matches(pattern.as_bytes(), name.as_bytes()));
        names
    };
    let mut found = Vec::new();
    for subsystem in matching(root, patterns[0]) {
        for name in matching(&format!("{root}/{subsystem}"), patterns[1]) {
            // The files `enable` and `filter` stand among the tracepoints, and have no id.
            let id = kernel.read(&format!("{root}/{subsystem}/{name}/id"));
            found.extend(id.and_then(|id| Some((format!("{subsystem}:{name}"), id.parse().ok()?))));
        }
    }
    let letters = &spec.text().as_str()[names.span().end - spec.text().span().start..];
    let event = |(name, id)| {
        let found = rest.modifiers().map(|it| Found::new(tracepoint_source(id), it));
        let mut event = assemble(spec, found)?;
        event.name = format!("{name}{letters}");
        Ok(event)
    };
    (!found.is_empty()).then(|| found.into_iter().map(event).collect())
}

/// The shell's `*`, `?` and `[a-z]`.
fn matches(mut pattern: &[u8], mut name: &[u8]) -> bool {
    // What follows the last `*`, and the part of the name that it has not yet taken.
    let mut retry = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, retry) = (rest, Some((rest, name)));
        } else if pattern.is_empty() && name.is_empty() {
            return true;
        } else if let Some(rest) = name.first().and_then(|&byte| after_one(pattern, byte)) {
            (pattern, name) = (rest, &name[1..]);
        } else if let Some((rest, [_, later @ ..])) = retry {
            (pattern, name, retry) = (rest, later, Some((rest, later)));
        } else {
            return false;
        }
    }
}

/// The rest of `pattern`, if its first element stands for `byte`.
fn after_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    if first != b'[' {
        return (first == b'?' || first == byte).then_some(rest);
    }
    let (class, rest) = rest.split_at(rest.iter().position(|&it| it == b']')?);
    let mut members = class.strip_prefix(b"!").unwrap_or(class);
    let mut is_member = false;
    while let [low, b'-', high, others @ ..] | [low @ high, others @ ..] = members {
        is_member |= (*low..=*high).contains(&byte);
        members = others;
    }
    (is_member != class.starts_with(b"!")).then_some(&rest[1..])
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_are_the_shells() {
        let names = ["read", "readv", "pread64", "write"];
        for (pattern, expected) in [
            ("read*", "read readv"),
            ("*read*", "read readv pread64"),
            ("read?", "readv"),
            ("*[0-9]", "pread64"),
            ("[!rp]*", "write"),
            ("*e*d", "read"),
            ("[r", ""),
        ] {
            let found = names.into_iter().filter(|it| matches(pattern.as_bytes(), it.as_bytes()));
            assert_eq!(found.collect::<alloc::vec::Vec<_>>().join(" "), expected, "{pattern}");
        }
    }
}
