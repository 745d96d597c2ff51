//! Whether the numbers of two results mean the same.

use super::stored::{Entry, Object};

/// The first thing that two results record differently. What one does not record cannot differ.
pub(crate) struct Difference {
    pub(crate) what: &'static str,
    pub(crate) one: String,
    pub(crate) other: String,
}

impl Difference {
    pub(crate) fn of_cpus(one: &Object, other: &Object) -> Option<Self> {
        let both = [one, other];
        Self::of("the CPU", both.map(|it| it.cpu.name.as_ref()))
            .or_else(|| Self::of("the CPU", both.map(|it| it.cpu.identity.as_ref())))
    }

    /// In how they counted, and whose work.
    pub(crate) fn of_methods(one: &Object, other: &Object) -> Option<Self> {
        let both = [one, other];
        let switch = |is_on| if is_on { "on" } else { "off" };
        let children = |it: &Object| it.options.as_ref()?.children.map(switch);
        let control = |it: &Object| Some(switch(it.options.as_ref()?.controlled));
        let delay_ms = |it: &Object| Some(it.options.as_ref()?.delay_ns.unwrap_or(0.0) / 1e6);
        Self::of("simulation", both.map(|it| Some(switch(it.simulated))))
            .or_else(|| Self::of("the back end", both.map(|it| it.backend.as_ref())))
            .or_else(|| Self::of("the scope", both.map(Object::scope)))
            .or_else(|| Self::of("the counting of children", both.map(children)))
            .or_else(|| Self::of("outside control", both.map(control)))
            .or_else(|| Self::of("the delay in ms", both.map(delay_ms)))
    }

    pub(crate) fn of_windows(one: &Object, other: &Object) -> Option<Self> {
        Self::of("the time counted", [one, other].map(Object::window))
    }

    /// Between two values of one name.
    pub(crate) fn of_entries(one: &Entry, other: &Entry) -> Option<Self> {
        one.runs().and(other.runs())?;
        let both = [one, other];
        Self::of("the privilege", both.map(|it| it.privilege.as_ref()))
            .or_else(|| Self::of("the encoding", both.map(Entry::encoding)))
            .or_else(|| Self::of("the encoding", both.map(Entry::filter)))
            .or_else(|| {
                Self::of("the cgroup", both.map(|it| it.cgroup.as_deref().or(Some("none"))))
            })
            .or_else(|| Self::of("the scale", both.map(|it| it.scale)))
            .or_else(|| Self::of("the unit", both.map(|it| it.unit.as_ref())))
            .or_else(|| Self::of("the formula", both.map(|it| it.formula.as_ref())))
    }

    fn of<T: PartialEq + ToString>(what: &'static str, both: [Option<T>; 2]) -> Option<Self> {
        let [Some(one), Some(other)] = both else { return None };
        (one != other).then(|| Self { what, one: one.to_string(), other: other.to_string() })
    }
}

/// A name in one letter case, but for the modifiers, where `h` is not `H`.
pub(crate) fn key(name: &str) -> String {
    let name = name.trim();
    let (stem, modifiers) = name.split_at(name.find(':').unwrap_or(name.len()));
    stem.to_lowercase() + modifiers
}
