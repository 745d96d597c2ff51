//! The grammar of FreeBSD's pmcstat: `name[,qualifier]...`. A string holds one event.

use alloc::string::String;
use alloc::vec::Vec;

use super::modifiers::{Key, Vocabulary, key_named};
use super::print::Draft;
use super::reader::{Reader, unknown_modifier};
use super::word::{Radix, Word, fields};
use super::{Builtin, EventError, EventErrorKind as Kind, Spec};

const QUALIFIERS: &Vocabulary = &[
    ("cmask", Key::Threshold),
    ("count", Key::Threshold),
    ("inv", Key::Invert),
    ("edge", Key::Edge),
    ("anythread", Key::AnyThread),
    ("rsp", Key::Offcore),
    ("threshold", Key::NetBurstThreshold),
    ("complement", Key::Complement),
    ("cascade", Key::Cascade),
    ("tag", Key::Tag),
    ("usr", Key::User),
    ("os", Key::Kernel),
];

/// libpmc's aliases, and perf's names for them.
const ALIASES: &[(&str, &str)] = &[
    ("unhalted-cycles", "cycles"),
    ("branch-mispredicts", "branch-misses"),
    ("ic-misses", "L1-icache-load-misses"),
    ("dc-misses", "L1-dcache-load-misses"),
    ("tsc-tsc", "tsc"),
];

/// The prefixes of libpmc's own names.
const CLASSES: &[&str] = &[
    "iaf", "iap", "k7", "k8", "p4", "p5", "p6", "ucf", "ucp", "soft", "ppc7450", "ppc970", "e500",
];

pub(super) fn builtin(name: Word<'_>) -> Option<Builtin> {
    Builtin::named(ALIASES.iter().find(|(alias, _)| name.is(alias))?.1)
}

/// The class of a name that only libpmc knows, and the name within it.
pub(super) fn class(name: Word<'_>) -> Option<(&'static str, Word<'_>)> {
    if name.is("interrupts") {
        return Some(("", name));
    }
    let (prefix, rest) = name.cut(b'-');
    Some((CLASSES.iter().find(|class| prefix.is(class))?, rest?))
}

pub(super) fn read(spec: &Spec<'_>, reader: &mut Reader<'_, '_>) -> Result<(), EventError> {
    fields(spec.tail, |byte| byte == b',').try_for_each(|qualifier| {
        let (name, value) = qualifier.cut(b'=');
        match key_named(QUALIFIERS, name.as_str()) {
            Some(key) => reader.assign(key, name, value, Radix::C),
            None if value.is_some() => Err(unknown_modifier(name)),
            None => {
                let message =
                    format_args!("there is no qualifier {name}; pmcstat takes one event at a time");
                Err(name.error(Kind::UnknownModifier, message))
            }
        }
    })
}

pub(super) fn write(draft: &mut Draft<'_>) -> Option<String> {
    if draft.masks.len() > 1 || draft.number.is_some() {
        return None;
    }
    let name = draft.joined(".");
    let alias = ALIASES.iter().find(|(_, perfs)| draft.is_builtin && *perfs == name);
    let mut parts =
        Vec::from([alias.map_or(name.to_ascii_lowercase(), |&(alias, _)| alias.into())]);
    parts.extend(draft.take_assignments(QUALIFIERS, true));
    Some(parts.join(","))
}

/// Whether libpmc has a name for it on every CPU.
pub(super) fn knows(event: Builtin) -> bool {
    let mut names = ALIASES.iter().map(|&(_, perfs)| perfs).chain(["instructions", "branches"]);
    names.any(|name| Builtin::named(name) == Some(event))
}
