//! Linux's `msr-index.h`, whose bits are known to belong to a register by their names, and the
//! unions of `amd-ibs.h`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::{Field, Register, definition, hexadecimal};
use crate::event_data;

/// Bits whose names do not start with their register's.
const PREFIXES: [(&str, &str); 9] = [
    ("ARCH_CAP", "MSR_IA32_ARCH_CAPABILITIES"),
    ("CET", "MSR_IA32_U_CET"),
    ("CET", "MSR_IA32_S_CET"),
    ("DEBUGCTLMSR", "MSR_IA32_DEBUGCTLMSR"),
    ("LBR_INFO", "MSR_LBR_INFO_0"),
    ("MSR_AMD64_SNP", "MSR_AMD64_SEV"),
    ("MSR_TFA", "MSR_TSX_FORCE_ABORT"),
    ("MSR_ZEN2_BP_CFG", "MSR_ZEN4_BP_CFG"),
    ("MSR_IA32_CORE_CAPS", "MSR_IA32_CORE_CAPS"),
];

pub(super) fn import(folder: &Path) -> Result<Vec<Register>> {
    let index = event_data::read(&folder.join("msr-index.h"))?;
    let definitions: Vec<_> = index.lines().filter_map(definition).collect();
    let numbers =
        definitions.iter().filter_map(|&(name, value)| Some((name, value.parse().ok()?))).collect();
    let mut registers = Vec::new();
    for &(name, value) in &definitions {
        if let Some(address) =
            hexadecimal(value).filter(|_| name.starts_with("MSR_") && !name.ends_with("_RSVD"))
        {
            registers.push(Register { address, name: name.into(), ..Register::default() });
        }
    }
    for &(name, value) in &definitions {
        let Some((name, low)) = bit(name, value, &numbers)
            .filter(|it| !it.0.contains("_RESERVED") && !it.0.contains("_RESV"))
        else {
            continue;
        };
        let owners: Vec<_> =
            registers.iter().map(|register| field_name(&register.name, name)).collect();
        // MSR_AMD64_SEV_ES_GHCB is a likelier owner than MSR_AMD64_SEV.
        let shortest = owners.iter().flatten().map(|name| name.len()).min();
        for (register, name) in registers.iter_mut().zip(owners) {
            if let Some(name) = name.filter(|name| Some(name.len()) == shortest)
                && register.fields.iter().all(|field| field.low != low)
            {
                register.fields.push(Field {
                    low,
                    width: 1,
                    name: name.into(),
                    attributes: String::new(),
                });
            }
        }
    }
    for union in event_data::read(&folder.join("amd-ibs.h"))?.split("/* MSR ").skip(1) {
        let address = union.split(':').next().and_then(hexadecimal);
        if let Some(register) = registers.iter_mut().find(|it| Some(it.address) == address) {
            register.fields = members(union);
        }
    }
    // Intel's own spelling has no MSR_ before IA32_.
    registers.iter_mut().for_each(|it| it.name = it.name.replace("MSR_IA32_", "IA32_"));
    Ok(registers)
}

/// The name and position of `NAME_BIT 3`, `NAME BIT(3)` or `NAME (1 << SHIFT)`.
fn bit<'a>(name: &'a str, value: &str, numbers: &HashMap<&str, u32>) -> Option<(&'a str, u32)> {
    if let Ok(position) = value.parse() {
        return Some((name.strip_suffix("_BIT")?, position));
    }
    let value = value.replace([' ', '\t'], "");
    let forms = ["BIT(", "BIT_ULL(", "(1<<", "(1UL<<", "(1ULL<<"];
    let shift = forms.iter().find_map(|form| value.strip_prefix(form))?.strip_suffix(')')?;
    Some((name, shift.parse().ok().or(numbers.get(shift).copied())?))
}

fn field_name<'a>(register: &str, name: &'a str) -> Option<&'a str> {
    let stem = register.trim_start_matches("MSR_").trim_start_matches("IA32_");
    let listed = PREFIXES.iter().filter(|(_, owner)| *owner == register).map(|(prefix, _)| *prefix);
    [register, stem]
        .into_iter()
        .chain(listed)
        .find_map(|it| name.strip_prefix(it)?.strip_prefix('_'))
}

fn members(union: &str) -> Vec<Field> {
    let (mut fields, mut low) = (Vec::new(), 0);
    for line in union.lines().take_while(|line| line.trim() != "};") {
        let code = line.split("/*").next().unwrap_or_default().replace("__u64", "");
        let Some((name, width)) = code.trim().trim_end_matches([',', ';']).split_once(':') else {
            continue;
        };
        let Ok(width) = width.parse() else { continue };
        if !name.starts_with("reserved") {
            fields.push(Field { low, width, name: name.into(), attributes: String::new() });
        }
        low += width;
    }
    fields
}
