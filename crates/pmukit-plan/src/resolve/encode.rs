//! The short way from one event string to the fields of a `perf_event_attr`.

use alloc::vec::Vec;

use pmukit_core::{Family, PerfEncoding, Privilege, Request, ResolvedEvent};
use pmukit_events::strings::{Builtin, Modifiers, Spec, parse, quick_request};

use super::cores::{self, CoreSet};
use super::{EventError, EventErrorKind as Kind, Syntax};
use crate::Target;

/// What asks Linux for one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encoding {
    /// `type` and the `config` words.
    pub perf: PerfEncoding,
    /// The levels that count. The others are the `exclude_` flags.
    pub privilege: Privilege,
    /// Whether guests count.
    pub virtualization: pmukit_core::Virtualization,
    /// The sampling period that the string named.
    pub period: Option<core::num::NonZeroU64>,
    /// The sampling frequency that the string named, in hertz.
    pub frequency: Option<core::num::NonZeroU64>,
    /// perf's other modifiers.
    pub options: pmukit_core::PerfOptions,
}

impl Encoding {
    #[inline]
    fn new(perf: PerfEncoding, privilege: Privilege, modifiers: &Modifiers) -> Self {
        Self {
            perf,
            privilege,
            virtualization: modifiers.virtualization(),
            period: modifiers.period(),
            frequency: modifiers.frequency(),
            options: modifiers.options(),
        }
    }
}

impl Target {
    /// The encoding of one event, for use with any binding of `perf_event_open`. A name from the
    /// table or a generic name, with any masks and modifiers, takes nothing from the heap.
    ///
    /// An event that is the sum over several PMUs has no one encoding, and is an error here: on a
    /// hybrid part, write `cpu_core/cycles/` or `adl_glc::EVENT`, or use [`Target::resolve`].
    ///
    /// ```
    /// use pmukit_plan::{Target, resolve::Syntax};
    ///
    /// let encoding = Target::named("skx")?.encode("UOPS_ISSUED:ANY:c=1:i:u", Syntax::Pfm)?;
    /// assert_eq!((encoding.perf.config, encoding.privilege.to_string()), (0x180010e, "u".into()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn encode(&self, event: &str, syntax: Syntax) -> Result<Encoding, EventError> {
        if let [core] = self.cores()
            && core.pmu.family != Family::Other
        {
            let mut request = Request::default();
            let is_own = |prefix: &str| cores::is_called(self, prefix);
            if quick_request(event, syntax, &core.pmu, &core.table, is_own, &mut request).is_some()
                && let Ok(Some(perf)) = core.perf_for(&request)
            {
                return Ok(Encoding::new(perf, request.privilege, &Modifiers::default()));
            }
        }
        self.encode_parsed(event, syntax)
    }

    #[inline(never)]
    fn encode_parsed(&self, event: &str, syntax: Syntax) -> Result<Encoding, EventError> {
        let named = parse(event, syntax).single().ok().and_then(|spec| self.encode_named(&spec));
        named.map_or_else(|| self.encode_any(event, syntax), Ok)
    }

    /// Whatever is unusual or wrong is left to [`Self::encode_any`].
    #[inline]
    fn encode_named(&self, spec: &Spec<'_>) -> Option<Encoding> {
        let cores = CoreSet::for_prefix(self, spec).ok().filter(|_| spec.terms().is_none())?;
        let mut chosen = cores.of(self);
        let (index, core) = chosen.next().filter(|_| chosen.next().is_none())?;
        match spec.builtin(&core.table) {
            _ if core.pmu.family == Family::Other => None,
            None => {
                let (request, modifiers) = &spec.lookup(&core.pmu, &core.table).ok()?;
                Some(Encoding::new(core.perf_for(request).ok()??, request.privilege, modifiers))
            }
            Some(event @ Builtin::Software(_)) => {
                let modifiers = spec.modifiers().ok()?;
                Some(Encoding::new(
                    event.perf_encoding()?,
                    modifiers.privilege().unwrap_or_default(),
                    &modifiers,
                ))
            }
            builtin => {
                let share = cores::named(self, index, spec, builtin).ok()?;
                let privilege = share.modifiers.privilege().or(share.coded_privilege);
                Some(Encoding::new(share.perf?, privilege.unwrap_or_default(), &share.modifiers))
            }
        }
    }

    #[cold]
    fn encode_any(&self, text: &str, syntax: Syntax) -> Result<Encoding, EventError> {
        let (event, perf) = self.resolve_one(text, syntax)?;
        Ok(Encoding::new(perf, event.privilege.unwrap_or_default(), &(&event).into()))
    }

    /// An event that has one source, with that source's encoding.
    pub(super) fn resolve_one(
        &self,
        text: &str,
        syntax: Syntax,
    ) -> Result<(ResolvedEvent, PerfEncoding), EventError> {
        let events = self.resolve(text, syntax)?;
        let word = parse(text, syntax).single()?.text();
        let [event] = &events[..] else {
            let message = format_args!("{word} is a sum of events, and has no one encoding");
            return Err(word.error(Kind::Ambiguous, message));
        };
        if let Some(failure) = &event.unavailable {
            return Err(word.error(Kind::Unavailable, failure));
        }
        let [source] = event.sources.as_slice() else {
            let pmus: Vec<_> = event.sources.iter().map(|source| &*source.pmu).collect();
            let message =
                format_args!("{word} has an encoding on each of {}; name one", pmus.join(", "));
            return Err(word.error(Kind::Ambiguous, message));
        };
        let perf = source.perf.ok_or_else(|| {
            word.error(Kind::Unavailable, format_args!("Linux has no number for {word} here"))
        })?;
        Ok((event.clone(), perf))
    }
}
