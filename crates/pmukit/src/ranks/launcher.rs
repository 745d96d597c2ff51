//! A process's place in a parallel job, as its launcher tells it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::SystemTime;

use pmukit_core::{Cause, Failure};
use serde::{Deserialize, Serialize};

/// Each launcher's variables for the rank and the number of ranks, and those that tell one launch
/// from another. Slurm is last, since the others run inside its jobs.
const LAUNCHERS: [(&str, &str, &[&str]); 3] = [
    // Open MPI's namespace comes from a process id, which repeats in containers. The other is random.
    (
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    ),
    ("PMI_RANK", "PMI_SIZE", &["PMI_JOBID"]),
    ("SLURM_PROCID", "SLURM_NTASKS", &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"]),
];

/// One process of a parallel job. It is stored as the field `rank` of that process's results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rank {
    /// Its number, from 0.
    #[serde(deserialize_with = "whole")]
    pub number: u64,
    /// How many ranks the job has.
    #[serde(deserialize_with = "whole")]
    pub of: u64,
    /// The machine's name.
    pub host: String,
    /// The same for all ranks of one launch, if the launcher tells launches apart.
    pub job: Option<String>,
    /// When it began, in milliseconds since 1970.
    #[serde(deserialize_with = "whole")]
    pub started_ms: u64,
}

impl Rank {
    /// This process's, under Open MPI, Slurm's `srun`, or a launcher that sets `PMI_RANK`.
    pub fn of_this_process() -> Result<Self, Failure> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Failure> {
        let is_set = |name| variable(name).is_some();
        let launcher = LAUNCHERS.into_iter().find(|(number, of, _)| is_set(number) && is_set(of));
        let (number, of, launch) = launcher.ok_or_else(|| {
            Failure::new(Cause::Invalid, "no launcher has given this process a rank").with_remedy(
                "start pmukit itself with `mpirun` or `srun`, or set PMI_RANK and PMI_SIZE",
            )
        })?;
        let read = |name| variable(name)?.trim().parse::<u32>().ok().map(u64::from);
        let place = read(number).zip(read(of)).filter(|(number, of)| number < of);
        let (number, of) = place.ok_or_else(|| {
            Failure::new(Cause::Invalid, format!("{number} must be a number below {of}"))
        })?;
        let launch: Vec<_> = launch.iter().filter_map(|name| variable(name)).collect();
        // Hashed, since Open MPI's is also a key for the job's network.
        let mut job = DefaultHasher::new();
        launch.hash(&mut job);
        let job = (!launch.is_empty()).then(|| format!("{:016x}", job.finish()));
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self { number, of, host: host(), job, started_ms: started.as_millis() as u64 })
    }
}

fn host() -> String {
    #[cfg(unix)]
    return rustix::system::uname().nodename().to_string_lossy().into_owned();
    #[cfg(not(unix))]
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

/// A tool that has passed the file on may have written 1 as `1.0`.
fn whole<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let number = f64::deserialize(from)?;
    let is_whole = number >= 0.0 && number.fract() == 0.0;
    is_whole.then_some(number as u64).ok_or_else(|| serde::de::Error::custom("expected a count"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &str) -> Option<Rank> {
        let variables = || variables.split(' ').filter_map(|it| it.split_once('='));
        Rank::from_variables(|name| Some(variables().find(|it| it.0 == name)?.1.into())).ok()
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let step = "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0";
        for (variables, expected) in [
            (step.to_owned(), Some((1, 2))),
            (format!("{step} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8"), Some((5, 8))),
            (format!("{step} PMI_RANK=3 PMI_SIZE=4"), Some((3, 4))),
            ("SLURM_NTASKS=4 SLURM_JOB_ID=7".into(), None),
            ("PMI_RANK=4 PMI_SIZE=4".into(), None),
            ("PMI_RANK=../1 PMI_SIZE=4".into(), None),
        ] {
            assert_eq!(rank(&variables).map(|it| (it.number, it.of)), expected, "{variables}");
        }
        let job = |variables: &str| rank(variables).unwrap().job;
        assert_eq!(job(step), job(&step.replace("PROCID=1", "PROCID=0")));
        assert_ne!(job(step), job(&step.replace("STEP_ID=0", "STEP_ID=1")));
        assert_eq!(job("PMI_RANK=3 PMI_SIZE=4"), None);
    }
}
