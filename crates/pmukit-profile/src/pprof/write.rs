//! Writes pprof one stack at a time, so that no second copy of a profile is ever held.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use prost::encoding::{self, WireType};

use super::LABELS;
use super::message::{self, Label};
use crate::Profile;

pub(crate) fn write(profile: &Profile, output: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, GzEncoder::new(output, Compression::fast()));
    out.write_all(&profile.message.encode_to_vec())?;

    let key = |name: &str| profile.message.strings.iter().position(|it| it == name).unwrap_or(0);
    let keys = LABELS.map(key);
    let mut values = vec![0; profile.message.columns.len()];
    let (mut head, mut body) = (Vec::new(), Vec::new());
    for (event, columns) in profile.events().iter().zip((0..values.len()).step_by(2)) {
        let columns = columns..values.len().min(columns + 2);
        for stack in &event.stacks {
            let amount = [stack.amount.samples, stack.amount.weight];
            for (value, amount) in values[columns.clone()].iter_mut().zip(amount) {
                *value = amount.try_into().unwrap_or(i64::MAX);
            }
            start(1, stack.frames.packed().len(), &mut body);
            body.extend_from_slice(stack.frames.packed());
            encoding::int64::encode_packed(2, &values, &mut body);
            let task = stack.task;
            let labels = [
                (task.thread_name, 0),
                (task.process_name, 0),
                (0, task.thread_id),
                (0, task.process_id),
            ];
            for (key, (text, number)) in keys.into_iter().zip(labels).filter(|it| it.1 != (0, 0)) {
                let label = Label { key: key as u64, text: text.into(), number: number.into() };
                encoding::message::encode(3, &label, &mut body);
            }
            start(message::STACK_TAG, body.len(), &mut head);
            out.write_all(&head)?;
            out.write_all(&body)?;
        }
        values[columns].fill(0);
    }
    out.into_inner()?.finish()?.flush()
}

/// Begins `bytes` anew, with the head of a field of this length.
fn start(tag: u32, length: usize, bytes: &mut Vec<u8>) {
    bytes.clear();
    encoding::encode_key(tag, WireType::LengthDelimited, bytes);
    encoding::encode_varint(length as u64, bytes);
}
