//! Open events: one handle for each thread, all under the same control.

use std::sync::Arc;
use std::time::Duration;

use pmukit_core::sample::{Delivery, Overflow, Sample, SampleLoss};
use pmukit_core::table::EventTable;
use pmukit_core::{Admission, Cause, Failure, Part, Session, SortedMap, Tally};

use crate::admission::{Admitted, Origin};
use crate::diagnosis;
use crate::driver::Driver;
use crate::handle::{Handle, Totals};
use crate::kernel::Errno;
use crate::overflow::{Listener, Ring, Sink, Subscriber};
use crate::plan::{Layout, Planner};

#[derive(Debug)]
pub(crate) struct PerfctrSession {
    driver: Arc<dyn Driver>,
    planner: Planner,
    table: EventTable,
    admitted: Admitted,
    notes: Vec<String>,
    layout: Layout,
    handles: Vec<Handle>,
    /// By request, the event that interrupts and where its samples go.
    sinks: SortedMap<usize, (usize, Sink)>,
    ring: Option<Arc<Ring>>,
    listening: bool,
    /// When counting last started, while it goes on.
    started: Option<Duration>,
    /// The real time spent counting before that, or `None` before the first start.
    elapsed: Option<Duration>,
    /// Room for a read, so that it allocates nothing.
    totals: Totals,
}

fn unsupported(message: &str) -> Failure {
    Failure::new(Cause::Unsupported, message)
}

impl PerfctrSession {
    pub(crate) fn new(
        driver: Arc<dyn Driver>,
        planner: Planner,
        table: EventTable,
        admitted: Admitted,
        handles: Vec<Handle>,
        notes: Vec<String>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            layout: planner.plan(&admitted.requests)?,
            totals: Totals::zero(admitted.requests.len()),
            driver,
            planner,
            table,
            admitted,
            notes,
            handles,
            sinks: SortedMap::default(),
            ring: None,
            listening: false,
            started: None,
            elapsed: None,
        })
    }

    /// The handle, if the calling thread alone is counted.
    fn own_handle(&self) -> Option<&Handle> {
        self.handles.first().filter(|handle| self.handles.len() == 1 && handle.is_own())
    }

    /// Tells the signal handler which slot is which event. The counters must be stopped.
    fn listen(&mut self) -> Result<(), Failure> {
        let listener = self.own_handle().filter(|_| !self.sinks.is_empty()).map(|handle| {
            let subscriber = |(&request, (event, sink)): (&usize, &(usize, Sink))| Subscriber {
                slot: self.layout.slot_of[request],
                event: *event,
                sink: sink.clone(),
            };
            Arc::new(Listener {
                driver: Arc::clone(&self.driver),
                handle: handle.descriptor,
                owner: self.driver.kernel().caller(),
                subscribers: self.sinks.iter().map(subscriber).collect(),
            })
        });
        let wanted = listener.is_some();
        if wanted || self.listening {
            let signal = self.driver.kernel().listen(listener).map_err(|errno| match errno {
                Errno::EBUSY => Failure::new(Cause::Busy, "this program handles SIGIO itself")
                    .with_remedy("leave SIGIO to perfctr's overflows"),
                _ => diagnosis::of_request(format_args!("handle its overflow signal"), errno),
            })?;
            self.layout.control.signal = if wanted { signal } else { 0 };
            self.listening = wanted;
        }
        Ok(())
    }

    /// Makes `overflow` the request's, if the driver would accept that. The counters must be stopped.
    fn configure(
        &mut self,
        event: usize,
        request: usize,
        overflow: Option<Overflow>,
    ) -> Result<(), Failure> {
        let mut requests = self.admitted.requests.clone();
        requests[request].period = overflow.map(|overflow| overflow.period);
        let layout = self.planner.plan(&requests)?;
        let mut sinks = self.sinks.clone();
        match overflow.map(|overflow| self.sink(overflow)).transpose()? {
            Some(sink) => sinks.insert(request, (event, sink)),
            None => sinks.remove(&request),
        };
        let before = (
            std::mem::replace(&mut self.layout, layout),
            std::mem::replace(&mut self.sinks, sinks),
        );
        match self.listen() {
            Ok(()) => self.admitted.requests = requests,
            Err(failure) => {
                (self.layout, self.sinks) = before;
                return Err(failure);
            }
        }
        Ok(())
    }

    fn sink(&mut self, overflow: Overflow) -> Result<Sink, Failure> {
        match overflow.delivery {
            Delivery::Signal(callback) => Ok(Sink::Callback(callback)),
            Delivery::Buffer { call_chains: false } => {
                Ok(Sink::Buffer(Arc::clone(self.ring.get_or_insert_with(|| Arc::new(Ring::new())))))
            }
            _ => Err(unsupported("perfctr's samples have no call chains")),
        }
    }

    /// The request of an event that may interrupt with this period.
    fn interruptible(&self, event: usize, overflow: Option<Overflow>) -> Result<usize, Failure> {
        let mut origins = self.admitted.parts.iter().zip(&self.admitted.origins);
        let request = match origins.find(|(part, _)| part.event == event) {
            Some((_, &Origin::Counter(request))) => request,
            Some(_) => return Err(unsupported("the time-stamp counter cannot interrupt")),
            None => {
                return Err(Failure::new(Cause::Invalid, format!("event {event} is not counted")));
            }
        };
        let Some(overflow) = overflow else { return Ok(request) };
        if self.own_handle().is_none() {
            return Err(unsupported(
                "perfctr signals the counted thread, so a thread can sample only itself",
            ));
        }
        // The driver does not throttle, so a short period can leave the thread no time to run.
        let row = self.admitted.requests[request].event.and_then(|id| self.table.get(id));
        match row.filter(|row| overflow.period.get() < row.minimum_period.into()) {
            Some(row) => Err(Failure::new(
                Cause::Invalid,
                format!("the shortest safe period of {} is {}", row.name, row.minimum_period),
            )),
            None => Ok(request),
        }
    }

    fn real_time(&self) -> Duration {
        let running =
            self.started.map(|started| self.driver.kernel().now().saturating_sub(started));
        self.elapsed.unwrap_or_default() + running.unwrap_or_default()
    }
}

impl Session for PerfctrSession {
    fn admissions(&self) -> &[Admission] {
        &self.admitted.admissions
    }

    fn parts(&self) -> &[Part] {
        &self.admitted.parts
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn start(&mut self) -> Result<(), Failure> {
        if self.started.is_some() {
            return Ok(());
        }
        let now = self.driver.kernel().now();
        let mut handles = self.handles.iter_mut();
        let any_alive =
            handles.try_fold(false, |alive, handle| Ok(handle.start(&self.layout)? | alive));
        match any_alive {
            Ok(false) if !self.handles.is_empty() => Err(Failure::new(
                Cause::TargetGone,
                "every thread that was to be counted has exited",
            )),
            Ok(_) => {
                self.started = Some(now);
                self.elapsed.get_or_insert_default();
                Ok(())
            }
            Err(failure) => {
                let _ = self.stop();
                Err(failure)
            }
        }
    }

    fn stop(&mut self) -> Result<(), Failure> {
        let stops = self.handles.iter_mut().map(|handle| handle.stop(&self.layout));
        // Every thread is tried, whatever happens to the first.
        stops.reduce(Result::and).unwrap_or(Ok(()))?;
        if self.started.is_some() {
            (self.elapsed, self.started) = (Some(self.real_time()), None);
        }
        Ok(())
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.totals.clear();
        for handle in &mut self.handles {
            handle.read(&self.layout, &mut self.totals)?;
        }
        let Totals { ticks, ref requests, disturbances } = self.totals;
        let thread_time =
            self.driver.description().nanoseconds(ticks).filter(|_| self.planner.counts_time());
        let time = thread_time.unwrap_or_else(|| self.real_time().as_nanos() as u64);
        for (tally, origin) in tallies.iter_mut().zip(&self.admitted.origins) {
            *tally = Tally::new(ticks, time, time);
            tally.on_counter = self.elapsed.is_some();
            if let Origin::Counter(request) = *origin {
                (tally.raw, tally.disturbances) = (requests[request], disturbances);
            }
        }
        Ok(())
    }

    fn reads_in_user_space(&self) -> bool {
        self.own_handle().is_some_and(|handle| handle.readable_page(&self.layout).is_some())
    }

    fn explain(&self, _event: usize) -> Option<Failure> {
        (self.totals.disturbances > 0).then(|| {
            Failure::new(
                Cause::Busy,
                "the counters stood still after an overflow, or were stopped by another",
            )
            .with_remedy("do not block SIGIO on a thread that samples")
        })
    }

    /// The driver takes a new control only with its counters stopped, so the others pause meanwhile.
    fn set_overflow(&mut self, event: usize, overflow: Option<Overflow>) -> Result<(), Failure> {
        let request = self.interruptible(event, overflow)?;
        let was_running = self.started.is_some();
        self.stop()?;
        let configured = self.configure(event, request, overflow);
        let restarted = if was_running { self.start() } else { Ok(()) };
        configured.and(restarted)
    }

    fn drain(&mut self, each: &mut dyn FnMut(&Sample<'_>)) -> Result<SampleLoss, Failure> {
        let drain = |ring: &Arc<Ring>| ring.drain(self.driver.kernel().caller(), each);
        Ok(self.ring.as_ref().map(drain).unwrap_or_default())
    }
}

impl Drop for PerfctrSession {
    fn drop(&mut self) {
        if self.listening {
            // The handler must be done with the descriptor before that is closed.
            let _ = self.stop();
            let _ = self.driver.kernel().listen(None);
        }
    }
}
