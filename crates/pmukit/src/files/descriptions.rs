//! Vendors' own words for events. The built-in tables hold none.

use std::collections::HashMap;

use super::upstream::Checkouts;
use super::{Description, Document, LoadError, TableError, fit, load};
use crate::{Core, Knowledge, Target};

/// The descriptions that could be found for a [`Target`]'s events.
#[derive(Clone, Debug, Default)]
pub struct Descriptions {
    /// By the core's name and the event's, in capitals: the summary and the details.
    texts: HashMap<(String, String), (String, String)>,
}

impl Descriptions {
    /// What is said of the row `event` in `core`'s table.
    pub fn get(&self, core: &Core, event: &str) -> Option<Description<'_>> {
        let (summary, details) = self.texts.get(&key(core, event))?;
        Some(Description { summary, details })
    }

    /// Whether none was found.
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    fn add(&mut self, core: &Core, document: &Document) {
        for (name, core_pmu, Description { summary, details }) in document.row_descriptions() {
            let (summary, details) =
                if summary.is_empty() { (details, "") } else { (summary, details) };
            if !summary.is_empty() && core_pmu.is_none_or(|pmu| pmu == fit::kernel_name(core)) {
                let details = if details == summary { "" } else { details };
                self.texts
                    .entry(key(core, &name))
                    .or_insert_with(|| (summary.into(), details.into()));
            }
        }
    }

    fn add_checkouts(&mut self, target: &Target, cores: &[&Core]) -> Result<(), LoadError> {
        let checkouts = Checkouts::from_environment()?;
        for core in cores {
            let mapped = checkouts.mapped(&core.pmu, &["core", "hybridcore"])?;
            for path in mapped.into_iter().chain(checkouts.named(target)) {
                self.add(core, &load(path)?);
            }
        }
        Ok(())
    }
}

fn key(core: &Core, event: &str) -> (String, String) {
    (format!("{}/{}", core.pmu.name, core.perf_name), event.to_ascii_uppercase())
}

impl Target {
    /// Descriptions from the file that was loaded or, for built-in tables, from the checkouts of
    /// Intel's perfmon, Linux, PAPI and OProfile that `PMUKIT_DATA` points to.
    pub fn descriptions(&self) -> Result<Descriptions, TableError> {
        let mut descriptions = Descriptions::default();
        let mut built_in: Vec<_> = self.cores().iter().collect();
        if let Some(document) = self.file().filter(|_| self.knowledge() == Knowledge::File) {
            let replaced = built_in.extract_if(.., |core| fit::describes(document, self, core));
            replaced.for_each(|core| descriptions.add(core, document));
        }
        if !built_in.is_empty() {
            let added = descriptions.add_checkouts(self, &built_in);
            added.map_err(|error| TableError::from(error).because_of(Checkouts::VARIABLE))?;
        }
        Ok(descriptions)
    }
}
