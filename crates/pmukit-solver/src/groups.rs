//! Sets of ready-made event groups.

use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};

use crate::matching::bits;

const WORD: usize = u64::BITS as usize;

/// The groups that hold an event, by position in the caller's list. Events fit together if the
/// intersection of their sets is not empty.
///
/// ```
/// use pmukit_solver::GroupSet;
///
/// let cycles = GroupSet::of([0, 1, 2]).unwrap();
/// let loads = GroupSet::of([2, 7]).unwrap();
/// assert_eq!((cycles & loads).iter().next(), Some(2));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct GroupSet([u64; Self::CAPACITY / WORD]);

impl GroupSet {
    /// Positions are below this.
    pub const CAPACITY: usize = 512;
    /// No group.
    pub const EMPTY: Self = Self([0; _]);
    /// Every group.
    pub const ALL: Self = Self([u64::MAX; _]);

    /// The set of these positions, or `None` if one is not below [`GroupSet::CAPACITY`].
    pub fn of(positions: impl IntoIterator<Item = usize>) -> Option<Self> {
        positions.into_iter().try_fold(Self::EMPTY, Self::with)
    }

    /// This set and `position`, or `None` if that is not below [`GroupSet::CAPACITY`].
    pub fn with(mut self, position: usize) -> Option<Self> {
        *self.0.get_mut(position / WORD)? |= 1 << (position % WORD);
        Some(self)
    }

    /// Whether `position` is a member.
    pub fn contains(&self, position: usize) -> bool {
        self.0.get(position / WORD).is_some_and(|word| word >> (position % WORD) & 1 == 1)
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    /// The members, ascending.
    pub fn iter(&self) -> impl Iterator<Item = usize> + use<> {
        let words = self.0.into_iter().enumerate();
        words.flat_map(|(index, word)| bits(word).map(move |bit| index * WORD + bit))
    }

    fn combine(self, other: Self, words: impl Fn(u64, u64) -> u64) -> Self {
        Self(core::array::from_fn(|index| words(self.0[index], other.0[index])))
    }
}

impl BitAnd for GroupSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }
}

impl BitOr for GroupSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }
}

impl Sub for GroupSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }
}

impl fmt::Debug for GroupSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
