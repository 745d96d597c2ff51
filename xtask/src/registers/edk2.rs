//! EDK II's headers: a `#define` for each register, below a comment that gives its scope, its access
//! and the union that holds its fields.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Field, Register, definition, hexadecimal};
use crate::event_data;

/// Older than the catalogue's oldest processors.
const LEFT_OUT: [&str; 4] = ["Pentium", "P6", "PentiumM", "Core"];

/// Each header's name and registers.
pub(super) fn import(folder: &Path) -> Result<Vec<(String, Vec<Register>)>> {
    let mut texts = vec![(
        "Architectural".to_owned(),
        event_data::read(&folder.join("Intel/ArchitecturalMsr.h"))?,
    )];
    let models = folder.join("Intel/Msr");
    for entry in fs::read_dir(&models).context(models.display().to_string())? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix("Msr.h"));
        if let Some(name) = name.filter(|name| !LEFT_OUT.contains(name)) {
            texts.push((name.to_owned(), event_data::read(&path)?));
        }
    }
    let amd = ["Architectural", "SevSnp", "Svsm"]
        .map(|name| event_data::read(&folder.join(format!("Amd/{name}Msr.h"))));
    texts.push(("Amd".to_owned(), amd.into_iter().collect::<Result<String>>()?));
    let unions = texts.iter().flat_map(|(_, text)| unions(text)).collect();
    Ok(texts
        .iter()
        .map(|(name, text)| (format!("edk2/{name}"), registers(text, &unions)))
        .collect())
}

/// The body of each union, by its name.
fn unions(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("typedef union {").skip(1).filter_map(|rest| {
        let (body, after) = rest.split_once("\n} ")?;
        Some((after.split_once(';')?.0, body))
    })
}

fn registers(text: &str, unions: &HashMap<&str, &str>) -> Vec<Register> {
    let model =
        text.lines().find_map(|line| line.strip_prefix("#define IS_")?.split_once("_PROCESSOR"));
    let prefix = model.map_or("MSR_".to_owned(), |(model, _)| format!("MSR_{model}_"));
    let mut registers = Vec::new();
    for block in text.split("\n/*").skip(1) {
        let Some((comment, code)) = block.split_once("*/") else { continue };
        let summary = comment.trim_start_matches('*').split("@param").next().unwrap_or_default();
        let union = comment
            .split_once("Described by the type ")
            .and_then(|(_, rest)| rest.split('.').next());
        for (name, value) in code.lines().filter_map(definition) {
            // Constants for a field's values have fewer digits.
            let Some(address) = hexadecimal(value).filter(|_| value.len() == 10) else { continue };
            let name = name.strip_prefix(&prefix).or(name.strip_prefix("MSR_")).unwrap_or(name);
            let name =
                if name.starts_with("IA32_") { name.to_owned() } else { format!("MSR_{name}") };
            let mut attributes = scope(summary).map_or(String::new(), |it| format!(" scope={it}"));
            attributes.extend(
                access(summary)
                    .filter(|it| ["ro", "wo"].contains(it))
                    .map(|it| format!(" access={it}")),
            );
            let fields =
                union.and_then(|union| unions.get(union)).map_or(Vec::new(), |body| fields(body));
            registers.push(Register { address, name, attributes, fields });
        }
    }
    registers
}

/// The comment's first word, after the Pentium 4's list of models. "Unique" and "Shared" are about
/// cores on some models and threads on others, so they tell too little.
fn scope(summary: &str) -> Option<&'static str> {
    let word = summary.split_whitespace().next()?.strip_suffix('.')?;
    ["thread", "core", "module", "package"].into_iter().find(|it| it.eq_ignore_ascii_case(word))
}

/// The first mark such as `(R/W)`. Several are typed with a zero for the O.
fn access(comment: &str) -> Option<&'static str> {
    comment.split('(').skip(1).find_map(|rest| match rest.split_once(')')?.0 {
        "RO" | "R/O" | "R" | "R0" | "R/0" => Some("ro"),
        "W" | "WO" | "W/O" => Some("wo"),
        "R/WO" | "R/W1-Once" => Some("once"),
        "R/WC0" => Some("sticky"),
        mark => (mark.starts_with("R/W") || mark.starts_with("RW")).then_some("rw"),
    })
}

fn fields(union: &str) -> Vec<Field> {
    let (mut fields, mut low, mut comment) = (Vec::<Field>::new(), 0, String::new());
    for line in union.lines().map(str::trim).take_while(|line| !line.starts_with('}')) {
        if let Some(text) = line.strip_prefix("///") {
            comment += text;
        }
        let member =
            line.strip_prefix("UINT").and_then(|rest| rest.split_once(' ')?.1.split_once(':'));
        let Some((name, width)) = member else { continue };
        let Some(width) = width.split(';').next().and_then(|it| it.trim().parse().ok()) else {
            continue;
        };
        let (name, comment) = (name.trim(), std::mem::take(&mut comment));
        match fields.last_mut() {
            // C splits a field that crosses bit 32.
            Some(last) if low == 32 && name.strip_suffix("Hi") == Some(&last.name) => {
                last.width += width
            }
            _ if name.starts_with("Reserved") || name.starts_with("Fix_Me") => {}
            _ => fields.push(Field {
                low,
                width,
                name: name.into(),
                attributes: attributes(name, &comment),
            }),
        }
        low += width;
    }
    fields
}

fn attributes(name: &str, comment: &str) -> String {
    match (name, access(comment)) {
        ("CFGLock", _) => " locks=0xffff".into(),
        ("EISTLock", _) => " locks=0x110000".into(),
        _ if name.ends_with("Lock") || name == "LockOut" => " locks".into(),
        _ if name.ends_with("Log") => " access=sticky".into(),
        (_, None | Some("rw")) => String::new(),
        (_, Some(access)) => format!(" access={access}"),
    }
}
