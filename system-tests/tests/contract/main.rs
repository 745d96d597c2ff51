//! One contract, written once against the facade, that every back end must meet.
//!
//! perf_event runs on the real kernel; the others run on the simulator and on stand-ins for their
//! drivers.

#![cfg(target_os = "linux")]

mod clauses;
#[cfg(target_arch = "x86_64")]
mod msr_particulars;
mod perf_event;
#[cfg(target_arch = "x86_64")]
mod stand_ins;

use pmukit::{Builder, Scope};

/// A back end, with a machine on which work of a known size can be done.
trait Rig: Sized {
    /// Counts one for each unit of [`Rig::work`].
    const WORK: &str;
    /// Counts less than a tenth as many.
    const QUIET: &str;
    /// Takes a general counter, if anything does here.
    const CROWDING: Option<&str>;
    /// The amount of work in one step.
    const UNIT: u64;
    /// How much the test's own bookkeeping may add to a count.
    const SLACK: u64;

    /// The rig, or why it cannot be had here.
    fn new() -> Result<Self, String>;
    /// A builder with the back end and its target, and no scope.
    fn builder(&self) -> Builder;
    /// Does user-mode work as the caller.
    fn work(&self, amount: u64);
    /// Someone else, and what makes them do `amount` of work once.
    fn other(&self, amount: u64) -> (Scope, Box<dyn FnOnce() + '_>);
    /// Calls `start` in such a way that it fails midway. `None` if nothing can make it fail.
    fn sabotaged<T>(&self, start: impl FnOnce() -> T) -> Option<T>;
    /// Whether nothing is held any more.
    fn is_clean(&self) -> bool;
}

/// Makes a test of each clause for `$rig`.
macro_rules! contract {
    ($module:ident: $rig:ty) => {
        $crate::contract!(
            $module: $rig,
            counts_only_between_start_and_stop,
            reset_write_and_accumulate_work_running_or_stopped,
            measure_counts_its_closure_alone,
            results_come_in_the_order_asked,
            events_are_added_and_removed_while_stopped,
            a_clash_is_explained_and_changes_nothing,
            privilege_changes_for_the_set_and_for_one_event,
            attach_and_detach_change_who_is_counted,
            what_it_cannot_do_is_an_error,
            a_failed_start_leaks_nothing
        );
    };
    ($module:ident: $rig:ty, $($clause:ident),+) => {
        mod $module {
            use super::*;
            $(
                #[test]
                fn $clause() {
                    match <$rig as $crate::Rig>::new() {
                        Ok(rig) => $crate::clauses::$clause(&rig),
                        Err(reason) => pmukit_system_tests::skip!("{reason}"),
                    }
                }
            )+
        }
    };
}
use contract;
