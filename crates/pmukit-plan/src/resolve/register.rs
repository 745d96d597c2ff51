//! `msr/REGISTER/`: any register or field as an event, for back ends that read registers.

use pmukit_core::{
    Field, Following, FreeRunning, MeteredRegister, RegisterBits, Relation, Source, SourceKind,
    Unit,
};
use pmukit_events::strings::{Spec, Term};
use pmukit_registers::{Access, Error, Unit as Measure};

use super::{EventError, EventErrorKind as Kind, Found, terms};
use crate::Target;

/// `None` if the first of `selecting` names no register, so that it may be the kernel's.
pub(super) fn find(
    target: &Target,
    spec: &Spec<'_>,
    selecting: &[Term<'_>],
) -> Option<Result<Found, EventError>> {
    let (first, rest) = selecting.split_first().filter(|(first, _)| first.value().is_none())?;
    let name = first.key();
    let listed = target.kernel_pmu("msr").and_then(|pmu| terms::alias_source(&pmu, name.as_str()));
    let catalogue = target.catalogue();
    catalogue.registers().next()?;
    let (register, field) = match catalogue.place(name.as_str()) {
        Ok(place) => place,
        Err(_) if listed.is_some() => return None,
        Err(error) => {
            let kind = if matches!(error, Error::Unknown { .. }) {
                Kind::UnknownEvent
            } else {
                Kind::Malformed
            };
            return Some(Err(name.error(kind, error)));
        }
    };
    let found = || {
        if register.has_side_effect || register.access == Access::WriteOnly {
            return Err(
                name.error(Kind::Unavailable, format_args!("{register} is not safe to read"))
            );
        }
        // A register that is all one count, as energy is, has that field's unit.
        let field = field.as_ref().or(register
            .fields
            .first()
            .filter(|_| register.counts.is_some() && register.fields.len() == 1));
        let whole = Field::bits("", register.counts.map_or(63, |width| width.bits() - 1), 0);
        let bits = field.map_or(whole, |field| field.bits);
        let counts = register.counts.is_some() && bits.low() == 0;
        let following = match rest {
            [] if counts => Following::Slow,
            [] => Following::Sampled,
            [term]
                if term.value().is_none() && term.key().as_str().eq_ignore_ascii_case("count") =>
            {
                if counts {
                    Following::Slow
                } else {
                    Following::Fast
                }
            }
            [term]
                if term.value().is_none() && term.key().as_str().eq_ignore_ascii_case("sample") =>
            {
                Following::Sampled
            }
            [.., term] => {
                return Err(term.key().error(
                    Kind::UnknownModifier,
                    "a register takes `count` or `sample`, and no more",
                ));
            }
        };
        let mut metered =
            MeteredRegister::new(RegisterBits::new(register.address, bits), following);
        metered.sharing = register.sharing;
        let is_sampled = following == Following::Sampled;
        let linear = field
            .and_then(|field| field.linear())
            .filter(|it| is_sampled || !matches!(it.reference, Some((Relation::Below, _))));
        metered.reference = linear.and_then(|linear| linear.reference);
        metered.valid = linear.and_then(|linear| linear.valid);
        let step = match metered.reference {
            _ if is_sampled => 1e-3,
            Some((Relation::Halved, _)) => 1.0 / (1_u64 << 32) as f64,
            _ => 1.0,
        };
        let unit = match linear {
            Some(linear) if linear.unit == Measure::Joules => Some((linear.step, "Joules")),
            Some(linear) => Some((linear.step, linear.unit.symbol())),
            None => is_sampled.then_some((1.0, "mean")),
        };
        // perf_event can count the few that the kernel lists.
        let listed = listed.filter(|_| !is_sampled && unit.is_none());
        let mut source =
            listed.map_or(Source::new("msr".into(), SourceKind::Other), |(source, _)| source);
        source.free_running = Some(FreeRunning::Register(metered));
        let unit = unit.map(|(worth, name)| Unit { scale: worth * step, name: name.into() });
        Ok(Found { unit, ..Found::new(source, spec.with_common_terms().modifiers()?) })
    };
    Some(found())
}
