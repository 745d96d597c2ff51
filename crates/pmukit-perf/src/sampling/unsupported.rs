//! The recorder of systems without perf_event, which never opens.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use pmukit_core::sample::SampleLoss;
use pmukit_core::{Failure, ResolvedEvent, Scope};

use super::{Rate, Record, RecordOptions};

/// Samples through perf_event, which this system lacks.
#[derive(Debug)]
pub struct Recorder(Infallible);

#[allow(missing_docs, reason = "documented where it can be opened")]
impl Recorder {
    pub fn open(_: &[ResolvedEvent], _: &Scope, _: &RecordOptions) -> Result<Self, Failure> {
        Err(crate::unsupported())
    }

    pub fn rates(&self) -> &[Rate] {
        match self.0 {}
    }

    pub fn notes(&self) -> &[String] {
        match self.0 {}
    }

    pub fn start(&mut self) -> Result<(), Failure> {
        match self.0 {}
    }

    pub fn set_paused(&mut self, _: bool) -> Result<(), Failure> {
        match self.0 {}
    }

    pub fn count(&self, _: usize) -> Option<u64> {
        match self.0 {}
    }

    pub fn samples_every_level(&self, _: usize) -> bool {
        match self.0 {}
    }

    pub fn options(&self) -> RecordOptions {
        match self.0 {}
    }

    pub fn stop(&mut self) -> Result<(), Failure> {
        match self.0 {}
    }

    pub fn wait(&mut self, _: Duration) -> Result<bool, Failure> {
        match self.0 {}
    }

    pub fn drain(&mut self, _: impl FnMut(Record<'_>)) {
        match self.0 {}
    }

    pub fn loss(&self) -> SampleLoss {
        match self.0 {}
    }

    pub fn coverage(&self, _: usize) -> Option<f64> {
        match self.0 {}
    }

    pub fn lost_track(&self) -> bool {
        match self.0 {}
    }

    pub fn time_of_day(_: u64) -> Option<SystemTime> {
        None
    }
}
