//! A criterion benchmark that counts instructions, or page faults on a machine without a PMU.

use criterion::Criterion;
use pmukit_criterion::Event;

fn main() {
    // `Event::whole_process` would count a thread pool's work too.
    let open = |name| Event::new(name).inspect_err(|error| eprintln!("{error}")).ok();
    let Some(event) = open("instructions:u").or_else(|| open("page-faults:u")) else {
        return eprintln!("skipped: this machine counts neither event");
    };
    // criterion files its baselines by name alone, so the name must say what was counted.
    let name = event.name();
    let mut criterion =
        Criterion::default().with_measurement(event).sample_size(10).configure_from_args();
    criterion.benchmark_group(name).bench_function("fill 40 MiB", |bencher| {
        bencher.iter(|| vec![1_u8; 40 << 20]);
    });
    criterion.final_summary();
}
