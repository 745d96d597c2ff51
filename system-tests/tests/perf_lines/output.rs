//! Flags that choose what is written, and where.

use pmukit_system_tests::skip;

use crate::{assert_faults, both, first_counts, need_perf};

const COUNT: &str = "-e faults:u $WORK touch 3000";

#[test]
fn null_gives_only_the_times_host_only() {
    need_perf!();
    for run in both("$TOOL stat -n -x@ true") {
        assert!(run.rows().is_empty(), "{}", run.text);
    }
    for run in both("$TOOL stat --null $WORK spin 500000000 sleep 200") {
        let seconds = |label: &str| {
            let line = run.text.lines().find(|line| line.contains(label)).expect(&run.text);
            line.split_whitespace().next().unwrap().parse::<f64>().unwrap()
        };
        let [wall, user, system] = [" elapsed", " user", " sys"].map(seconds);
        assert!(user > system && wall > user + system + 0.15, "{}", run.text);
    }
}

#[test]
fn verbose_gives_the_unscaled_count_and_the_times_host_only() {
    need_perf!();
    let counts = both(&format!("$TOOL stat -v -x@ {COUNT}")).map(|run| {
        let line = run.text.lines().filter_map(|line| line.strip_prefix("faults:u: ")).next_back();
        let words: Vec<_> = line.expect(&run.text).split(' ').collect();
        let row = &run.rows()[0];
        assert_eq!(words, [row[0], row[3], row[3]]);
        words[0].parse().unwrap()
    });
    assert_faults(counts, 3000);
}

#[test]
fn quiet_leaves_only_the_commands_output_and_status_host_only() {
    need_perf!("--quiet -e faults:u");
    for run in both("$TOOL stat --quiet -e faults:u sh -c 'echo ran; exit 3'; echo $?") {
        assert_eq!(run.text, "ran\n3\n");
    }
}

#[test]
fn log_fd_takes_the_results_host_only() {
    need_perf!();
    let script = format!(
        "echo first >log; $TOOL stat -x@ --log-fd 7 --append {COUNT} 7>>log 2>/dev/null; cat log"
    );
    let runs = both(&script);
    assert!(runs.iter().all(|run| run.text.starts_with("first\n")), "{runs:?}");
    assert_faults(first_counts(&runs), 3000);
    assert!(both("$TOOL stat --log-fd 7 -e faults:u true 7>&-").iter().all(|run| !run.succeeded));
}

#[test]
fn big_numbers_can_be_plain_host_only() {
    need_perf!();
    for (flags, commas) in [("-B", true), ("--no-big-num", false), ("--no-big-num --big-num", true)]
    {
        let runs = both(&format!("$TOOL stat {flags} {COUNT}"));
        assert_faults(runs.each_ref().map(|run| run.number_before("faults:u")), 3000);
        // perf's separator is the locale's, and this locale has none.
        assert_eq!(runs[1].text.contains(" 3,"), commas, "{}", runs[1].text);
    }
    assert!(both(&format!("$TOOL stat -B -x@ {COUNT}")).iter().all(|run| !run.succeeded));
}

#[test]
fn metric_only_has_a_header_and_a_row_of_values() {
    const LOOP: &str = concat!(env!("OUT_DIR"), "/loop");
    let guest = std::env::var("PMUKIT_GUEST_CPU").ok();
    // On the other machines perf has a column for each type of core, or cannot count.
    if guest.as_ref().is_some_and(|cpu| cpu != "skylake") {
        return;
    } else if guest.is_none() {
        skip!("needs a steady PMU: run `cargo xtask vm bochs`");
    }
    let runs = both(&format!("$TOOL stat -x@ --metric-only -e instructions:u,cycles:u {LOOP}"));
    // perf 6.12 leaves its header empty for these events.
    assert_eq!(runs[1].rows()[0], ["insn/cycle  ipc", ""]);
    let [perfs, ours] = runs.map(|run| {
        let values = run.rows().pop().expect(&run.text);
        assert_eq!(values.last(), Some(&""));
        values[0].parse::<f64>().unwrap()
    });
    assert!(ours > 0.0 && (perfs - ours).abs() < 0.011, "{perfs} and {ours}");
}
