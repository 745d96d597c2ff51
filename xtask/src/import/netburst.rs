//! The Pentium 4's events, from lists of its events, ESCRs and replay metrics.
//!
//! OProfile's table numbers events and counters in its driver's own way, so it gives only default
//! masks and minimum periods, by name.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use pmukit_core::{Counter, EventFlags, RegisterAddress, Route, Selection};

use crate::event_data::source::{Row, Source};

type Line = HashMap<String, String>;

/// Tags and replay metrics are chosen apart from the event mask.
const TAGGING_MASKS: u8 = 1;

/// Spellings of OProfile, Linux and perfctr, and the event or mask that they mean.
const OTHER_NAMES: [(&str, &str); 4] = [
    ("uop_type", "uops_type"),
    ("mispred_branch_retired.NBOGUS", "mispred_branch_retired.BOGUS"),
    ("ITLB_reference.HIT_UK", "ITLB_reference.HIT_UC"),
    ("WC_Buffer.WCB_FULL_EVICTS", "WC_Buffer.WCB_FULL_EVICT"),
];

/// The table for `name`, which is `model` and a CPUID model number.
pub(super) fn import(lists: &Path, name: &str) -> Result<Source> {
    let model = name.strip_prefix("model").context("expected `model` and a number")?;
    let read = |file: &str| -> Result<Vec<Line>> {
        let path = lists.join(file);
        let mut reader = csv::ReaderBuilder::new().delimiter(b'\t').from_path(path)?;
        let mut lines = reader.deserialize().collect::<Result<Vec<Line>, _>>()?;
        let has_model = |models: &String| models == "all" || models.split(',').any(|m| m == model);
        lines.retain(|line| line.get("models").is_none_or(has_model));
        Ok(lines)
    };
    let (escrs, replay_metrics) = (read("escrs.tsv")?, read("replay.tsv")?);
    let oprofile = super::load(&lists.join("../../upstream/oprofile/1.4/events/i386/p4"))?;

    let mut source = Source::default();
    for line in read("events.tsv")? {
        let name = &line["name"];
        let in_oprofile = spellings(name).find_map(|name| oprofile.get(name));
        let mut event = Row::new(name, selection(&line, &escrs)?);
        event.facts.minimum_period = in_oprofile.map_or(0, |row| row.facts.minimum_period);
        let default = in_oprofile.map(|row| row.facts.selection.routes[0].unit_mask);
        let metrics = if name == "replay_event" { &replay_metrics[..] } else { &[] };
        rows(event, default, &line, metrics)?.into_iter().for_each(|row| source.add(row));
    }
    for (other, name) in OTHER_NAMES {
        for mut row in source.event(name).cloned().collect::<Vec<_>>() {
            row.name = row.name.replacen(name, other, 1);
            row.facts.flags |= EventFlags::ALIAS;
            source.add(row);
        }
    }
    Ok(source)
}

fn spellings(name: &str) -> impl Iterator<Item = &str> {
    let others = OTHER_NAMES.iter().filter(move |(_, ours)| *ours == name);
    others.map(|(other, _)| *other).chain([name])
}

fn selection(event: &Line, escrs: &[Line]) -> Result<Selection> {
    let mut selection = Selection::default();
    for name in event["escrs"].split(',') {
        let escr = escrs.iter().find(|escr| escr["name"] == name).context("unknown ESCR")?;
        let counters = escr["counters"].split(',').map(|n| Counter::general(n.parse().ok()?));
        selection.routes.push(Route {
            code: hexadecimal(&event["event_select"])?.into(),
            unit_mask: 0,
            register: Some(RegisterAddress(hexadecimal(&escr["msr"])?)),
            counters: counters.collect::<Option<_>>().context("unknown counter")?,
        })?;
    }
    Ok(selection)
}

/// An event's own row and those of its masks, tags and replay metrics.
fn rows(event: Row, default: Option<u32>, line: &Line, metrics: &[Line]) -> Result<Vec<Row>> {
    let row = |suffix: &str, unit_mask: u32| {
        let mut row = Row { name: format!("{}{suffix}", event.name), ..event.clone() };
        row.facts.selection.routes.iter_mut().for_each(|route| route.unit_mask = unit_mask);
        // An event mask of 0 counts nothing and tags nothing.
        row.facts.flags.set(EventFlags::NEEDS_MASK, unit_mask == 0);
        row
    };
    let masks = named_bits(&line["mask_bits"])?;
    let known = masks.iter().fold(0, |all, (_, bit)| all | bit);
    let only_mask = if masks.len() == 1 { known } else { 0 };
    let mut rows = vec![row("", default.map_or(only_mask, |default| default & known))];
    for (name, bit) in masks {
        let mut mask = row(&format!(".{name}"), bit);
        mask.facts.flags.set(EventFlags::DEFAULT_MASK, bit == only_mask);
        rows.push(mask);
    }
    let tagging_row = |name: &str| {
        let mut mask = row(&format!(".{name}"), only_mask);
        mask.facts.mask_group = TAGGING_MASKS;
        mask
    };
    for (name, bit) in named_bits(&line["tag_bits"])? {
        let mut tag = tagging_row(name);
        tag.facts.selection.tagging.tags = bit.try_into()?;
        rows.push(tag);
    }
    for metric in metrics {
        let mut mask = tagging_row(&metric["mask"]);
        let tagging = &mut mask.facts.selection.tagging;
        tagging.pebs_enable = hexadecimal(&metric["pebs_enable"])?;
        tagging.pebs_matrix_vert = hexadecimal(&metric["pebs_matrix_vert"])?;
        rows.push(mask);
    }
    Ok(rows)
}

/// Reads `HIT=0,MISS=1` or `-`, and gives each bit in its place.
fn named_bits(list: &str) -> Result<Vec<(&str, u32)>> {
    let items = list.split(',').filter_map(|item| item.split_once('='));
    items.map(|(name, bit)| Ok((name, 1 << bit.parse::<u8>()?))).collect()
}

fn hexadecimal(text: &str) -> Result<u32> {
    Ok(u32::from_str_radix(text.trim_start_matches("0x"), 16)?)
}
