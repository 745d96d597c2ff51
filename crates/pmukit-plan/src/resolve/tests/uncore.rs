//! Uncore names under a mock of sysfs, whose formats are those of Linux 6.12's drivers. The expected
//! values are perf's for the same names.

use super::{Syntax::Perf, check, cpu, one};
use crate::Target;

const BASIC: &str = "event=config:0-7 umask=config:8-15";
const SKYLAKE_CHA: &str = "event=config:0-7 umask=config:8-15 thresh=config:24-31
    filter_state=config1:17-26 filter_rem=config1:32 filter_loc=config1:33 filter_all_op=config1:35
    filter_nm=config1:36 filter_not_nm=config1:37 filter_opc0=config1:41-50 filter_opc1=config1:51-60";

/// Each PMU has a name and its formats. Their types count up from 20.
fn machine(name: &str, pmus: &[(&str, &str)]) -> Target {
    let mut files = Vec::new();
    for (number, (pmu, formats)) in (20..).zip(pmus) {
        let mut add = |file: &str, text: &str| {
            files.push((format!("bus/event_source/devices/{pmu}/{file}"), text.to_owned()));
        };
        add("type", &number.to_string());
        add("cpumask", "0,28");
        for (field, bits) in formats.split_whitespace().filter_map(|it| it.split_once('=')) {
            add(&format!("format/{field}"), bits);
        }
    }
    cpu(name).with_kernel(files)
}

#[test]
fn a_name_is_the_sum_over_its_boxes_unless_one_is_chosen() {
    let pmus = ["uncore_imc_0", "uncore_imc_10", "uncore_imc_2", "uncore_imc_free_running_0"];
    let target = machine("icelakex", &pmus.map(|name| (name, BASIC)));
    check(
        &target,
        Perf,
        &[
            ("UNC_M_CAS_COUNT.RD", "20:0xf04+22:0xf04+21:0xf04"),
            ("imc/unc_m_cas_count.wr/", "20:0x3004+22:0x3004+21:0x3004"),
            ("uncore_imc_2/unc_m_cas_count.wr,name=writes/", "22:0x3004"),
            ("imc_10/unc_m_cas_count.rd,umask=1/", "21:0x104"),
            ("unc_m_hclockticks/name=ticks/", "20:0xff+22:0xff+21:0xff"),
            ("uncore_imc_1/unc_m_cas_count.rd/", "unavailable"),
            ("unc_cha_clockticks", "unavailable"),
            ("uncore_cha/unc_m_cas_count.rd/", "unsupported-modifier `uncore_cha`"),
            ("cpu/unc_m_cas_count.rd/", "unsupported-modifier `cpu`"),
            ("unc_m_cas_count.rd/tresh=1/", "unknown-modifier `tresh`"),
        ],
    );
    let sources = one(&target, Perf, "unc_m_cas_count.rd").sources;
    assert_eq!(sources[0].cpus, "0,28".parse().ok());
    let error = target.resolve("unc_m_cas_cuont.rd", Perf).unwrap_err();
    assert_eq!(error.suggestions()[0], "unc_m_cas_count.rd");
}

#[test]
fn a_filter_is_the_tables_or_must_be_given() {
    check(
        &machine("skylakex", &[("uncore_cha_0", SKYLAKE_CHA)]),
        Perf,
        &[
            ("unc_cha_tor_inserts.ia_hit_drd", "20:0x1135:0x4043300000000"),
            ("unc_cha_tor_inserts.ia_miss", "missing-value `unc_cha_tor_inserts.ia_miss`"),
            ("cha/unc_cha_tor_inserts.ia_miss,config1=0x3b00000000/", "20:0x2135:0x3b00000000"),
            ("unc_c_llc_lookup.data_read/filter_state=0xf1/", "20:0x334:0x1e20000"),
        ],
    );
}

#[test]
fn wide_masks_reach_their_bits_or_the_event_is_refused() {
    let (misses, reads) =
        ("unc_cha_tor_inserts.ia_miss_drd", "unc_iio_data_req_by_cpu.mem_read.part0");
    let iio = format!("{BASIC} ch_mask=config:36-47 fc_mask=config:48-50");
    let cha = "event=config:0-7 umask=config:8-15,32-63";
    let spr = machine("sapphirerapids", &[("uncore_cha_0", cha), ("uncore_iio_0", &iio)]);
    check(&spr, Perf, &[(misses, "20:0xc817fe00000135"), (reads, "21:0x70010000004c0")]);

    let narrow = machine("sapphirerapids", &[("uncore_cha_0", BASIC), ("uncore_iio_0", BASIC)]);
    for (name, lack) in [(misses, "takes at most 0xff"), (reads, "`ch_mask=0x1`")] {
        let event = one(&narrow, Perf, name);
        assert!(event.sources.is_empty());
        assert!(event.unavailable.unwrap().message().contains(lack), "{name}");
    }
}

#[test]
fn fixed_and_free_running_counters_have_linuxs_codes() {
    let pmus = ["uncore_clock", "uncore_imc_free_running_0", "uncore_imc_free_running_1"];
    check(
        &machine("alderlake", &pmus.map(|name| (name, BASIC))),
        Perf,
        &[
            ("unc_clock.socket", "20:0xff"),
            ("unc_mc0_rdcas_count_freerun", "21:0x20ff"),
            ("imc_free_running/unc_mc1_wrcas_count_freerun/", "22:0x30ff"),
        ],
    );
    for pmus in [&["uncore_cbox"][..], &["uncore_cbox_0", "uncore_cbox_1"]] {
        let pmus: Vec<_> = pmus.iter().map(|&name| (name, BASIC)).collect();
        check(&machine("skylake", &pmus), Perf, &[("unc_clock.socket", "20:0xff")]);
    }
}

#[test]
fn a_vendors_scale_and_unit_carry_over() {
    let event = one(&machine("haswellx", &[("uncore_imc_0", BASIC)]), Perf, "llc_misses.mem_read");
    assert_eq!(event.sources[0].perf.unwrap().config, 0x304);
    assert_eq!(event.unit.map(|unit| (unit.scale, unit.name)), Some((64.0, "Bytes".into())));
}

#[test]
fn every_name_is_found_and_none_is_hidden_by_a_cores() {
    let mut count = 0;
    for model in pmukit_tables::cpus() {
        let target = cpu(model.name());
        for event in model.uncore_events() {
            assert_eq!(model.uncore_event(&event.name.to_lowercase()).as_ref(), Some(&event));
            let text = format!("{}/config1=0/", event.name);
            let text = if event.terms.contains('?') { &text } else { event.name };
            let reason = one(&target, Perf, text).unavailable;
            assert!(
                reason.is_some_and(|it| it.message().contains(event.pmu)),
                "{text} on {model:?}"
            );
            count += 1;
        }
    }
    assert!(count > 5000, "{count}");
}
