//! The flags of perf that pmukit lacks, so that an old script is told so by name.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::problem::Problem;

/// Flags, separated by spaces, and what to do instead if there is something.
type Lacking = &'static [(&'static str, &'static str)];

const RECORD: Lacking = &[
    ("--pfm-events", "give the events to -e, with `--syntax pfm`"),
    ("-u --uid", "give that user's processes to -p"),
    ("-s --stat --per-thread", "`pmukit report --by thread` divides any profile"),
    ("-n --no-samples", "`pmukit stat` counts without samples"),
    ("-r --realtime", "start pmukit with `chrt`"),
    ("--compression-level", "a profile is always compressed"),
    ("--vmlinux --kcore", "the kernel's names come from /proc/kallsyms"),
    ("--debuginfod", "give a folder of debug files to --debug-dir"),
    ("--control", "-D chooses the times to sample"),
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

/// The refusal for `usage`, if it is about a flag that perf's `command` has.
pub(crate) fn refusal(command: &str, usage: &clap::Error) -> Option<Problem> {
    let lacking = match command {
        "record" => RECORD,
        _ => return None,
    };
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) =
        (usage.kind(), usage.get(ContextKind::InvalidArg))
    else {
        return None;
    };
    let (_, instead) = lacking.iter().find(|(flags, _)| flags.split(' ').any(|it| it == flag))?;
    let problem = Problem::bad_input(format_args!(
        "`{flag}` is a flag of `perf {command}` that pmukit lacks"
    ));
    Some(if instead.is_empty() { problem } else { problem.help(instead) })
}
