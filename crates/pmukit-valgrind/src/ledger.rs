//! Checking the dumps against the log, so that a sum is given only if it holds all work once.

use pmukit_core::{Cause, Failure};

use crate::dumps::{Costs, Dumps};
use crate::lines::Lines;
use crate::log::Log;

/// All that Valgrind has said about one command.
#[derive(Debug, Default)]
pub struct Ledger {
    pub(crate) log: Log,
    log_lines: Lines,
    dumps: Dumps,
    dump_lines: Lines,
}

impl Ledger {
    /// Takes the next piece of the log.
    pub fn feed_log(&mut self, bytes: &[u8]) {
        self.log_lines.feed(bytes, |line| self.log.line(line));
    }

    /// Takes the next piece of the dumps.
    pub fn feed_dumps(&mut self, bytes: &[u8]) {
        self.dump_lines.feed(bytes, |line| self.dumps.line(line));
    }

    /// The whole command's costs, or why they are not known.
    pub fn costs(&self) -> Result<Costs, Failure> {
        let Self { log, dumps, .. } = self;
        let unseen = |call: &str, effect: &str| {
            let message = format!(
                "the command made {call} where Valgrind could not see it coming, so {effect}"
            );
            Failure::new(Cause::Escaped, message)
                .with_remedy("it must go through a C library whose symbols are not stripped")
        };
        if log.processes == 0 {
            Err(Failure::new(Cause::TargetGone, "Valgrind did not start the command"))
        } else if let Some(process) = log.unfinished() {
            Err(unfinished(format_args!("process {}", process.0)))
        } else if log.dumps != dumps.count || dumps.count < log.processes {
            let message = format!(
                "Valgrind wrote {} sets of counts, and {} could be read",
                log.dumps, dumps.count
            );
            Err(Failure::new(Cause::System, message))
        } else if log.lost_at_exec {
            Err(unseen("an exec", "the work before it was lost"))
        } else if dumps.clean_forks != log.processes - 1 {
            Err(unseen("a fork", "the work before it would count twice"))
        } else {
            Ok(dumps.costs)
        }
    }
}

pub(crate) fn unfinished(process: impl std::fmt::Display) -> Failure {
    let message = format!(
        "{process} was still running or had been killed, and Valgrind gives its counts only at its end"
    );
    Failure::new(Cause::Escaped, message)
        .with_remedy("let the command finish, and make it wait for its children")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORK: &str = "--dump-before=_Fork";
    const EXEC: &str = "--dump-before=execve";
    const END: &str = "Program termination";

    /// Writes what Valgrind 3.19 does.
    #[derive(Default)]
    struct Run {
        log: String,
        dumps: String,
    }

    impl Run {
        fn banner(mut self, id: u32) -> Self {
            self.log += &format!("=={id}== Command: x\n=={id}== Parent PID: 1\n=={id}== \n");
            self
        }

        /// A dump of ten instructions for each block.
        fn dump(mut self, id: u32, part: u32, (start, end): (u64, u64), trigger: &str) -> Self {
            self.log += &format!("--{id}-- Start dumping at BB {end} ({trigger})...\n");
            if trigger == END {
                self.log += &format!("=={id}== Collected : 1\n");
            }
            self.dumps += &format!(
                "\npart: {part}\n\ndesc: Timerange: Basic block {start} - {end}\ndesc: Trigger: {trigger}\n\n\
                 positions: line\nevents: Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw Bc Bcm Bi Bim\n\
                 summary: {0} 2\n\nfn=(1) main\n0 {0} 2\n\ntotals: {0} 2\n",
                10 * (end - start)
            );
            self
        }

        fn instructions(&self) -> Result<u64, String> {
            let mut ledger = Ledger::default();
            self.log.as_bytes().chunks(7).for_each(|piece| ledger.feed_log(piece));
            self.dumps.as_bytes().chunks(7).for_each(|piece| ledger.feed_dumps(piece));
            ledger.costs().map(|costs| costs[0]).map_err(|failure| failure.to_string())
        }

        #[track_caller]
        fn is_refused(&self, reason: &str) {
            let found = self.instructions().unwrap_err();
            assert!(found.contains(reason), "{found}");
        }
    }

    fn forked() -> Run {
        Run::default().banner(5).dump(5, 1, (0, 100), FORK).banner(6)
    }

    fn alone() -> Run {
        Run::default().banner(5).dump(5, 1, (0, 100), END)
    }

    #[test]
    fn work_before_and_after_a_fork_and_an_exec_adds_up() {
        let child = forked().dump(6, 1, (100, 120), EXEC).banner(6).dump(6, 1, (0, 3), END);
        assert_eq!(child.dump(5, 2, (100, 500), END).instructions(), Ok(5230));
    }

    #[test]
    fn work_that_is_lost_or_doubled_gives_no_count() {
        Run::default().is_refused("did not start");
        forked().dump(5, 2, (100, 500), END).is_refused("process 6 was still running");
        forked()
            .banner(6)
            .dump(6, 1, (0, 3), END)
            .dump(5, 2, (100, 500), END)
            .is_refused("an exec");
        let threaded = Run::default().banner(5).dump(5, 1, (0, 100), "--dump-before=clone");
        let forked = threaded.dump(5, 2, (100, 107), "--dump-after=clone").banner(6);
        forked.dump(6, 1, (107, 900), END).dump(5, 3, (107, 900), END).is_refused("a fork");
    }

    #[test]
    fn a_header_that_another_process_tore_gives_no_count() {
        for (whole, torn) in [
            ("summary: 1000 2\n", "summary: 100 5 2\nfn=(2)\n"),
            ("summary: 1000 2\n", "summary: 10fn=(2)\n"),
            ("positions: line\n", "positions: l0 5\n0 7\nine\n"),
            (" Bim\n", "\n"),
        ] {
            let mut run = alone();
            run.dumps = run.dumps.replace(whole, torn);
            run.is_refused("1 sets of counts, and 0");
        }
    }

    #[test]
    fn a_crash_of_valgrind_is_a_failure() {
        let mut ledger = Ledger::default();
        ledger.feed_log(
            b"Callgrind: threads.c:247 (vgCallgrind_post_signal): Assertion 'x' failed.\n",
        );
        assert!(ledger.log.failure.unwrap().to_string().starts_with("Valgrind crashed"));
    }

    #[test]
    fn a_command_that_looks_like_a_dump_adds_nothing() {
        let mut run = alone();
        run.dumps.insert_str(0, "cmd:  echo\nsummary: 99\n\npart: 1\nsummary: 99\n\n");
        assert_eq!(run.instructions(), Ok(1000));
    }
}
