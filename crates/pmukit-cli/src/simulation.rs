//! `--simulate`: a made-up machine in place of this one.

use std::str::FromStr;

use pmukit::Target;
use pmukit::msr::SimulatedMsr;
use pmukit::msr::sim::Model;
use pmukit_core::Failure;

/// What every simulated output says of itself.
pub(crate) const MARK: &str = "SIMULATED: these values are made up, and nothing was measured";

const USUAL_CPUS: u16 = 4;
const MOST_CPUS: u16 = 1024;

#[derive(Clone)]
pub(crate) struct Simulation {
    model: Model,
    cpus: u16,
    pub(crate) target: Target,
}

impl FromStr for Simulation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, cpus) =
            text.split_once(':').map_or((text, Ok(USUAL_CPUS)), |it| (it.0, it.1.trim().parse()));
        let cpus = cpus.ok().filter(|cpus| (1..=MOST_CPUS).contains(cpus));
        let cpus = cpus.ok_or(format!("expected 1 to {MOST_CPUS} CPUs after the colon"))?;
        let targets = || {
            let target = |&model| {
                Some((model, Target::named(&SimulatedMsr::identity(model).to_string()).ok()?))
            };
            Model::ALL.iter().filter_map(target)
        };
        let wanted = Target::named(name).ok();
        // `p4` and `k8` stand for the revisions that it has.
        let is_wanted = |model: &str| {
            let rest = wanted.as_ref().and_then(|it| model.strip_prefix(it.name()));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        match targets().find(|(_, target)| is_wanted(target.name())) {
            Some((model, target)) => Ok(Self { model, cpus, target }),
            None => {
                let mut names: Vec<_> =
                    targets().map(|(_, target)| target.name().to_owned()).collect();
                names.dedup();
                Err(format!("the simulator has {}", names.join(", ")))
            }
        }
    }
}

impl Simulation {
    pub(crate) fn machine(&self) -> Result<SimulatedMsr, Failure> {
        SimulatedMsr::lasting(self.model, self.cpus)
    }
}
