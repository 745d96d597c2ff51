//! Dividing one CPU's events into passes, around the counters that others have.

use pmukit_core::{
    Cause, Counter, CounterSet, Failure, Group, GroupRule, Order, Placement, Privilege, Program,
    RegisterAddress, RegisterRole, RegisterWrite, Request,
};
use pmukit_solver::{Busy, Claim, Demand, Effort};
use pmukit_x86::{HyperThread, WarningKind, X86Pmu};

use crate::leaks::SiblingUse;
use crate::pass::Pass;
use crate::processor::{CorePmu, Processor};

/// One source of one event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted {
    pub(crate) origin: (usize, usize),
    pub(crate) request: Request,
    pub(crate) group: Option<Group>,
}

/// What is not free on one CPU.
#[derive(Clone, Debug, Default)]
pub(crate) struct Obstacles {
    pub(crate) busy: CounterSet,
    pub(crate) held: Vec<(RegisterAddress, u64)>,
    /// See [`crate::sharing::Others::dormant`].
    pub(crate) dormant: CounterSet,
    pub(crate) sibling: SiblingUse,
}

/// Events, by position, and why each cannot be counted.
pub(crate) type Refusals = Vec<(usize, Failure)>;

struct Planner<'a> {
    processor: &'a Processor,
    pmu: &'a CorePmu,
    encoder: X86Pmu,
    wanted: Vec<Wanted>,
    obstacles: Obstacles,
    /// The other hyper-thread counts the same events, and some of them leak.
    interlocks: bool,
}

/// Plans `wanted` on `processor`, which is one of `all`.
pub(crate) fn plan(
    processor: &Processor,
    all: &[Processor],
    mut wanted: Vec<Wanted>,
    obstacles: &Obstacles,
    notes: &mut Vec<String>,
) -> Result<Vec<Pass>, Refusals> {
    let refuse_all = |failure: Failure| -> Refusals {
        wanted.iter().map(|it| (it.origin.0, failure.clone())).collect()
    };
    let pmu = processor.require_pmu().map_err(refuse_all)?;
    let mut encoder = pmu.encoder.clone();
    let peers = || all.iter().filter(|other| other.cpu != processor.cpu);
    let is_second = processor.is_netburst() && processor.topology.sibling > 0;
    if processor.is_netburst() && peers().any(|other| other.bank() == processor.bank()) {
        let thread = if is_second { HyperThread::Second } else { HyperThread::First };
        encoder = encoder.with_hyper_thread(thread);
        notes.push("two hyper-threads divide a Pentium 4's counters".into());
        if wanted.iter().any(|it| encoder.covers_both_threads(&it.request)) {
            notes
                .push("an event that cannot tell hyper-threads apart is given to the first".into());
            wanted.retain(|it| !is_second || !encoder.covers_both_threads(&it.request));
        }
    } else if is_second {
        for Wanted { request, .. } in &mut wanted {
            let own = request.netburst.sibling_privilege.replace(request.privilege);
            request.privilege = own.unwrap_or(Privilege::empty());
        }
    }
    let shares_node = peers().any(|other| other.topology.package == processor.topology.package);
    let leaks = processor.has_leaks() && wanted.iter().any(|it| encoder.leaks(&it.request));
    let interlocks = leaks && peers().any(|other| other.is_sibling_of(processor));
    if interlocks {
        notes.push(
            "memory events leak between this CPU's hyper-threads, so each takes two counters"
                .into(),
        );
    }
    let mut obstacles = obstacles.clone();
    obstacles.busy =
        obstacles.busy | if leaks { obstacles.sibling.busy } else { obstacles.sibling.leaking };
    let planner = Planner { processor, pmu, encoder, wanted, obstacles, interlocks };
    let demands = planner.demands(shares_node)?;
    let bundles = planner.bundles(notes)?;
    planner.passes(&demands, &bundles)
}

impl Planner<'_> {
    fn requests(&self, members: &[usize]) -> Vec<Request> {
        members.iter().map(|&member| self.wanted[member].request).collect()
    }

    /// `members`, then once more those that need a second counter for the other hyper-thread.
    fn with_twins(&self, members: &[usize]) -> Vec<usize> {
        let leaks = |&member: &usize| self.encoder.leaks(&self.wanted[member].request);
        let twins = members.iter().copied().filter(|member| self.interlocks && leaks(member));
        members.iter().copied().chain(twins).collect()
    }

    fn place(&self, members: &[usize]) -> Option<Placement> {
        let Obstacles { busy, held, .. } = &self.obstacles;
        let all = self.with_twins(members);
        let mut placement = self.encoder.place_around(&self.requests(&all), *busy, held).ok()?;
        let twins = placement.slots.split_off(members.len());
        if self.processor.topology.sibling > 0 {
            for (twin, slot) in all[members.len()..].iter().zip(twins) {
                placement.slots[members.iter().position(|member| member == twin)?] = slot;
            }
        }
        Some(placement)
    }

    fn refuse(&self, members: &[usize], failure: Failure) -> Refusals {
        members.iter().map(|&member| (self.wanted[member].origin.0, failure.clone())).collect()
    }

    /// What each event needs, provided that each could be counted alone.
    fn demands(&self, shares_node: bool) -> Result<Vec<Demand>, Refusals> {
        let (mut demands, mut refusals) = (Vec::new(), Refusals::new());
        let requests: Vec<_> = self.wanted.iter().map(|it| it.request).collect();
        let warnings = self.encoder.warnings(&requests);
        for (member, request) in requests.iter().enumerate() {
            let mut kinds = warnings.iter().filter(|it| it.request == member).map(|it| it.kind);
            let is_shared = kinds.clone().any(|it| it == WarningKind::SharedNorthbridge);
            // No counter overflows here, so a cascaded one would never start.
            let spoilt = kinds.find(|&it| it.spoils_counting() || it == WarningKind::Cascaded);
            let checked = || {
                if let Some(reason) = spoilt {
                    return Err(Failure::new(Cause::Unsupported, reason.to_string()));
                }
                let demand = self.encoder.demand(request).map_err(no_such_event)?;
                let placement = self.place(&[member]).ok_or_else(|| self.no_room(&[member]))?;
                self.encoder.program(&[*request], &placement).map_err(no_such_event)?;
                if shares_node && is_shared {
                    let message = "the cores of a node share its northbridge events";
                    return Err(Failure::new(Cause::Conflict, message)
                        .with_remedy("count it on one CPU of each node"));
                }
                Ok(demand)
            };
            match checked() {
                Ok(demand) => demands.push(demand),
                Err(failure) => refusals.extend(self.refuse(&[member], failure)),
            }
        }
        if refusals.is_empty() { Ok(demands) } else { Err(refusals) }
    }

    fn no_room(&self, members: &[usize]) -> Failure {
        let cpu = self.processor.cpu;
        if self.encoder.place(&self.requests(&self.with_twins(members)), CounterSet::EMPTY).is_ok()
        {
            let busy = self.obstacles.busy;
            let message =
                format!("others hold what it needs on CPU {cpu} (counters in use: {busy})");
            Failure::new(Cause::Busy, message).with_remedy(
                "`pmukit msr status` shows what they count; wait, or choose another CPU",
            )
        } else {
            let message =
                format!("the events that it must be counted with do not fit on CPU {cpu}");
            Failure::new(Cause::Conflict, message)
                .with_remedy("`pmukit plan --single-pass` explains why; split the group")
        }
    }

    /// The sets of events that must be on the counters at the same times.
    fn bundles(&self, notes: &mut Vec<String>) -> Result<Vec<Vec<usize>>, Refusals> {
        let members = || 0..self.wanted.len();
        let mut bundles: Vec<Vec<usize>> = members().map(|member| vec![member]).collect();
        let mut join = |tied: &[usize]| {
            let (joined, apart) = bundles
                .drain(..)
                .partition::<Vec<_>, _>(|bundle| bundle.iter().any(|member| tied.contains(member)));
            bundles = apart;
            bundles.push(joined.concat());
        };
        let mut groups: Vec<Group> = self.wanted.iter().filter_map(|it| it.group).collect();
        groups.order_by_key(|group| group.id);
        groups.dedup();
        for group in groups {
            let tied: Vec<_> =
                members().filter(|&it| self.wanted[it].group == Some(group)).collect();
            if group.rule == GroupRule::Strict || self.place(&tied).is_some() {
                join(&tied);
            } else if group.rule == GroupRule::Planned {
                notes
                    .push("a planned group did not fit on the free counters, and was split".into());
            }
        }
        self.encoder.join_taggers(&mut bundles, |member| Some(self.wanted[member].request));
        bundles.iter_mut().for_each(|bundle| bundle.order());
        bundles.order();
        let misfits = bundles.iter().filter(|bundle| self.place(bundle).is_none());
        let refusals: Refusals =
            misfits.flat_map(|bundle| self.refuse(bundle, self.no_room(bundle))).collect();
        if refusals.is_empty() { Ok(bundles) } else { Err(refusals) }
    }

    fn passes(&self, demands: &[Demand], bundles: &[Vec<usize>]) -> Result<Vec<Pass>, Refusals> {
        let needs = |bundle: &Vec<usize>| {
            self.with_twins(bundle).iter().map(|&member| demands[member]).collect()
        };
        let needs: Vec<Vec<Demand>> = bundles.iter().map(needs).collect();
        let claim = |&(address, value): &(RegisterAddress, u64)| Claim::shared(address.0, value);
        let claims: Vec<_> = self.obstacles.held.iter().map(claim).collect();
        let busy = Busy { counters: self.obstacles.busy.bits(), claims: &claims };
        let split =
            pmukit_solver::fewest_passes(&needs, busy, Effort::DEFAULT).map_err(|misfit| {
                self.refuse(&bundles[misfit.bundle], self.no_room(&bundles[misfit.bundle]))
            })?;

        // A fixed counter would otherwise idle in all passes but one.
        let fits_fixed = |bundle: &&Vec<usize>| {
            let fixed = CounterSet::ANY_GENERAL | self.obstacles.busy;
            self.encoder.place(&self.requests(bundle), fixed).is_ok()
        };
        let everywhere: Vec<_> = bundles.iter().filter(fits_fixed).collect();
        let rotates = split.passes.len() > 1;
        let build = |pass: &Vec<usize>| {
            let mut members: Vec<_> = pass.iter().flat_map(|&at| bundles[at].clone()).collect();
            for bundle in &everywhere {
                let more = [&members[..], bundle].concat();
                if !members.contains(&bundle[0]) && self.place(&more).is_some() {
                    members = more;
                }
            }
            self.pass(&members, rotates).map_err(|failure| self.refuse(&members, failure))
        };
        split.passes.iter().map(build).collect()
    }

    fn pass(&self, members: &[usize], rotates: bool) -> Result<Pass, Failure> {
        let placement = self.place(members).ok_or_else(|| self.no_room(members))?;
        let program = self.encoder.program(&self.requests(members), &placement);
        let mut program = program.map_err(no_such_event)?;
        let seated: CounterSet = placement.slots.iter().map(|slot| slot.counter).collect();
        for counter in (self.obstacles.dormant - self.obstacles.busy - seated).iter() {
            program.start.insert(0, self.silence(counter));
        }
        if rotates && self.processor.is_netburst() {
            clear_taggers_at_stop(&mut program);
        }
        let origins = members.iter().map(|&member| self.wanted[member].origin).collect();
        Pass::new(self.processor, program, origins)
    }

    fn silence(&self, counter: Counter) -> RegisterWrite {
        RegisterWrite::shared(self.encoder.controls(counter)[0], self.pmu.selector(counter).1, 0)
    }
}

/// An ESCR goes on tagging without its counter, which would change the next pass's counts.
fn clear_taggers_at_stop(program: &mut Program) {
    for write in program.start.iter().filter(|write| write.role == RegisterRole::Control) {
        if program.stop.iter().all(|stop| stop.register != write.register) {
            program.stop.push(RegisterWrite::whole(write.register, RegisterRole::Control, 0));
        }
    }
}

fn no_such_event(error: pmukit_x86::EncodeError) -> Failure {
    Failure::new(Cause::NoSuchEvent, error.to_string())
}
