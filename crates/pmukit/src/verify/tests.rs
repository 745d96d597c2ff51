use super::*;

fn verdict(event: &'static str, path: Path, lengths: Result<[u64; 2], Cause>) -> Verdict {
    let expected = 4_000_000;
    let counted = lengths.map(|lengths| Counted::from_lengths(lengths, expected));
    let check = Check {
        backend: BackendKind::Perf,
        core_type: "cpu".into(),
        path,
        event,
        expected,
        tolerance: path.tolerance(expected),
        counted: counted.map_err(|cause| Failure::new(cause, "")),
    };
    check.verdict()
}

#[test]
fn interrupts_are_tolerated_and_a_wrong_counter_is_not() {
    let read = |lengths| verdict("instructions:u", Path::SystemCall, Ok(lengths));
    assert_eq!(read([4_000_090, 8_000_090]), Verdict::Passed);
    assert_eq!(read([4_000_091, 8_000_095]), Verdict::Passed);
    for wrong in [[0, 0], [2_000_040, 4_000_040], [4_000_090, 8_004_090], [3_000_000, 7_000_000]] {
        assert_eq!(read(wrong), Verdict::Failed, "{wrong:?}");
    }
    let command = verdict("instructions:u", Path::Command, Ok([5_200_000, 9_196_000]));
    assert_eq!(command, Verdict::Passed);
}

#[test]
fn a_refusal_fails_only_where_the_machine_should_count() {
    let refused = |event, cause| verdict(event, Path::SystemCall, Err(cause));
    assert_eq!(refused("instructions:u", Cause::NoPmu), Verdict::Skipped);
    assert_eq!(refused("instructions:u", Cause::Paranoid), Verdict::Skipped);
    assert_eq!(refused("branches:u", Cause::NoSuchEvent), Verdict::Skipped);
    assert_eq!(refused("instructions:u", Cause::NoSuchEvent), Verdict::Failed);
    assert_eq!(refused("branches:u", Cause::System), Verdict::Failed);
}
