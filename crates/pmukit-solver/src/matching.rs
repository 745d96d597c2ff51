//! Bipartite matching by augmenting paths, with the places of each seeker as a bit set.

/// The most seekers, and the most places.
pub(crate) const NODES: usize = u128::BITS as usize;

/// Seekers that each hold a place of their own.
pub(crate) struct Matching {
    taken: u128,
    holder: [u8; NODES],
}

impl Matching {
    pub(crate) const fn new() -> Self {
        Self { taken: 0, holder: [0; NODES] }
    }

    /// Gives `seeker` a place that nobody holds.
    pub(crate) fn assign(&mut self, seeker: usize, place: usize) {
        self.taken |= 1 << place;
        self.holder[place] = seeker as u8;
    }

    /// Finds `seeker` a place, moving others if it must. `false` means that no matching holds it
    /// together with all those added before.
    pub(crate) fn add(&mut self, seeker: usize, places_of: &impl Fn(usize) -> u128) -> bool {
        self.augment(seeker, places_of, &mut 0)
    }

    fn augment(&mut self, seeker: usize, of: &impl Fn(usize) -> u128, seen: &mut u128) -> bool {
        let places = of(seeker);
        if let Some(free) = bits(places & !self.taken).next() {
            self.assign(seeker, free);
            return true;
        }
        let unseen = places & !*seen;
        *seen |= unseen;
        for place in bits(unseen) {
            if self.augment(usize::from(self.holder[place]), of, seen) {
                self.holder[place] = seeker as u8;
                return true;
            }
        }
        false
    }

    /// Each seeker with its place.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        bits(self.taken).map(|place| (usize::from(self.holder[place]), place))
    }
}

/// The positions of the set bits, lowest first.
pub(crate) fn bits(set: impl Into<u128>) -> impl Iterator<Item = usize> + Clone {
    let mut rest = set.into();
    core::iter::from_fn(move || {
        let lowest = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
        rest &= rest - 1;
        Some(lowest)
    })
}
