//! The flags of perf that pmukit lacks, so that an old script is told so by name.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::problem::Problem;

/// Flags, separated by spaces, and what to do instead if there is something.
type Lacking = &'static [(&'static str, &'static str)];

/// One name with two meanings.
pub(crate) const TABLE: &str =
    "here --table takes an event file; for perf's list of each run's time, use --json";

const STAT: Lacking = &[
    ("--pfm-events", "give the events to -e, with `--syntax pfm`"),
    ("-g --group", "put the events in braces, as in `-e '{cycles,instructions}'`"),
    ("-S --sync", "use `--pre sync`"),
    ("--topdown --td-level", "use `-M topdown`"),
    ("--for-each-cgroup", "name the event once for each, as in `-e cycles,cycles -G a,b`"),
    ("--no-scale", "-v, --csv and --json give the unscaled counts too"),
    ("--per-cache --per-cluster", "-A shows each CPU, and --per-die each die"),
    ("--no-merge --hybrid-merge", "an event has one sum, with the share of each type of core"),
    ("--cputype", "name the type in the event, as in `cpu_atom/cycles/`"),
    ("--summary --no-csv-summary", "with -I, the text and --json end with the totals"),
    ("--table", TABLE),
    ("--interval-clear", "--plot draws the intervals"),
    (
        "-T --transaction -b --bpf-prog --bpf-counters --bpf-attr-map --filter --iostat \
         --metric-no-group --metric-no-merge --metric-no-threshold --percore-show-thread \
         --record-tpebs --smi-cost",
        "",
    ),
];

const RECORD: Lacking = &[
    ("--pfm-events", "give the events to -e, with `--syntax pfm`"),
    ("-u --uid", "give that user's processes to -p"),
    ("-s --stat --per-thread", "`pmukit report --by thread` divides any profile"),
    ("-n --no-samples", "`pmukit stat` counts without samples"),
    ("-r --realtime", "start pmukit with `chrt`"),
    ("--compression-level", "a profile is always compressed"),
    ("--vmlinux --kcore", "the kernel's names come from /proc/kallsyms"),
    ("--debuginfod", "give a folder of debug files to --debug-dir"),
    ("--user-callchains --kernel-callchains", "an event with :u or :k has only those callers"),
    (
        "-T --timestamp --no-timestamp --timestamp-boundary --sample-cpu --sample-identifier \
         -d --data --phys-data --data-page-size --code-page-size -R --raw-samples -W --weight \
         --transaction -I --intr-regs --user-regs --running-time -k --clockid",
        "a profile holds sums for each stack, and no single samples",
    ),
    (
        "--switch-output --switch-output-event --switch-max-files --max-size --overwrite \
         --timestamp-filename",
        "a profile grows with the distinct stacks, not with time",
    ),
    (
        "--filter --exclude-perf --no-buffering -G --cgroup --all-cgroups --namespaces -b \
         --branch-any -j --branch-filter -S --snapshot --aux-sample --proc-map-timeout \
         --switch-events --buildid-all --buildid-mmap --aio --affinity --mmap-flush --synth \
         --tail-synthesize --num-thread-synthesize --threads --off-cpu --setup-filter --group \
         --no-bpf-event --clang-path --clang-opt",
        "",
    ),
];

/// As in perf, a later flag replaces an earlier one, except where both may have been meant.
pub(crate) fn let_last_win(arg: clap::Arg) -> clap::Arg {
    let id = arg.get_id().clone();
    let is_single = matches!(arg.get_action(), clap::ArgAction::Set | clap::ArgAction::SetTrue);
    let may_add_up = ["cpu", "pre", "post", "table", "syntax"].contains(&id.as_str());
    if is_single && !may_add_up { arg.overrides_with(id) } else { arg }
}

/// The refusal for `usage`, if it is about a flag that perf's `command` has.
pub(crate) fn refusal(command: &str, usage: &clap::Error) -> Option<Problem> {
    let lacking = match command {
        "stat" => STAT,
        "record" => RECORD,
        _ => return None,
    };
    let flag = match (usage.kind(), usage.get(ContextKind::InvalidArg)?) {
        (ErrorKind::UnknownArgument, ContextValue::String(flag)) => flag,
        (ErrorKind::InvalidValue, ContextValue::String(flag)) if flag.starts_with("--table ") => {
            "--table"
        }
        _ => return None,
    };
    let find = |flag: &str| lacking.iter().find(|(flags, _)| flags.split(' ').any(|it| it == flag));
    // perf takes `--no-` before any of its flags.
    let negated = flag.strip_prefix("--no-").and_then(|flag| find(&format!("--{flag}")));
    let instead = find(flag).map(|(_, instead)| *instead).or(negated.map(|_| ""))?;
    let problem = Problem::bad_input(format_args!(
        "`{flag}` is a flag of `perf {command}` that pmukit lacks"
    ));
    Some(if instead.is_empty() { problem } else { problem.help(instead) })
}
