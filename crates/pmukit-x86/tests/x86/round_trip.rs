//! Decoding mirrors encoding, for any request that a CPU accepts.

use std::collections::HashMap;

use pmukit_core::{CounterSet, Request};
use pmukit_x86::X86Pmu;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{CPUS, cpu};

/// A request from the bits of `config` that mean something on `pmu`.
fn request_within(pmu: &X86Pmu, mut config: u64, extra: u64) -> Option<Request> {
    if pmu.register_named("CRU_ESCR0").is_some() {
        config = config & !0x7e00_0000_0000_00ff | ((config >> 57) % 46) << 57;
    }
    if let Err(pmukit_x86::EncodeError::ReservedBits { bits }) = pmu.request_from_perf(config, 0) {
        config &= !bits;
    }
    pmu.request_from_perf(config, extra).or(pmu.request_from_perf(config, 0)).ok()
}

fn configs() -> impl Strategy<Value = u64> {
    let extras = prop::sample::select(vec![0x1b7, 0x1bb, 0x12a, 0x1c6, 0x1cd, 0xc0, 0x3c, 0x300]);
    prop_oneof![3 => any::<u64>(), 1 => extras]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_perf_code_comes_back(name in prop::sample::select(&CPUS), config in configs(), extra in 0..8u64) {
        let pmu = cpu(name);
        let request = request_within(&pmu, config, extra);
        prop_assume!(request.is_some());
        let encoding = pmu.perf_encoding(&request.unwrap()).unwrap();
        let again = pmu.request_from_perf(encoding.config, encoding.config1).unwrap();
        prop_assert_eq!(again.selection, request.unwrap().selection);
    }

    #[test]
    fn a_started_counter_tells_its_request(
        name in prop::sample::select(&CPUS),
        config in configs(),
        extra in 0..8u64,
        busy in any::<u64>(),
    ) {
        let pmu = cpu(name);
        let requests = Vec::from_iter(request_within(&pmu, config, extra));
        let placement = pmu.place(&requests, CounterSet::from_bits(busy & busy >> 7)).ok();
        prop_assume!(placement.as_ref().is_some_and(|it| !it.slots.is_empty()) && pmu.is_stoppable());
        let (request, placement) = (requests[0], placement.unwrap());
        let (slot, program) = (placement.slots[0], pmu.program(&requests, &placement).unwrap());

        let mut registers = HashMap::new();
        let mut run = |writes: &[pmukit_core::RegisterWrite]| {
            for write in writes {
                let held = registers.entry(write.register.address()).or_insert(0);
                *held = write.merged_into(*held);
                assert_eq!(pmu.decode(write.register, *held).unknown_bits(), 0, "{write:?}");
            }
            let read = |address| {
                assert!(pmu.inspected_registers().iter().any(|it| it.address() == address));
                Ok::<_, ()>(registers.get(&address).copied().unwrap_or(0))
            };
            pmu.inspect(slot.counter, read).unwrap()
        };
        let (running, stopped) = (run(&program.start), run(&program.stop));
        prop_assert!(running.enabled && !running.interrupts && !stopped.enabled);

        let found = running.request.unwrap();
        let (route, wanted) = (found.selection.routes[0], request.selection.routes[usize::from(slot.route)]);
        if !slot.counter.is_fixed() {
            prop_assert_eq!(
                (route.code, route.unit_mask, route.register),
                (wanted.code, wanted.unit_mask, wanted.register)
            );
        }
        prop_assert_eq!(found.selection.filter, request.selection.filter);
        prop_assert_eq!(found.selection.extra.unwrap_or(0), request.selection.extra.unwrap_or(0));
        prop_assert_eq!(found.selection.tagging, request.selection.tagging);
        prop_assert_eq!(
            (found.privilege, found.virtualization, found.netburst),
            (request.privilege, request.virtualization, request.netburst)
        );
    }
}
