//! The `tag:value` words of which all three files are made.

use crate::files::Location;
use crate::files::reader::{Reader, first_word};

/// The values of the tags `known`, in that order, and the description that follows a lone `:`.
/// Reports unknown and repeated tags.
pub(super) fn read<'a, const N: usize>(
    reader: &mut Reader,
    line: &'a Location,
    known: [&str; N],
) -> ([Option<&'a str>; N], &'a str) {
    let mut values = [None; N];
    let mut rest = line.text();
    while !rest.is_empty() && !rest.starts_with([':', '#']) {
        let (word, after) = first_word(rest);
        let Some((tag, value)) = word.split_once(':') else {
            let message = "expected `tag:value`, or a `:` before a description";
            reader.error(line.narrow(word), message);
            break;
        };
        match known.iter().position(|&name| name == tag) {
            Some(slot) if values[slot].is_none() => values[slot] = Some(value),
            Some(_) => reader.error(line.narrow(word), format!("repeated tag `{tag}`")),
            None => {
                let message = format!("unknown tag `{tag}`; the tags are {}", known.join(", "));
                reader.error(line.narrow(tag), message);
            }
        }
        rest = after;
    }
    (values, rest.strip_prefix(':').unwrap_or_default().trim())
}

/// The value of a tag that the line must have.
pub(super) fn required<'a>(
    reader: &mut Reader,
    line: &Location,
    tag: &str,
    value: Option<&'a str>,
) -> Option<&'a str> {
    let value = value.filter(|value| !value.is_empty());
    if value.is_none() {
        reader.error(line.clone(), format!("this line lacks `{tag}:` and its value"));
    }
    value
}
