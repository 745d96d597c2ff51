//! A report as a flame graph, drawn by inferno.

use pmukit_profile::{Inlined, Profile};

use crate::problem::Problem;

#[cfg(feature = "flamegraph")]
pub(super) fn draw(
    profile: &Profile,
    position: usize,
    inlined: Inlined,
) -> Result<Vec<u8>, Problem> {
    use std::io;

    use inferno::flamegraph::color::{MultiPalette, Palette};
    use inferno::flamegraph::{Options, from_reader};

    /// Names repeat in folded text, so a small file can stand for more of it than fits in memory.
    struct Bounded(Vec<u8>);
    impl io::Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.0.len() < 1 << 29 { self.0.write(bytes) } else { Ok(0) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    // inferno adds the weights up unchecked.
    const MOST_WEIGHT: u64 = u64::MAX / 2;
    /// Half the share below which inferno draws no frame.
    const NARROWEST: f64 = 0.000_05;

    let event = &profile.events()[position];
    if event.total.samples == 0 || event.total.weight == 0 {
        return Err(Problem::bad_input(format_args!(
            "there is no sample of {} to draw",
            event.name
        )));
    }
    let mut folded = Bounded(Vec::new());
    if event.total.weight.max(event.total.samples) > MOST_WEIGHT
        || profile.write_folded_above(NARROWEST, position, inlined, &mut folded).is_err()
    {
        return Err(Problem::bad_input("the profile is too large to draw"));
    }

    let mut options = Options::default();
    options.title = super::summary(event);
    options.count_name = match (profile.has_fixed_period(position), &*event.unit) {
        (true, _) => "samples",
        (false, "nanoseconds") => "ns",
        (false, _) => "events",
    }
    .into();
    options.deterministic = true;
    // Light enough for black text, and it tells the standard library from the program.
    options.colors = Palette::Multi(MultiPalette::Rust);
    let mut svg = Vec::new();
    from_reader(&mut options, folded.0.as_slice(), &mut svg)
        .map_err(|error| Problem::bad_input(format_args!("cannot draw the profile: {error}")))?;
    Ok(svg)
}

#[cfg(not(feature = "flamegraph"))]
pub(super) fn draw(_: &Profile, _: usize, _: Inlined) -> Result<Vec<u8>, Problem> {
    Err(Problem::unable("this pmukit was built without its `flamegraph` feature")
        .help("give the output of --folded to a flame graph tool"))
}
