//! The journal folder on systems that have no MSR device.

use std::path::{Path, PathBuf};

use pmukit_core::Failure;

use super::{Entry, Record};
use crate::device::unsupported;

#[derive(Debug)]
pub(crate) enum Folder {}

#[derive(Debug)]
pub(crate) struct OpenJournal;

#[derive(Debug)]
pub(crate) struct FolderLock;

#[cfg(feature = "simulator")]
pub(crate) fn user() -> u32 {
    0
}

pub(crate) fn default_path() -> PathBuf {
    PathBuf::new()
}

impl Folder {
    pub(crate) fn create(_: &Path) -> Result<Self, Failure> {
        Err(unsupported())
    }

    pub(crate) fn open(_: &Path) -> Result<Option<Self>, Failure> {
        Err(unsupported())
    }

    pub(crate) fn lock(&self) -> Result<FolderLock, Failure> {
        match *self {}
    }

    pub(crate) fn entries(&self, _: &str) -> Result<Vec<Entry>, Failure> {
        match *self {}
    }

    pub(crate) fn add(&self, _: &Record) -> Result<OpenJournal, Failure> {
        match *self {}
    }

    pub(crate) fn remove(&self, _: &str) -> Result<(), Failure> {
        match *self {}
    }
}

impl OpenJournal {
    pub(crate) fn name(&self) -> &str {
        ""
    }
}
