//! msr-tools' flags for choosing bits and printing them.

use pmukit_core::Field;

#[derive(clap::Args, Default)]
#[command(group = clap::ArgGroup::new("radix"))]
pub(super) struct Notation {
    /// Only bits HIGH down to LOW, a single bit, or a field by its name
    #[arg(short = 'f', long, value_name = "HIGH:LOW")]
    pub(super) bitfield: Option<String>,
    /// Print only the value, in hexadecimal without 0x
    #[arg(short = 'x', long, group = "radix")]
    hexadecimal: bool,
    /// The same in capitals
    #[arg(short = 'X', long, group = "radix")]
    capital_hex: bool,
    /// Print only the value, in decimal
    #[arg(short, long, group = "radix")]
    unsigned: bool,
    /// The same, as two's complement
    #[arg(short, long, group = "radix")]
    decimal: bool,
    /// Print only the value, in octal
    #[arg(short, long, group = "radix")]
    octal: bool,
    /// Print only the value, as a C constant
    #[arg(short, long)]
    c_language: bool,
    /// Pad the value with zeros to the width of its bits
    #[arg(short = '0', long)]
    zero_pad: bool,
}

impl Notation {
    /// Whether any flag was given, which asks for bare values as msr-tools prints them.
    pub(super) fn is_bare(&self) -> bool {
        let radixes = [self.hexadecimal, self.capital_hex, self.unsigned, self.decimal, self.octal];
        radixes.contains(&true) || self.c_language || self.zero_pad || self.bitfield.is_some()
    }

    /// The bits `field` of `register`.
    pub(super) fn format(&self, field: Field, register: u64) -> String {
        let value = field.get(register);
        let digits = |value: u64| match () {
            () if self.unsigned || self.decimal => format!("{value}"),
            () if self.octal => format!("{value:o}"),
            () if self.capital_hex => format!("{value:X}"),
            () => format!("{value:x}"),
        };
        let is_negative = self.decimal && value > field.max() >> 1;
        let magnitude = if is_negative { value.wrapping_neg() & field.max() } else { value };
        let is_decimal = self.unsigned || self.decimal;
        // C would read a padded decimal as octal.
        let pads = self.zero_pad && !(self.c_language && is_decimal);
        let width = if pads { digits(field.max()).len() } else { 0 };
        let (prefix, suffix) = match () {
            () if is_negative => ("-", ""),
            () if !self.c_language || self.decimal => ("", ""),
            () if self.unsigned => ("", "U"),
            () if self.octal => ("0", ""),
            () => ("0x", ""),
        };
        format!("{prefix}{:0>width$}{suffix}", digits(magnitude))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;
    use pmukit::msr::catalogue::FieldInfo;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        notation: Notation,
    }

    #[test]
    fn values_print_as_the_flags_say() {
        for (flags, register, expected) in [
            ("-x", 0x4100c0, Some("4100c0")),
            ("-X0", 0x4100c0, Some("00000000004100C0")),
            ("-u", u64::MAX, Some("18446744073709551615")),
            ("-0 -f 47:0", 0xffff_0000_0000_002a, Some("00000000002a")),
            ("-u0 -f 15:8", 0x0700, Some("007")),
            ("-f 22", 0x4100c0, Some("1")),
            ("-d", u64::MAX - 1, Some("-2")),
            ("-d -f 7:0", 0x180, Some("-128")),
            ("-oc", 8, Some("010")),
            ("-c", 255, Some("0xff")),
            ("-uc0", 8, Some("8U")),
            ("-f 0:7", 0, None),
            ("-f 64:0", 0, None),
            ("-f 7:", 0, None),
            ("-x -u", 0, None),
        ] {
            let parsed = Flags::try_parse_from(["read"].into_iter().chain(flags.split(' ')));
            let printed = parsed.ok().and_then(|Flags { notation }| {
                let field =
                    FieldInfo::of_bits(notation.bitfield.as_deref().unwrap_or("63:0")).ok()?;
                Some(notation.format(field.bits, register))
            });
            assert_eq!(printed.as_deref(), expected, "{flags}");
        }
    }
}
