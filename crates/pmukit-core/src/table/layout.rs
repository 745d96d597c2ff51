//! The bytes of a table. Numbers are little-endian and unaligned; offsets count from the first
//! byte, so several tables can share one pool.
//!
//! | Record | Contents |
//! |---|---|
//! | header | offset and length of the index, of the rows and of the groups |
//! | row | offsets of a name and of its facts |
//! | name | length, then UTF-8 |
//! | facts | the fields of an [`Event`], the rare ones only where present; offset of its routes |
//! | route | code, unit mask, register, counters |

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::{CounterSet, Event, EventFlags, Filter, RegisterAddress, Route, Selection};

const NO_REGISTER: u32 = u32::MAX;

const ALONE: u8 = 1 << 0;
const HAS_COUNTERS_WITHOUT_SMT: u8 = 1 << 1;
const HAS_EXTRA: u8 = 1 << 2;
const HAS_TAGGING: u8 = 1 << 3;

/// Reads numbers one after another.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn at(bytes: &'a [u8], offset: u32) -> Option<Self> {
        bytes.get(offset as usize..).map(Self)
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    #[inline]
    pub(super) fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    #[inline]
    pub(super) fn array(&mut self) -> Option<Array> {
        Some(Array { offset: self.u32()?, len: self.u32()? })
    }
}

/// A run of records of one size.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Array {
    pub(super) offset: u32,
    pub(super) len: u32,
}

impl Array {
    #[inline]
    pub(super) fn item<const SIZE: usize>(self, bytes: &[u8], n: u32) -> Option<&[u8; SIZE]> {
        if n >= self.len {
            return None;
        }
        bytes.get(self.offset as usize..)?.as_chunks().0.get(n as usize)
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.extend(self.offset.to_le_bytes());
        out.extend(self.len.to_le_bytes());
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Header {
    pub(super) slots: Array,
    pub(super) rows: Array,
    pub(super) groups: Array,
}

impl Header {
    #[inline]
    pub(super) fn read(bytes: &[u8], offset: u32) -> Self {
        let read = |mut r: Reader<'_>| {
            Some(Self { slots: r.array()?, rows: r.array()?, groups: r.array()? })
        };
        Reader::at(bytes, offset).and_then(read).unwrap_or_default()
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        [self.slots, self.rows, self.groups].into_iter().for_each(|array| array.write(out));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) name: u32,
    pub(super) facts: u32,
}

impl Row {
    #[inline]
    pub(super) fn read(bytes: &[u8; 8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        Some(Self { name: reader.u32()?, facts: reader.u32()? })
    }
}

/// The bytes being written.
#[derive(Default)]
pub(super) struct Pool {
    pub(super) bytes: Vec<u8>,
    offsets: BTreeMap<Vec<u8>, u32>,
    /// The rows that several tables may share, by their bytes in an empty pool.
    rows: BTreeMap<Vec<u8>, Row>,
}

impl Pool {
    /// Stores `record` unless an equal one is stored already.
    pub(super) fn intern(&mut self, record: Vec<u8>) -> u32 {
        *self.offsets.entry(record).or_insert_with_key(|record| {
            let offset = self.bytes.len() as u32;
            self.bytes.extend_from_slice(record);
            offset
        })
    }

    pub(super) fn array(&mut self, len: usize, records: Vec<u8>) -> Array {
        Array { offset: self.intern(records), len: len as u32 }
    }

    /// Stores an event in one piece, so that a first look at it costs one page fault.
    pub(super) fn append_row(&mut self, event: &Event<'_>) -> Row {
        let out = &mut self.bytes;
        let name = out.len() as u32;
        out.extend((event.name.len() as u32).to_le_bytes());
        out.extend(event.name.as_bytes());
        let routes = out.len() as u32;
        write_routes(&event.selection.routes, out);
        let facts = out.len() as u32;
        write_facts(event, routes, out);
        Row { name, facts }
    }

    /// Stores an event unless an equal one is stored already.
    pub(super) fn intern_row(&mut self, event: &Event<'_>) -> Row {
        let mut alone = Self::default();
        alone.append_row(event);
        let row = self.rows.get(&alone.bytes).copied().unwrap_or_else(|| self.append_row(event));
        self.rows.insert(alone.bytes, row);
        row
    }
}

#[inline]
pub(super) fn read_name(bytes: &[u8], offset: u32) -> Option<&[u8]> {
    let mut reader = Reader::at(bytes, offset)?;
    let length = reader.u32()?;
    reader.0.get(..length as usize)
}

fn write_routes(routes: &[Route], out: &mut Vec<u8>) {
    for route in routes {
        out.extend(route.code.to_le_bytes());
        out.extend(route.unit_mask.to_le_bytes());
        out.extend(route.register.map_or(NO_REGISTER, |register| register.0).to_le_bytes());
        out.extend(route.counters.bits().to_le_bytes());
    }
}

#[inline]
fn read_route(reader: &mut Reader<'_>) -> Option<Route> {
    Some(Route {
        code: reader.u64()?,
        unit_mask: reader.u32()?,
        register: Some(reader.u32()?).filter(|&n| n != NO_REGISTER).map(RegisterAddress),
        counters: CounterSet::from_bits(reader.u64()?),
    })
}

fn pack_bits<const N: usize>(bits: [bool; N]) -> u8 {
    bits.into_iter().rev().fold(0, |byte, bit| byte << 1 | u8::from(bit))
}

fn write_facts(event: &Event<'_>, routes_offset: u32, out: &mut Vec<u8>) {
    let Selection { routes, counters_without_smt, filter: f, extra, tagging, alone } =
        event.selection;
    let tagged = tagging != Default::default();
    let present = pack_bits([alone, counters_without_smt.is_some(), extra.is_some(), tagged]);
    let switches = pack_bits([
        f.invert,
        f.edge,
        f.equal,
        f.any_thread,
        f.in_transaction,
        f.checkpointed,
        f.pin_control,
    ]);
    out.extend([present, switches, f.threshold, routes.len() as u8, event.mask_group]);
    out.extend(event.flags.bits().to_le_bytes());
    out.extend(event.minimum_period.to_le_bytes());
    out.extend(event.default_period.to_le_bytes());
    out.extend(routes_offset.to_le_bytes());
    out.extend(counters_without_smt.iter().flat_map(|set| set.bits().to_le_bytes()));
    out.extend(extra.iter().flat_map(|value| value.to_le_bytes()));
    if tagged {
        out.push(tagging.tags);
        out.extend(tagging.pebs_enable.to_le_bytes());
        out.extend(tagging.pebs_matrix_vert.to_le_bytes());
    }
}

#[inline]
pub(super) fn read_event<'a>(bytes: &[u8], name: &'a str, facts: u32) -> Option<Event<'a>> {
    let mut event = Event::new(name, Selection::default());
    (event.flags, event.mask_group, [event.minimum_period, event.default_period]) =
        read_facts(bytes, facts, &mut event.selection)?;
    Some(event)
}

/// The part of [`read_facts`] that tells an event's masks apart.
#[inline]
pub(super) fn read_mask_bits(bytes: &[u8], facts: u32) -> Option<(u8, u32, u64)> {
    let mut reader = Reader::at(bytes, facts)?;
    let [present, _, _, route_count, mask_group, ..] = reader.take::<15>()?;
    let mut routes = Reader::at(bytes, reader.u32()?)?;
    let unit_mask = if route_count == 0 { 0 } else { read_route(&mut routes)?.unit_mask };
    if present & HAS_COUNTERS_WITHOUT_SMT != 0 {
        reader.u64()?;
    }
    Some((mask_group, unit_mask, if present & HAS_EXTRA != 0 { reader.u64()? } else { 0 }))
}

/// Fills a default `selection`, and gives the flags, the mask group and the two periods.
#[inline(always)]
pub(super) fn read_facts(
    bytes: &[u8],
    facts: u32,
    selection: &mut Selection,
) -> Option<(EventFlags, u8, [u32; 2])> {
    let mut reader = Reader::at(bytes, facts)?;
    let [present, switches, threshold, route_count, mask_group] = reader.take()?;
    let flags = EventFlags::from_bits_retain(u16::from_le_bytes(reader.take()?));
    let periods = [reader.u32()?, reader.u32()?];

    let mut routes = Reader::at(bytes, reader.u32()?)?;
    for _ in 0..route_count {
        selection.routes.push(read_route(&mut routes)?).ok()?;
    }
    let on = |bit: u8| switches >> bit & 1 == 1;
    selection.filter = Filter {
        threshold,
        invert: on(0),
        edge: on(1),
        equal: on(2),
        any_thread: on(3),
        in_transaction: on(4),
        checkpointed: on(5),
        pin_control: on(6),
    };
    selection.alone = present & ALONE != 0;
    if present & HAS_COUNTERS_WITHOUT_SMT != 0 {
        selection.counters_without_smt = Some(CounterSet::from_bits(reader.u64()?));
    }
    if present & HAS_EXTRA != 0 {
        selection.extra = Some(reader.u64()?);
    }
    if present & HAS_TAGGING != 0 {
        [selection.tagging.tags] = reader.take()?;
        selection.tagging.pebs_enable = reader.u32()?;
        selection.tagging.pebs_matrix_vert = reader.u32()?;
    }
    Some((flags, mask_group, periods))
}
