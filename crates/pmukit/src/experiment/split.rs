//! Dividing counts among CPUs, cores, dies, sockets, NUMA nodes or threads.

use std::cell::RefCell;
use std::collections::BTreeMap;

use pmukit_core::kernel::Kernel;
use pmukit_core::{Cause, CpuNumber, Failure, Reading, Scope, SortedMap, ThreadId};

use super::{OnCpu, Share};
use crate::{Counters, Error, EventReading};

/// What each share of a count stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// A CPU, which is one hardware thread.
    Cpu,
    /// A core.
    Core,
    /// A die.
    Die,
    /// A package.
    Socket,
    /// A NUMA node.
    Node,
    /// A thread that ran when counting began, with those that it created.
    Thread,
}

/// The numbers of one share, from the widest part to the narrowest. Linux has -1 for unknown.
pub(super) type Key = [i64; 3];

#[derive(Default)]
pub(super) struct Splitter {
    split: Option<Split>,
    keys: SortedMap<CpuNumber, Key>,
    /// Noted while the threads live.
    thread_names: RefCell<BTreeMap<ThreadId, String>>,
}

impl Splitter {
    /// `kernel` is `None` where the CPUs are not this machine's.
    pub(super) fn new(
        split: Option<Split>,
        scope: Option<&Scope>,
        kernel: Option<&dyn Kernel>,
    ) -> Result<Self, Failure> {
        let keys = match (split, scope) {
            (Some(split), Some(Scope::Cpus(cpus))) if split != Split::Thread => {
                cpus.iter().map(|cpu| Ok((cpu, key_of(cpu, split, kernel)?))).collect()
            }
            (None, _) | (Some(Split::Thread), Some(Scope::Processes(..) | Scope::Threads(..))) => {
                Ok(SortedMap::default())
            }
            (Some(Split::Thread), _) => {
                Err(Failure::new(Cause::Invalid, "only running tasks have shares for each thread"))
            }
            (Some(_), _) => {
                Err(Failure::new(Cause::Invalid, "these shares need CPUs as the scope"))
            }
        };
        Ok(Self { split, keys: keys?, ..Self::default() })
    }

    fn is_by_thread(&self) -> bool {
        self.split == Some(Split::Thread)
    }

    pub(super) fn note_threads(&self, counters: &mut Counters) -> Result<(), Error> {
        if !self.is_by_thread() {
            return Ok(());
        }
        let readings = counters.read()?;
        let mut names = self.thread_names.borrow_mut();
        for (thread, _) in readings.iter().flat_map(|event| event.per_thread()) {
            names.entry(thread).or_insert_with(|| {
                let name = std::fs::read(format!("/proc/{}/comm", thread.0)).unwrap_or_default();
                String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned()
            });
        }
        if names.is_empty() {
            let message =
                format!("the {} back end counts no thread apart", counters.backend().name());
            return Err(Failure::new(Cause::Unsupported, message).into());
        }
        Ok(())
    }

    /// `event`'s shares, each with the number of CPUs on which it was counted.
    pub(super) fn divide(&self, event: &EventReading<'_>) -> Vec<(Key, Reading, usize)> {
        let key = |cpu: CpuNumber| self.keys.get(&cpu).copied();
        match self.split {
            None => Vec::new(),
            Some(Split::Thread) => (event.per_thread().into_iter())
                .map(|(thread, share)| ([thread.0.into(), 0, 0], share, 0))
                .collect(),
            Some(Split::Cpu) => (event.per_cpu().into_iter())
                .map(|(cpu, share)| ([cpu.0.into(), 0, 0], share, 1))
                .collect(),
            Some(_) => {
                let counted = event.per_cpu().into_iter();
                let cpus =
                    SortedMap::grouping(counted.filter_map(|(cpu, _)| Some((key(cpu)?, cpu))));
                let shares = event.per_set_of_cpus(key).into_iter();
                shares
                    .map(|(key, share)| (key, share, cpus.get(&key).map_or(0, Vec::len)))
                    .collect()
            }
        }
    }

    /// Names the shares. Those of single CPUs have a list of their own.
    pub(super) fn label<T>(
        &self,
        shares: impl Iterator<Item = (Key, T, usize)>,
    ) -> (Vec<OnCpu<T>>, Vec<Share<T>>) {
        let (mut of_cpus, mut others) = (Vec::new(), Vec::new());
        for ([first, die, core], share, cpus) in shares {
            let name = match self.split {
                None | Some(Split::Cpu) => {
                    of_cpus.push(OnCpu { cpu: CpuNumber(first as u32), share });
                    continue;
                }
                Some(Split::Core) => format!("S{first}-D{die}-C{core}"),
                Some(Split::Die) => format!("S{first}-D{die}"),
                Some(Split::Socket) => format!("S{first}"),
                Some(Split::Node) => format!("N{first}"),
                Some(Split::Thread) => {
                    let names = self.thread_names.borrow();
                    format!("{}-{first}", names.get(&ThreadId(first as u32)).map_or("", |it| it))
                }
            };
            others.push(Share { name, cpus: (!self.is_by_thread()).then_some(cpus), share });
        }
        (of_cpus, others)
    }
}

fn key_of(cpu: CpuNumber, split: Split, kernel: Option<&dyn Kernel>) -> Result<Key, Failure> {
    if split == Split::Cpu {
        return Ok([cpu.0.into(), 0, 0]);
    }
    let folder = format!("devices/system/cpu/cpu{cpu}");
    let id = |file| kernel?.read(&format!("{folder}/topology/{file}"))?.parse::<i64>().ok();
    let key = || {
        // Only x86 has dies, and a kernel without NUMA has no nodes.
        let (socket, die) = (id("physical_package_id")?, id("die_id").unwrap_or(0).max(0));
        let node = |name: &String| name.strip_prefix("node")?.parse().ok();
        Some(match split {
            Split::Node => [kernel?.list(&folder).iter().find_map(node).unwrap_or(0), 0, 0],
            Split::Socket => [socket, 0, 0],
            Split::Die => [socket, die, 0],
            _ => [socket, die, id("core_id")?],
        })
    };
    key().ok_or_else(|| {
        let message =
            format!("nothing says where CPU {cpu} is, or it is offline or does not exist");
        Failure::new(Cause::Unsupported, message).with_remedy("show each CPU apart, as with `-A`")
    })
}

#[cfg(test)]
mod tests {
    use pmukit_core::{
        Admission, Backend, Capabilities, Finding, Part, Privilege, ResolvedEvent, Session, Tally,
    };

    use super::*;

    /// Counts 10 to the power of the CPU's number: its first event on every CPU, and its second, as
    /// an uncore event is, on one CPU of each socket.
    #[derive(Clone, Debug)]
    struct TwoSockets(Vec<Admission>, Vec<Part>);

    impl Backend for TwoSockets {
        fn name(&self) -> &'static str {
            "stand-in"
        }

        fn capabilities(&self) -> Capabilities {
            Capabilities::CPUS
        }

        fn open(&self, _: &[ResolvedEvent], _: &Scope) -> Result<Box<dyn Session>, Failure> {
            Ok(Box::new(self.clone()))
        }

        fn examine(&self) -> Vec<Finding> {
            Vec::new()
        }
    }

    impl Session for TwoSockets {
        fn admissions(&self) -> &[Admission] {
            &self.0
        }

        fn parts(&self) -> &[Part] {
            &self.1
        }

        fn start(&mut self) -> Result<(), Failure> {
            Ok(())
        }

        fn stop(&mut self) -> Result<(), Failure> {
            Ok(())
        }

        fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
            for (tally, part) in tallies.iter_mut().zip(&self.1) {
                *tally = Tally::new(10_u64.pow(part.cpu.unwrap().0), 1, 1);
            }
            Ok(())
        }
    }

    #[test]
    fn each_share_is_the_sum_of_its_own_cpus() {
        // CPU, socket, core and node. Arm's kernels give a die of -1.
        let cpus = [(0, 0, 0, 0), (1, 0, 0, 0), (2, 0, 4, 1), (3, 1, 0, 2)];
        let files = cpus.into_iter().flat_map(|(cpu, socket, core, node)| {
            [
                ("topology/physical_package_id".into(), socket),
                ("topology/die_id".into(), -1),
                ("topology/core_id".into(), core),
                (format!("node{node}/cpulist"), cpu),
            ]
            .map(|(file, id)| (format!("devices/system/cpu/cpu{cpu}/{file}"), id.to_string()))
        });
        let kernel: Vec<_> = files.collect();
        let parts = [(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 3)];
        let parts = parts.map(|(event, cpu)| Part::new(event, 0, Some(CpuNumber(cpu))));
        let machine = TwoSockets(vec![Admission::Counting(Privilege::USER); 2], parts.into());
        let scope = |cpus: &str| Scope::Cpus(cpus.parse().unwrap());
        let builder = Counters::builder().custom_backend(machine).scope(scope("0-3"));
        let readings = builder.open("faults,cs").unwrap().read().unwrap();

        for (split, event, expected) in [
            (Split::Core, 0, "S0-D0-C0 2 11, S0-D0-C4 1 100, S1-D0-C0 1 1000"),
            (Split::Die, 0, "S0-D0 3 111, S1-D0 1 1000"),
            (Split::Node, 0, "N0 2 11, N1 1 100, N2 1 1000"),
            (Split::Socket, 0, "S0 3 111, S1 1 1000"),
            (Split::Socket, 1, "S0 1 1, S1 1 1000"),
        ] {
            let splitter = Splitter::new(Some(split), Some(&scope("0-3")), Some(&kernel)).unwrap();
            let (_, shares) =
                splitter.label(splitter.divide(&readings.get(event).unwrap()).into_iter());
            let shown =
                shares.iter().map(|it| format!("{} {} {}", it.name, it.cpus.unwrap(), it.share));
            assert_eq!(shown.collect::<Vec<_>>().join(", "), expected);
        }
        assert!(Splitter::new(Some(Split::Socket), Some(&scope("4")), Some(&kernel)).is_err());
    }
}
