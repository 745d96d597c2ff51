//! Counting: events become batches, batches become the kernel's groups, and those a session.

mod admission;
mod batch;
mod cgroups;
mod core_time;
mod domains;
mod escapes;
mod group;
mod hotplug;
mod opening;
mod session;
#[cfg(test)]
mod tests;
mod trial;

pub(crate) use opening::open;
pub(crate) use trial::leaves_a_counter;
