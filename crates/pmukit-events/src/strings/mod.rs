//! Event strings in the dialects of perf, libpfm, OProfile, pmcstat and LIKWID.
//!
//! [`parse`] splits a list into [`Spec`]s, [`Spec::lookup`] turns one into a
//! [`Request`](pmukit_core::Request) for an encoder, and a [`Printer`] goes back. [`request`] does the first two steps
//! at once. A table's name with masks and modifiers takes nothing from the heap.
//!
//! ```
//! use pmukit_core::table::TableBuilder;
//! use pmukit_core::{CounterSet, Event, Family, Pmu, Privilege, Route};
//! use pmukit_events::strings::{Printer, Syntax, parse};
//!
//! let pmu = Pmu::new("demo".into(), Family::Intel { version: 4 }, CounterSet::first(4, 3));
//! let mut builder = TableBuilder::new();
//! builder.add(Event::new("UOPS_ISSUED.ANY", Route::new(0x0e, 0x01).into()));
//! let table = builder.build();
//!
//! let spec = parse("UOPS_ISSUED:ANY:c=1:i:u", Syntax::Pfm).single()?;
//! let (request, _) = spec.lookup(&pmu, &table)?;
//! assert_eq!((request.selection.filter.threshold, request.privilege), (1, Privilege::USER));
//!
//! let printer = Printer::new(Syntax::Perf, &pmu, &table);
//! let text = printer.request(&request, &Default::default(), &mut CounterSet::default());
//! assert_eq!(text.as_deref(), Some("uops_issued.any/cmask=1,inv/u"));
//! # Ok::<(), pmukit_events::strings::EventError>(())
//! ```

mod apply;
mod breakpoint;
mod builtin;
mod combine;
mod error;
mod likwid;
mod masks;
mod modifiers;
mod numeric_mask;
mod ocount;
mod operf;
mod perf;
mod pfm;
mod pmcstat;
mod print;
mod quick;
mod reader;
mod spec;
mod syntax;
mod word;

pub use builtin::Builtin;
pub use error::{EventError, EventErrorKind};
pub use masks::find_loosely;
pub use modifiers::Modifiers;
pub use perf::Term;
pub use print::Printer;
pub use quick::{quick_request, request};
pub use spec::{Spec, Specs, parse};
pub use syntax::{ParseSyntaxError, Syntax};
pub use word::Word;
