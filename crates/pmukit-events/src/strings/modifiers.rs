//! Everything that a string says besides the event's name and masks, in words common to all dialects.

use core::num::NonZeroU64;
use core::ops::RangeInclusive;

use pmukit_core::{Family, PerfOptions, Precision, Privilege, ResolvedEvent, Virtualization};

/// One thing that a string can set. Those before [`Key::Invert`] hold a number, the rest a flag.
/// Those from [`Key::Threshold`] to [`Key::SiblingKernel`] change the counter's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Period,
    Frequency,
    Precise,
    /// The counter's position in a `CounterSet`.
    Counter,
    Threshold,
    Code,
    UnitMask,
    LoadLatency,
    Offcore,
    /// Bits 15:0 of the offcore value.
    OffcoreRequest,
    /// The offcore value from bit 16 up.
    OffcoreResponse,
    Frontend,
    /// Bits 19:8 of the front-end value.
    FrontendLatency,
    NetBurstThreshold,
    Tag,
    ActiveThreads,
    Invert,
    Edge,
    Equal,
    AnyThread,
    InTransaction,
    Checkpointed,
    PinControl,
    Complement,
    Compare,
    Cascade,
    ForceOverflow,
    SiblingUser,
    SiblingKernel,
    User,
    Kernel,
    Hypervisor,
    Guest,
    Host,
    MostPrecise,
    NonIdle,
    Pinned,
    Exclusive,
    SampleRead,
    Weak,
    PerCore,
}

const NUMBERS: usize = Key::Invert as usize;
const REGISTER_KEYS: u64 = Key::User.bit() - Key::Threshold.bit();
const LEVELS: [(Key, Privilege); 3] = [
    (Key::User, Privilege::USER),
    (Key::Kernel, Privilege::KERNEL),
    (Key::Hypervisor, Privilege::HYPERVISOR),
];

impl Key {
    const fn bit(self) -> u64 {
        1 << self as u8
    }

    #[inline]
    pub(super) fn is_flag(self) -> bool {
        self >= Self::Invert
    }

    #[inline]
    pub(super) fn changes_registers(self) -> bool {
        self.bit() & REGISTER_KEYS != 0
    }

    #[inline]
    pub(super) fn range(self) -> RangeInclusive<u64> {
        match self {
            Self::Period | Self::Frequency => 1..=i64::MAX as u64,
            Self::Precise | Self::ActiveThreads => 0..=3,
            Self::Counter => 0..=63,
            Self::Threshold => 0..=0xff,
            Self::Code | Self::Offcore => 0..=u64::MAX,
            Self::UnitMask => 0..=u64::from(u32::MAX),
            Self::LoadLatency => 1..=0xffff,
            Self::OffcoreRequest => 0..=0xffff,
            Self::OffcoreResponse => 0..=u64::MAX >> 16,
            Self::Frontend => 0..=0xff_ffff,
            Self::FrontendLatency => 1..=0xfff,
            Self::NetBurstThreshold | Self::Tag => 0..=15,
            _ => 0..=1,
        }
    }

    /// Whether a PMU of this family can have the field. Its encoder knows the finer points.
    #[inline]
    pub(super) fn exists_on(self, family: Family) -> bool {
        use Family::{Amd, Intel, NetBurst, Other, P5, P6};
        match self {
            Self::Threshold | Self::Invert => matches!(family, P6 | Intel { .. } | Amd | Other),
            Self::Edge | Self::UnitMask => {
                matches!(family, P6 | Intel { .. } | Amd | NetBurst | Other)
            }
            Self::PinControl => matches!(family, P5 | P6 | Intel { .. } | Amd | Other),
            Self::AnyThread => matches!(family, Intel { version: 3 | 4 } | Other),
            Self::Equal => matches!(family, Intel { version: 5.. } | Other),
            Self::InTransaction
            | Self::Checkpointed
            | Self::LoadLatency
            | Self::Offcore
            | Self::OffcoreRequest
            | Self::OffcoreResponse
            | Self::Frontend
            | Self::FrontendLatency => matches!(family, Intel { version: 3.. } | Other),
            Self::NetBurstThreshold
            | Self::Tag
            | Self::ActiveThreads
            | Self::Complement
            | Self::Compare
            | Self::Cascade
            | Self::ForceOverflow
            | Self::SiblingUser
            | Self::SiblingKernel => family == NetBurst,
            _ => true,
        }
    }
}

/// A dialect's words for keys. A key's first word is the one that is printed.
pub(super) type Vocabulary = [(&'static str, Key)];

/// The key that `word` names, in any letter case.
#[inline]
pub(super) fn key_named(vocabulary: &Vocabulary, word: &str) -> Option<Key> {
    vocabulary.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, key)| key)
}

/// An event's modifiers, with those of its group added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    given: u64,
    nonzero: u64,
    numbers: [u64; NUMBERS],
}

impl Modifiers {
    /// The levels that count, if the string names any.
    #[inline]
    pub fn privilege(&self) -> Option<Privilege> {
        let (mut on, mut off) = (Privilege::empty(), Privilege::empty());
        for (key, level) in LEVELS {
            on.set(level, self.is_on(key));
            off.set(level, self.flag(key) == Some(false));
        }
        match (on.is_empty(), off.is_empty()) {
            (true, true) => None,
            (true, false) => Some(Privilege::default() - off),
            (false, _) => Some(on),
        }
    }

    /// Whether guests count.
    #[inline]
    pub fn virtualization(&self) -> Virtualization {
        match (self.flag(Key::Host), self.flag(Key::Guest)) {
            (Some(true), None | Some(false)) | (None, Some(false)) => Virtualization::HostOnly,
            (None | Some(false), Some(true)) | (Some(false), None) => Virtualization::GuestOnly,
            _ => Virtualization::Both,
        }
    }

    /// The sampling period.
    #[inline]
    pub fn period(&self) -> Option<NonZeroU64> {
        self.get(Key::Period).and_then(NonZeroU64::new)
    }

    /// The sampling frequency, in hertz.
    #[inline]
    pub fn frequency(&self) -> Option<NonZeroU64> {
        self.get(Key::Frequency).and_then(NonZeroU64::new)
    }

    /// The modifiers that only perf_event can honour.
    #[inline]
    pub fn options(&self) -> PerfOptions {
        let mut options = PerfOptions::default();
        options.precision = match self.get(Key::Precise) {
            _ if self.is_on(Key::MostPrecise) => Precision::Highest,
            None | Some(0) => Precision::Any,
            Some(level) => Precision::Level(level as u8),
        };
        options.exclude_idle = self.is_on(Key::NonIdle);
        options.pinned = self.is_on(Key::Pinned);
        options.exclusive = self.is_on(Key::Exclusive);
        options.sample_read = self.is_on(Key::SampleRead);
        options.per_core = self.is_on(Key::PerCore);
        options
    }

    /// Whether its group may be split if it does not fit.
    pub fn is_weak(&self) -> bool {
        self.is_on(Key::Weak)
    }

    /// Whether any modifier, such as a counter mask, changes which signal is counted.
    #[inline]
    #[doc(hidden)]
    pub fn changes_event(&self) -> bool {
        self.given & REGISTER_KEYS != 0
    }

    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<u64> {
        let number = self.numbers.get(key as usize).copied();
        (self.given & key.bit() != 0).then(|| number.unwrap_or(u64::from(self.is_on(key))))
    }

    #[inline]
    pub(super) fn flag(&self, key: Key) -> Option<bool> {
        (self.given & key.bit() != 0).then_some(self.is_on(key))
    }

    #[inline]
    pub(super) fn is_on(&self, key: Key) -> bool {
        self.nonzero & key.bit() != 0
    }

    #[inline]
    pub(super) fn set(&mut self, key: Key, value: u64) {
        self.given |= key.bit();
        self.nonzero = self.nonzero & !key.bit() | u64::from(value != 0) << key as u8;
        if let Some(number) = self.numbers.get_mut(key as usize) {
            *number = value;
        }
    }

    /// Removes a key and gives its value. A printer takes each key that it has written.
    pub(super) fn take(&mut self, key: Key) -> Option<u64> {
        let value = self.get(key);
        self.set(key, 0);
        self.given &= !key.bit();
        value
    }

    pub(super) fn len(&self) -> u32 {
        self.given.count_ones()
    }

    pub(super) fn set_privilege(&mut self, privilege: Privilege) {
        for (key, level) in LEVELS {
            self.take(key);
            self.set_if(key, privilege.contains(level));
        }
    }

    pub(super) fn set_virtualization(&mut self, virtualization: Virtualization) {
        self.set_if(Key::Host, virtualization == Virtualization::HostOnly);
        self.set_if(Key::Guest, virtualization == Virtualization::GuestOnly);
    }

    fn set_if(&mut self, key: Key, on: bool) {
        if on {
            self.set(key, 1);
        }
    }
}

/// The modifiers that the event holds outside its sources, for printing it.
impl From<&ResolvedEvent> for Modifiers {
    fn from(event: &ResolvedEvent) -> Self {
        let mut modifiers = Self::default();
        modifiers.set_privilege(event.privilege.unwrap_or(Privilege::empty()));
        modifiers.set_virtualization(event.virtualization);
        for (key, rate) in [(Key::Period, event.period), (Key::Frequency, event.frequency)] {
            rate.inspect(|rate| modifiers.set(key, rate.get()));
        }
        let options = event.options;
        if let Precision::Level(level) = options.precision {
            modifiers.set(Key::Precise, level.into());
        }
        modifiers.set_if(Key::MostPrecise, options.precision == Precision::Highest);
        modifiers.set_if(Key::NonIdle, options.exclude_idle);
        modifiers.set_if(Key::Pinned, options.pinned);
        modifiers.set_if(Key::Exclusive, options.exclusive);
        modifiers.set_if(Key::SampleRead, options.sample_read);
        modifiers.set_if(Key::PerCore, options.per_core);
        modifiers
    }
}
