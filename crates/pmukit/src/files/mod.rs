//! Description files, read at run time, in place of the built-in tables.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("events.json");
//! std::fs::write(&path, r#"[{"EventName": "my_event", "EventCode": "0xc4", "Counter": "0,1"}]"#)?;
//!
//! let target = pmukit::Target::from_file(&path)?;
//! assert_eq!(target.cores()[0].pmu.counters.to_string(), "0-1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod descriptions;
mod fit;
mod origin;
mod remarks;
#[cfg(test)]
mod tests;
mod upstream;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pmukit_core::table::EventTable;
use pmukit_core::{CounterSet, Family, Order, Pmu};

use crate::{Core, Target};

pub use crate::metrics::check::check;
pub use descriptions::Descriptions;
pub(crate) use origin::Origin;
pub use pmukit_events::files::*;
pub(crate) use upstream::Checkouts;

/// A description that cannot serve as a target's table.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum TableError {
    /// It could not be read, or it has errors.
    #[error("{0}{hint}", hint = check_hint(.0))]
    Load(LoadError),
    /// It is a map file or a table of latencies.
    #[error("{} holds no events or metrics: its format is {format}", path.display())]
    NotATable { path: PathBuf, format: Format },
    /// Its codes would count something else on this CPU.
    #[error("{} describes {described}, so its events would count something else on {cpu}", path.display())]
    WrongCpu { path: PathBuf, described: String, cpu: String },
    /// The CPU has several types of core, and nothing says which is described.
    #[error(
        "cannot tell which type of core {} is for; put one of {choices} in its name",
        path.display()
    )]
    WhichCore { path: PathBuf, choices: String },
    /// An environment variable leads to such a description, or to none.
    #[error("{variable} is set, but {error}")]
    Environment { variable: &'static str, error: Box<TableError> },
    /// A fetched file has been damaged.
    #[error("{0}; `pmukit data fetch` replaces it")]
    Cache(LoadError),
}

fn check_hint(error: &LoadError) -> &'static str {
    match error {
        LoadError::Invalid { .. } => "; `pmukit check` shows every fault",
        _ => "",
    }
}

impl From<LoadError> for TableError {
    fn from(error: LoadError) -> Self {
        Self::Load(error)
    }
}

impl TableError {
    fn because_of(self, variable: &'static str) -> Self {
        Self::Environment { variable, error: Box::new(self) }
    }
}

impl Target {
    /// The CPU that a description file or folder describes, with nothing else known of it. Its
    /// counters are those that the file names, and the file's counter lists are the only
    /// constraints. If it names none, there are as many as a [`CounterSet`] holds.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, TableError> {
        let document = load_table(path.as_ref())?;
        let name = path.as_ref().display().to_string();
        let mut core_pmus: Vec<_> = document.core_pmus().into_iter().collect();
        core_pmus.order_by_key(|&name| name != "cpu_core");
        let cores = match core_pmus[..] {
            [] => vec![lone_core(&document, name.clone(), "cpu")],
            _ => core_pmus.iter().map(|&pmu| lone_core(&document, pmu.into(), pmu)).collect(),
        };
        Ok(Self::from_cores(name, cores).with_document(document, Vec::new()))
    }

    /// This CPU with a description's events in place of its own. A description that holds only
    /// metrics leaves the events as they are.
    ///
    /// On a hybrid processor, a description of one type of core replaces only that type's events.
    pub fn with_file(self, path: impl AsRef<Path>) -> Result<Self, TableError> {
        let mut document = load_table(path.as_ref())?;
        fit::check_architecture(&document, &self)?;
        let mut tables = Vec::new();
        let has_metrics = document.metrics().len() + document.left_out_metrics().len() > 0;
        if !document.events().is_empty() || !has_metrics {
            fit::drop_absent_events(&mut document, &self);
            tables = fit::tables(&document, &self)?;
        }
        Ok(self.with_document(document, tables))
    }

    fn with_document(self, document: Document, tables: Vec<(usize, EventTable)>) -> Self {
        let document = Arc::new(document);
        let remarks = remarks::Remarks::new(document.clone(), &self);
        let pure = self.pure.with_tables(tables, Arc::new(remarks));
        Self { pure, file: Some(document), ..self }
    }

    /// This CPU with the events that the environment points to, as PAPI and OProfile would have it:
    /// `$PAPI_EVENTFILE_PATH/event_data/<cpu>`, else `$OPROFILE_EVENTS_DIR/<arch>/<cpu>`. A variable
    /// applies only to CPUs that its tool has a name for, and only if no file has been given.
    pub fn with_environment(self) -> Result<Self, TableError> {
        const PAPI: &str = "PAPI_EVENTFILE_PATH";
        const OPROFILE: &str = "OPROFILE_EVENTS_DIR";
        let folder =
            |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let papi = || Some((PAPI, folder(PAPI)?.join(upstream::papi_folder(&self)?)));
        let oprofile = || {
            let root = folder(OPROFILE)?;
            let names = || upstream::oprofile_names(&self);
            // Some CPUs have two folders, such as `i386/p4` and `i386/p4-ht`.
            let asked = self.cpu()?.reached_by();
            if let Some(name) = names().find(|name| name.eq_ignore_ascii_case(asked)) {
                return Some((OPROFILE, root.join(name)));
            }
            let mut folders = names().map(|name| root.join(name)).peekable();
            let first = folders.peek().cloned();
            Some((OPROFILE, folders.find(|folder| folder.is_dir()).or(first)?))
        };
        match papi().or_else(oprofile).filter(|_| self.file.is_none()) {
            Some((variable, path)) => {
                self.with_file(path).map_err(|error| error.because_of(variable))
            }
            None => Ok(self),
        }
    }

    /// The description that was loaded, if any was.
    pub fn file(&self) -> Option<&Document> {
        self.file.as_deref()
    }
}

fn load_table(path: &Path) -> Result<Document, TableError> {
    let document = load(path)?.without_errors()?;
    match document.format() {
        format @ (Format::Map | Format::IntelLatency) => {
            Err(TableError::NotATable { path: path.into(), format })
        }
        _ => Ok(document),
    }
}

/// A core of which only `document` tells.
fn lone_core(document: &Document, name: String, perf_name: &str) -> Core {
    let table = document.table_for(perf_name);
    let (mut named, mut without_smt, mut any_counter) =
        (CounterSet::EMPTY, CounterSet::EMPTY, false);
    for (_, event) in table.iter() {
        match event.selection.routes.counters() {
            CounterSet::ANY_GENERAL => any_counter = true,
            listed => named = named | listed,
        }
        without_smt = without_smt | event.selection.counters_without_smt.unwrap_or_default();
    }
    if any_counter && document.lists_every_counter() {
        named = named | CounterSet::ANY_GENERAL;
    } else if any_counter {
        // Counters are numbered from 0, so naming one implies those below it.
        let highest = named.general().iter().last();
        named =
            named | highest.map_or(CounterSet::ANY_GENERAL, |n| CounterSet::first(n.number(), 0));
    }
    let mut pmu = Pmu::new(name.into(), Family::Other, named);
    pmu.counters_without_smt = Some(named | without_smt).filter(|&all| all != named);
    let mut core = Core::new(pmu, table);
    core.perf_name = perf_name.to_owned().into();
    core
}
