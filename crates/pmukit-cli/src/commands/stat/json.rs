//! The results as one JSON object, whose intervals wait in a temporary file.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Seek, Write};

use pmukit::experiment::{Interval, Results};
use pmukit::ranks::Rank;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;

use super::Format;

pub(super) struct Json {
    rank: Option<Rank>,
    intervals: Option<Spool>,
}

impl Json {
    pub(super) fn new(rank: Option<Rank>) -> Self {
        Self { rank, intervals: None }
    }
}

/// One interval a line.
struct Spool(RefCell<SpooledTempFile>);

impl Serialize for Spool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let file = &mut *self.0.borrow_mut();
        file.rewind().map_err(S::Error::custom)?;
        let mut list = serializer.serialize_seq(None)?;
        for line in BufReader::new(file).lines() {
            let interval = RawValue::from_string(line.map_err(S::Error::custom)?);
            list.serialize_element(&interval.map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}

impl Format for Json {
    fn interval(&mut self, _: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        const IN_MEMORY: usize = 1 << 20;
        let spool =
            self.intervals.get_or_insert_with(|| Spool(SpooledTempFile::new(IN_MEMORY).into()));
        let mut line = serde_json::to_vec(interval)?;
        line.push(b'\n');
        spool.0.get_mut().write_all(&line)
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        #[derive(Serialize)]
        struct Object<'a> {
            #[serde(flatten)]
            results: &'a Results,
            #[serde(skip_serializing_if = "Option::is_none")]
            rank: &'a Option<Rank>,
            #[serde(skip_serializing_if = "Option::is_none")]
            intervals: &'a Option<Spool>,
        }
        let Self { rank, intervals } = self;
        serde_json::to_writer_pretty(&mut *out, &Object { results, rank, intervals })?;
        writeln!(out)
    }
}
