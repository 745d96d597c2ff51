//! Every path by which a user reaches an item, through re-exports and `Deref`.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{Module, Name, Place};

/// Imports and re-exports go no deeper, unless they form a circle.
const DEEPEST: usize = 8;

/// A line for each public path, and for each member under it.
pub(super) fn public(modules: &BTreeMap<Place, Module>) -> BTreeSet<String> {
    let mut members = BTreeMap::<Place, Vec<String>>::new();
    for (place, module) in modules {
        for name in module.names.iter().filter(|name| name.import.is_none()) {
            members.entry(child(place, &name.name)).or_default().extend(name.members.clone());
        }
        for (owner, added) in &module.impls {
            for owner in resolve(modules, place, owner, DEEPEST) {
                members.entry(owner).or_default().extend(added.clone());
            }
        }
    }
    for (place, module) in modules {
        for (owner, target) in &module.derefs {
            let targets = resolve(modules, place, target, DEEPEST);
            let theirs = targets.iter().filter_map(|target| members.get(target)).flatten();
            let methods: Vec<_> =
                theirs.filter(|member| member.contains("(&Self")).cloned().collect();
            for owner in resolve(modules, place, owner, DEEPEST) {
                members.entry(owner).or_default().extend(methods.clone());
            }
        }
    }

    let mut lines = BTreeSet::new();
    let mut open = Vec::from_iter(
        modules.keys().filter(|it| it.len() == 1).map(|it| (it.clone(), it.clone())),
    );
    while let Some((shown, place)) = open.pop() {
        for (name, places) in exports(modules, &place) {
            let shown = child(&shown, &name);
            let endings = places.iter().filter_map(|place| members.get(place)).flatten();
            lines.extend(
                endings.map(String::as_str).chain([""]).map(|ending| shown.join("::") + ending),
            );
            // A whole crate that is re-exported is listed under its own name.
            let inner = places.into_iter().filter(|it| it.len() > 1 && modules.contains_key(it));
            open.extend(inner.map(|inner| (shown.clone(), inner)));
        }
    }
    lines
}

/// The public names of a module, each with where it is defined.
fn exports(modules: &BTreeMap<Place, Module>, place: &Place) -> Vec<(String, Vec<Place>)> {
    let names = modules.get(place).into_iter().flat_map(|module| &module.names);
    let each = names.filter(|name| name.is_public).flat_map(|name| {
        let places = meaning(modules, place, name, DEEPEST);
        match name.name.as_str() {
            "*" => places.iter().flat_map(|place| exports(modules, place)).collect(),
            _ => vec![(name.name.clone(), places)],
        }
    });
    each.collect()
}

fn meaning(
    modules: &BTreeMap<Place, Module>,
    place: &Place,
    name: &Name,
    depth: usize,
) -> Vec<Place> {
    match &name.import {
        Some(path) => resolve(modules, place, path, depth),
        None => vec![child(place, &name.name)],
    }
}

/// What `path` means when it is written in the module at `place`. Other projects' items are nothing.
fn resolve(
    modules: &BTreeMap<Place, Module>,
    place: &Place,
    path: &[String],
    depth: usize,
) -> Vec<Place> {
    let Some((first, rest)) = path.split_first() else { return vec![place.clone()] };
    let Some((module, depth)) = modules.get(place).zip(depth.checked_sub(1)) else {
        return Vec::new();
    };
    let named = |wanted: &str| {
        let names = module.names.iter().filter(|name| name.name == wanted);
        // `use a::a` does not stand for the `a` that it starts with.
        let names = names.filter(|name| name.import.as_ref().is_none_or(|it| it[0] != *first));
        Vec::from_iter(names.flat_map(|name| meaning(modules, place, name, depth)))
    };
    let mut found = match first.as_str() {
        "self" => vec![place.clone()],
        "super" => vec![place[..place.len() - 1].to_vec()],
        "crate" => vec![place[..1].to_vec()],
        _ if modules.contains_key(&path[..1]) => vec![path[..1].to_vec()],
        _ => named(first),
    };
    if found.is_empty() {
        found.extend(named("*").iter().flat_map(|glob| resolve(modules, glob, &path[..1], depth)));
    }
    found.iter().flat_map(|found| resolve(modules, found, rest, depth + 1)).collect()
}

fn child(place: &Place, name: &str) -> Place {
    place.iter().cloned().chain([name.to_owned()]).collect()
}
