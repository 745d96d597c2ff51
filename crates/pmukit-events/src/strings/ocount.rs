//! The grammar of OProfile's ocount: `NAME[:mask[:kernel[:user]]]`.

use alloc::format;
use alloc::string::String;

use pmukit_core::Privilege;

use super::modifiers::Key;
use super::print::Draft;
use super::reader::Reader;
use super::word::{Radix, Word, fields};
use super::{EventError, EventErrorKind as Kind};

/// Reads `mask[:kernel[:user]]`.
pub(super) fn read<'a>(
    tail: Option<Word<'a>>,
    reader: &mut Reader<'_, 'a>,
) -> Result<(), EventError> {
    let mut fields = fields(tail, |byte| byte == b':');
    match fields.next() {
        // An entry without a name is a row named by its number, but the number is what was meant.
        Some(mask) if mask.is_numeric() => reader.numeric_mask(mask)?,
        Some(mask) if !mask.is_empty() => reader.mask(mask)?,
        _ => {}
    }
    let levels = [(Key::Kernel, fields.next()), (Key::User, fields.next())];
    if let Some(extra) = fields.next() {
        return Err(extra.error(Kind::Malformed, "nothing follows the kernel and user fields"));
    }
    if levels.iter().any(|(_, field)| field.is_some()) {
        for (key, field) in levels {
            let Some(field) = field else {
                reader.modifiers.set(key, 1);
                continue;
            };
            match field.number(Radix::C)? {
                on @ (0 | 1) => reader.modifiers.set(key, on),
                _ => {
                    let message =
                        format_args!("the kernel and user fields are 0 or 1, not {field}");
                    return Err(field.error(Kind::OutOfRange, message));
                }
            }
        }
    }
    Ok(())
}

pub(super) fn write(draft: &mut Draft<'_>) -> Option<String> {
    let (name, rest) = name_and_rest(draft)?;
    Some(name + &rest)
}

/// The name, and the fields from the mask on.
pub(super) fn name_and_rest(draft: &mut Draft<'_>) -> Option<(String, String)> {
    let mask = match (draft.masks.as_slice(), draft.number) {
        ([], number) => number.map(|number| format!("{number:#x}")),
        ([mask], None) => Some(mask.replace('.', "_").to_ascii_lowercase()),
        _ => return None,
    };
    let privilege = draft.take_user_and_kernel();
    let rest = if privilege == Privilege::default() {
        mask.map(|mask| format!(":{mask}")).unwrap_or_default()
    } else {
        let [kernel, user] =
            [Privilege::KERNEL, Privilege::USER].map(|level| u8::from(privilege.contains(level)));
        format!(":{}:{kernel}:{user}", mask.as_deref().unwrap_or("0"))
    };
    // OProfile's names are in lower case where their masks have names.
    let named = draft.masks.iter().any(|mask| !mask.starts_with("0x"));
    Some((if named { draft.event.to_ascii_lowercase() } else { draft.event.into() }, rest))
}
