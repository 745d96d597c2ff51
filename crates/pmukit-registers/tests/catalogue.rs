//! Expected values are from the vendors' manuals, and from what turbostat prints for these bits.

use pmukit_core::RegisterAddress;
use pmukit_registers::{Catalogue, Error, matches_pattern};

const SKYLAKE_X: &str = "GenuineIntel-6-55";

fn catalogue(identity: &str) -> Catalogue {
    Catalogue::for_cpu(identity.parse().unwrap())
}

/// A machine with the usual RAPL units, which throttles at 100 °C.
fn machine(address: RegisterAddress) -> Option<u64> {
    [(0x606, 0xa0e03), (0x1a2, 0x64_0000), (0xc001_0299, 0xa1003)]
        .iter()
        .find(|it| it.0 == address.0)
        .map(|it| it.1)
}

#[test]
fn each_generation_has_a_catalogue_whose_settings_work() {
    let models = "17 1A 2F 2D 3E 3F 4F 5E 55 6A 8C 8F AD 97 1C 37 7A 86 BE AF 57 FF".split(' ');
    let intel = models.map(|model| format!("GenuineIntel-6-{model}"));
    let others = [
        "GenuineIntel-15-1",
        "GenuineIntel-15-6",
        "GenuineIntel-18-1",
        "AuthenticAMD-23-1",
        "AuthenticAMD-26-2",
    ];
    for identity in intel.chain(others.map(String::from)) {
        let catalogue = catalogue(&identity);
        assert_eq!(catalogue.find("efer").unwrap().address.0, 0xc000_0080);
        for setting in catalogue.settings() {
            let takes = |value| catalogue.changes(&format!("{}={value}", setting.name)).is_ok();
            assert!(["off", "10W", "2GHz"].into_iter().any(takes), "{identity}: {}", setting.name);
        }
    }
}

#[test]
fn an_address_means_what_it_does_on_that_model() {
    for (identity, address, name) in [
        ("GenuineIntel-15-4", 0x186, "MSR_MCG_RBP"),
        ("GenuineIntel-6-17", 0x186, "IA32_PERFEVTSEL0"),
        ("GenuineIntel-6-3C", 0x690, "MSR_CORE_PERF_LIMIT_REASONS"),
        ("GenuineIntel-6-5E", 0x690, "MSR_LASTBRANCH_16_FROM_IP"),
        ("GenuineIntel-6-17", 0x610, "0x610"),
        ("AuthenticAMD-25-11", 0x1a0, "0x1a0"),
    ] {
        assert_eq!(catalogue(identity).at(RegisterAddress(address)).name, name, "{identity}");
    }
}

#[test]
fn fields_are_shown_in_their_units() {
    for (identity, place, value, expected) in [
        (SKYLAKE_X, "PKG_POWER_LIMIT.PowerLimit1", 0x42_8328_001b_8168, "45 W"),
        (SKYLAKE_X, "PKG_POWER_LIMIT.TimeWindow1", 0xdd_8168, "28 s"),
        (SKYLAKE_X, "PKG_POWER_LIMIT.TimeWindow2", 0x42_8328_001b_8168, "0.002441406 s"),
        (SKYLAKE_X, "PKG_ENERGY_STATUS.Energy", 0x8000, "2 J"),
        (SKYLAKE_X, "DRAM_ENERGY_STATUS.Energy", 0x8000, "0.5 J"),
        ("GenuineIntel-6-8F", "DRAM_ENERGY_STATUS.Energy", 0x8000, "2 J"),
        ("AuthenticAMD-25-11", "PKG_ENERGY_STATUS.Energy", 0x8000, "0.5 J"),
        (SKYLAKE_X, "RAPL_POWER_UNIT.PowerUnits", 0xa0e03, "0.125 W"),
        (SKYLAKE_X, "THERM_STATUS.DigitalReadout", 0x8837_0000, "45 °C"),
        (SKYLAKE_X, "PLATFORM_INFO.MaximumNonTurboRatio", 0x1900, "2500 MHz"),
        ("GenuineIntel-6-1A", "TURBO_RATIO_LIMIT.Maximum1C", 0x18, "3200 MHz"),
    ] {
        let field = catalogue(identity).place(place).unwrap().1.unwrap();
        assert_eq!(field.quantity(value, machine).unwrap().to_string(), expected, "{place}");
    }
}

#[test]
fn a_quantity_says_what_it_could_not_read() {
    let catalogue = catalogue(SKYLAKE_X);
    let shown = |place, value| {
        catalogue.place(place).unwrap().1?.quantity(value, |_| Some(0)).map(|it| it.to_string())
    };
    assert_eq!(shown("0x610.PowerLimit1", 0x168).unwrap(), "45 W if 0x606 holds the usual units");
    assert_eq!(
        shown("0x19c.DigitalReadout", 0x8837_0000).unwrap(),
        "55 °C below the limit in 0x1a2"
    );
    assert_eq!(shown("0x19c.DigitalReadout", 0x0837_0000), None);
}

/// The address, mask and bits that `text` comes to, all in one register.
fn bits(catalogue: &Catalogue, text: &str) -> Result<(u32, u64, u64), Error> {
    catalogue.changes(text)?.iter().try_fold((0, 0, 0), |(_, mask, bits), change| {
        Ok((change.register.address.0, mask | change.mask(), bits | change.bits(machine)?))
    })
}

#[test]
fn changes_come_to_the_manuals_bits() {
    for (identity, text, expected) in [
        (SKYLAKE_X, "prefetch=off", (0x1a4, 0xf, 0xf)),
        (SKYLAKE_X, "Prefetch_L2 = ON", (0x1a4, 1, 0)),
        ("GenuineIntel-6-8F", "prefetch=off", (0x1a4, 0x2f, 0x2f)),
        ("GenuineIntel-6-5C", "prefetch=off", (0x1a4, 5, 5)),
        ("GenuineIntel-6-57", "prefetch-l2=off", (0x1a4, 2, 2)),
        ("GenuineIntel-6-17", "prefetch=off", (0x1a0, 0xa0_0008_0200, 0xa0_0008_0200)),
        ("AuthenticAMD-25-1", "prefetch=off", (0xc000_0108, 0x2f, 0x2f)),
        ("AuthenticAMD-23-31", "turbo=off", (0xc001_0015, 1 << 25, 1 << 25)),
        (SKYLAKE_X, "turbo=off", (0x1a0, 1 << 38, 1 << 38)),
        (SKYLAKE_X, "uncore-frequency=2.4GHz", (0x620, 0x7f7f, 0x1818)),
        (SKYLAKE_X, "power-limit=45 w", (0x610, 0x1_ffff, 0x1_8168)),
        (SKYLAKE_X, "pkg_power_limit.time_window_1=28s", (0x610, 0xfe_0000, 0xdc_0000)),
        (
            SKYLAKE_X,
            "HWP_REQUEST.EnergyPerformancePreference=power",
            (0x774, 0xff << 24, 0xff << 24),
        ),
        (SKYLAKE_X, "THERM_INTERRUPT.Threshold1=90C", (0x19b, 0x7f00, 0xa00)),
        (SKYLAKE_X, "0x1320.7:4=3", (0x1320, 0xf0, 0x30)),
    ] {
        assert_eq!(bits(&catalogue(identity), text), Ok(expected), "{identity}: {text}");
    }
}

#[test]
fn a_bad_change_is_explained() {
    let catalogue = catalogue(SKYLAKE_X);
    for (text, expected) in [
        ("prefetch", "has no value"),
        ("prefetch=2", "too large"),
        ("prefech=off", "no setting or register `prefech`"),
        ("power-limit=45", "needs a unit, as in 45W"),
        ("power-limit=4.5", "needs a unit, as in 4.5W"),
        ("uncore-frequency=2000", "needs a unit, as in 2000MHz"),
        ("uncore-frequency=2MHz", "steps of 100 MHz, so 2 MHz would become 0"),
        ("power-limit=0.045W", "would become 0"),
        ("power-limit=45s", "an amount in W"),
        ("power-limit=5kW", "from 0 W to 4095.875 W"),
        ("power-limit=-1W", "from 0 W"),
        ("0x610.Limit=1", "has no field `Limit`"),
        ("610=0", "did you mean 0x610"),
        ("1320=0", "did you mean 0x1320"),
    ] {
        let message = bits(&catalogue, text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
    assert_eq!(catalogue.changes("prefech=off").unwrap_err().suggestions()[0], "prefetch");
}

#[test]
fn harmful_writes_are_objected_to() {
    let catalogue = catalogue(SKYLAKE_X);
    for (text, old, expected) in [
        ("0x1a4=0xf", 0, ""),
        ("0x1a4=0x1ff", 0x100, "bits 0xf0 of MSR_MISC_FEATURE_CONTROL are reserved"),
        ("SPEC_CTRL=0x80", 0, ""),
        ("0xce=0", 1, "MSR_PLATFORM_INFO is read-only"),
        ("0x1a2.TemperatureTarget=90", 0, "TemperatureTarget is read-only"),
        ("0x610.PowerLimit1=1", 1 << 63, "locked until the next reset, since its Lock is set"),
        ("0x610.Lock=1", 0, "cannot be undone: it locks"),
        ("0xe2.C_StateLimit=1", 0x8000, "CFGLock"),
        ("0xe2.25=1", 0x8000, ""),
        ("PM_ENABLE=1", 0, "holds until the next reset"),
        ("0x19c.ThermalStatusLog=0", 2, "only the CPU can set it"),
        ("PRED_CMD=1", 0, "gives a command"),
        ("0x10=0", 5, "counts by itself"),
    ] {
        let change = catalogue.changes(text).unwrap().remove(0);
        let new = old & !change.mask() | change.bits(machine).unwrap();
        let found = change.objection(old, new, true).map_or(String::new(), |it| it.to_string());
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{text}: {found}"
        );
    }
}

const USERS_FILE: &str = "\
# Gracemont's stream prefetcher
register 0x1320 L2_STREAM scope=module
field 24:20 MaxDistance
field 43 LlcDisable
cpus AuthenticAMD
register 0x1320 NOT_HERE
cpus GenuineIntel-6-50..5F
amend MISC_FEATURE_CONTROL
field 7 Mystery values=0:calm,1:wild
setting llc !L2_STREAM.LlcDisable
";

#[test]
fn a_user_adds_registers_however_the_file_was_saved() {
    let saved = format!("\u{feff}{}", USERS_FILE.replace('\n', " \r\n\r\n").replace(' ', "\t"));
    for text in [USERS_FILE, &saved, &USERS_FILE.replace('\n', "\r"), &USERS_FILE.to_uppercase()] {
        let mut catalogue = catalogue(SKYLAKE_X);
        catalogue.add_file(text).unwrap();
        assert_eq!(bits(&catalogue, "llc=off"), Ok((0x1320, 1 << 43, 1 << 43)));
        assert_eq!(bits(&catalogue, "0x1a4.mystery=wild"), Ok((0x1a4, 0x80, 0x80)));
    }
}

#[test]
fn a_bad_file_names_its_line_and_changes_nothing() {
    for (line, expected) in [
        ("register 1320 X", "no address"),
        ("register 0x1 A\u{1b}B", "`A\\u{1b}B` is no name"),
        ("field 3:4 X", "the higher first"),
        ("field 3 X unit=furlongs", "no unit"),
        ("field Absent access=ro", "has no field"),
        ("amend NOTHING", "no register"),
        ("setting x !FIRST", "cannot be inverted"),
        ("cpus skylake", "names no CPUs"),
        ("regster 0x1 X", "expected `register"),
    ] {
        let mut catalogue = catalogue(SKYLAKE_X);
        let message =
            catalogue.add_file(&format!("register 0x1320 FIRST\n{line}")).unwrap_err().to_string();
        assert!(message.starts_with("line 2: ") && message.contains(expected), "{message}");
        assert!(catalogue.named("FIRST").is_none());
    }
}

#[test]
fn a_pattern_covers_the_whole_name() {
    for (pattern, fits) in
        [("abc", true), ("A*", true), ("*b*", true), ("a*c", true), ("ab", false), ("ab*bc", false)]
    {
        assert_eq!(matches_pattern(pattern, "ABC"), fits, "{pattern}");
    }
}
