//! The MSR back end on the simulator. The device is that of pmukit-msr's own tests.

#[path = "../../crates/pmukit-msr/tests/simulated/device.rs"]
mod device;

pub use device::SimulatedMsr;
