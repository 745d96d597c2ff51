//! Vendors' own words for events. The built-in tables hold none.

use std::collections::HashMap;

use pmukit_core::Family;

use super::upstream::Checkouts;
use super::{Description, Document, LoadError, TableError, fit, load};
use crate::{Core, Knowledge, Target};

/// The descriptions that could be found for a [`Target`]'s events.
#[derive(Clone, Debug, Default)]
pub struct Descriptions {
    /// By the core's name and the event's, in capitals: the summary and the details.
    texts: HashMap<(String, String), (String, String)>,
    /// By the event's name, in capitals.
    uncore: HashMap<String, String>,
    can_be_fetched: bool,
}

impl Descriptions {
    /// What is said of the row `event` in `core`'s table.
    pub fn get(&self, core: &Core, event: &str) -> Option<Description<'_>> {
        let (summary, details) = self.texts.get(&key(core, event))?;
        Some(Description { summary, details })
    }

    /// What is said of an uncore event.
    pub fn of_uncore(&self, event: &str) -> Option<&str> {
        self.uncore.get(&event.to_ascii_uppercase()).map(String::as_str)
    }

    /// Whether none was found.
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Whether `pmukit data fetch` would give some, and has not been run.
    pub fn can_be_fetched(&self) -> bool {
        self.can_be_fetched
    }

    fn add(&mut self, core: &Core, document: &Document) {
        let uncore = document.uncore_events().iter().filter(|event| !event.summary.is_empty());
        self.uncore.extend(uncore.map(|it| (it.name.to_ascii_uppercase(), plain(&it.summary))));
        for (name, core_pmu, Description { summary, details }) in document.row_descriptions() {
            let (summary, details) =
                if summary.is_empty() { (details, "") } else { (summary, details) };
            if !summary.is_empty() && core_pmu.is_none_or(|pmu| pmu == fit::kernel_name(core)) {
                let details = if details == summary { "" } else { details };
                self.texts
                    .entry(key(core, &name))
                    .or_insert_with(|| (plain(summary), plain(details)));
            }
        }
    }

    fn add_checkouts(
        &mut self,
        checkouts: &Checkouts,
        target: &Target,
        cores: &[&Core],
    ) -> Result<(), LoadError> {
        for core in cores {
            self.can_be_fetched |= checkouts.is_empty() && has_vendors_files(core);
            let mapped = checkouts.mapped(&core.pmu, &["core", "hybridcore", "uncore"])?;
            for path in mapped.into_iter().chain(checkouts.named(target)) {
                self.add(core, &load(path)?);
            }
        }
        Ok(())
    }
}

/// Intel's files start with Nehalem and the first Atom, and Linux's with Zen and POWER8.
fn has_vendors_files(core: &Core) -> bool {
    use Family::*;
    matches!(core.pmu.family, Intel { version: 3.. } | Arm | Power8 | Power9 | Power10)
        || core.pmu.name.starts_with("zen")
}

/// A file's words end up on a terminal, which would obey control characters.
fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

fn key(core: &Core, event: &str) -> (String, String) {
    (format!("{}/{}", core.pmu.name, core.perf_name), event.to_ascii_uppercase())
}

impl Target {
    /// Descriptions from the file that was loaded or, for built-in tables, from the checkouts of
    /// Intel's perfmon, Linux, PAPI and OProfile that `PMUKIT_DATA` points to, or else from the files
    /// of `pmukit data fetch`.
    pub fn descriptions(&self) -> Result<Descriptions, TableError> {
        let mut descriptions = Descriptions::default();
        let mut built_in: Vec<_> = self.cores().iter().collect();
        if let Some(document) = self.file().filter(|_| self.knowledge() == Knowledge::File) {
            let replaced = built_in.extract_if(.., |core| fit::describes(document, self, core));
            replaced.for_each(|core| descriptions.add(core, document));
        }
        if !built_in.is_empty() {
            Checkouts::with(|checkouts| descriptions.add_checkouts(checkouts, self, &built_in))?;
        }
        Ok(descriptions)
    }
}
