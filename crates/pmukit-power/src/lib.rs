//! Performance monitor registers and constraints of POWER and PowerPC CPUs.
