//! Encoding, reading and loading, each beside a peer.

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use pmukit_benches::encoding::{CPU, KINDS, Strings};
use pmukit_benches::intel_json;
use pmukit_benches::libpfm::Libpfm;

fn compare(
    criterion: &mut Criterion,
    name: &str,
    mut ours: impl FnMut(),
    (peer, mut theirs): (&str, impl FnMut()),
) {
    let mut group = criterion.benchmark_group(name);
    group.bench_function("pmukit", |bencher| bencher.iter(&mut ours));
    group.bench_function(peer, |bencher| bencher.iter(&mut theirs));
    group.finish();
}

fn encoding(criterion: &mut Criterion) {
    #[allow(unsafe_code)]
    // SAFETY: this runs first, on the program's only thread.
    let libpfm = match unsafe { Libpfm::load(CPU) } {
        Ok(libpfm) => libpfm,
        Err(error) => return println!("skipped: {error}"),
    };
    for (kind, events) in KINDS {
        let strings = Strings::new(&libpfm, events).unwrap();
        let name = format!("encode {} strings, {kind}", events.len());
        compare(criterion, &name, || strings.ours(), ("libpfm4", || strings.theirs()));
    }
}

fn reading(criterion: &mut Criterion) {
    #[cfg(target_os = "linux")]
    {
        use pmukit_benches::reading::{BareGroup, OurGroup};
        if let (Ok(mut ours), Ok(bare)) = (OurGroup::open(), BareGroup::open()) {
            return compare(criterion, "read a group", || ours.read(), ("read", || bare.read()));
        }
    }
    println!("skipped: no perf_event");
}

fn loading(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.json");
    intel_json::write_repeated(&intel_json::stand_in().unwrap(), 1, &path).unwrap();
    let ours = || assert_ne!(intel_json::load(&path).unwrap(), 0);
    let untyped = || {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(&path).unwrap()).unwrap();
    };
    compare(criterion, "load Intel's format", ours, ("serde_json::Value", untyped));
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = encoding, reading, loading
}
criterion_main!(benches);
