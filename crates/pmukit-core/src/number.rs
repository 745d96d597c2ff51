//! Numbers as people write register values.

/// Why text is no register value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadNumber {
    /// It has no form that is known.
    Malformed,
    /// It needs more than 64 bits.
    TooLarge,
}

/// Reads decimal, `0x4300c0`, `4300C0H` or `0b101`. Underscores may part the digits.
pub fn read_number(text: &str) -> Result<u64, BadNumber> {
    let number = text.trim().to_ascii_lowercase().replace('_', "");
    let hexadecimal = number.strip_prefix("0x").or(number.strip_suffix('h'));
    let (digits, radix) = match (hexadecimal, number.strip_prefix("0b")) {
        (Some(digits), _) => (digits, 16),
        (None, Some(digits)) => (digits, 2),
        (None, None) => (number.as_str(), 10),
    };
    // A tool that prints `00430079` means hexadecimal, and C would read it as octal.
    let padded = radix == 10 && digits.starts_with('0') && digits.trim_start_matches('0').len() > 1;
    if padded || digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(BadNumber::Malformed);
    }
    u64::from_str_radix(digits, radix).map_err(|_| BadNumber::TooLarge)
}
