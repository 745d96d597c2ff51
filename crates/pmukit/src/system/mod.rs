//! Clocks, the machine's processors, and the process's memory. What is unknown is `None`, never 0.
//!
//! ```
//! use pmukit::system::{self, MemoryUse, Processor};
//!
//! let started = system::real_time();
//! let processor = Processor::detect();
//! println!("{}", processor.model.as_deref().unwrap_or("an unknown processor"));
//! for cache in &processor.caches {
//!     println!("{cache}"); // L1 data: 48 KiB, 12-way, 64-byte lines, 8 of them
//! }
//! println!("{:?} bytes resident", MemoryUse::now().resident);
//! println!("{:?} passed, {:?} on a CPU", system::real_time() - started, system::thread_cpu_time());
//! ```

mod cpuid;
mod linux;
mod process;
mod processor;
mod time;
mod tlb;

pub use process::{LoadedFile, MemoryUse, loaded_files};
pub use processor::{Cache, Contents, Hypervisor, Processor, Tlb};
pub use time::{process_cpu_time, real_cycles, real_time, thread_cpu_time};
