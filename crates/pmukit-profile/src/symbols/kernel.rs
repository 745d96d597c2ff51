//! The running kernel's symbols, from `/proc/kallsyms`.

use super::{Frame, Resolved};

/// Linker labels that mark where code ends.
const END_MARKERS: [&str; 2] = ["_etext", "_einittext"];

struct Symbol<'a> {
    address: u64,
    kind: &'a str,
    name: &'a str,
    /// Such as `[ext4]`; none for the kernel itself.
    module: Option<&'a str>,
}

pub(crate) fn in_kernel(addresses: &[u64]) -> Result<Resolved, String> {
    let list = std::fs::read_to_string("/proc/kallsyms")
        .map_err(|error| format!("/proc/kallsyms: {error}"))?;
    let frames = names(&list, addresses)?
        .into_iter()
        .map(|name| name.map(|name| Frame { symbol: Some(name.into()), ..Frame::default() }))
        .map(Vec::from_iter)
        .collect();
    Ok(Resolved { frames, ..Resolved::default() })
}

/// The list has no sizes. A function reaches to the next symbol, provided that is its own module's:
/// otherwise generated code that has no symbol may lie between them.
fn names<'a>(list: &'a str, addresses: &[u64]) -> Result<Vec<Option<&'a str>>, String> {
    let mut symbols: Vec<_> = list.lines().filter_map(parse).filter(|it| it.address != 0).collect();
    if symbols.is_empty() {
        return Err("/proc/kallsyms hides its addresses (kernel.kptr_restrict)".into());
    }
    symbols.sort_by_key(|symbol| symbol.address);
    let name = |&address: &u64| {
        let after = symbols.partition_point(|symbol| symbol.address <= address);
        let (symbol, next) = (symbols.get(after.checked_sub(1)?)?, symbols.get(after)?);
        let mut aliases =
            symbols[..after].iter().rev().take_while(|it| it.address == symbol.address);
        let is_function = matches!(symbol.kind, "t" | "T" | "w" | "W")
            && !aliases.any(|alias| END_MARKERS.contains(&alias.name));
        // BPF programs share one name for a module, and are scattered among other code.
        let is_bounded = symbol.module == next.module && symbol.module != Some("[bpf]");
        (is_function && is_bounded).then_some(symbol.name)
    };
    Ok(addresses.iter().map(name).collect())
}

fn parse(line: &str) -> Option<Symbol<'_>> {
    let mut fields = line.split_ascii_whitespace();
    let address = u64::from_str_radix(fields.next()?, 16).ok()?;
    Some(Symbol { address, kind: fields.next()?, name: fields.next()?, module: fields.next() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_at_the_next_symbol_of_its_module() {
        let list = "1000 T first\n1100 t second\n1200 T _etext\n2000 D data\n\
            9100 t last\t[fs]\n9000 t mount\t[fs]\na000 t filter\t[bpf]\nb000 t probe\t[bpf]\n";
        for (address, name) in [
            (0xfff, None),
            (0x1000, Some("first")),
            (0x11ff, Some("second")),
            (0x1200, None),
            (0x2008, None),
            (0x9010, Some("mount")),
            (0x9900, None),
            (0xa800, None),
            (0xffff, None),
        ] {
            assert_eq!(names(list, &[address]).unwrap(), [name], "{address:#x}");
        }
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let error = names("0000 T first\n0000 T second\n", &[0x1000]).unwrap_err();
        assert!(error.contains("kptr_restrict"));
    }
}
