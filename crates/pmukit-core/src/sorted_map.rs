//! A map in a sorted list, which compiles to a fraction of a `BTreeMap`'s code.

use alloc::vec::Vec;
use core::mem;

use crate::Order;

/// Its methods are `BTreeMap`'s. A new key moves all greater ones, so use it where keys are few,
/// come in rising order, or are collected at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortedMap<K, V>(Vec<(K, V)>);

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

#[expect(missing_docs)]
impl<K: Ord, V> SortedMap<K, V> {
    fn search(&self, key: &K) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| known.cmp(key))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.search(key).is_ok()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.search(key).ok().map(|at| &self.0[at].1)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.search(&key) {
            Ok(at) => return Some(mem::replace(&mut self.0[at].1, value)),
            Err(at) => self.0.insert(at, (key, value)),
        }
        None
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.search(key).ok().map(|at| self.0.remove(at).1)
    }

    /// As `entry(key).or_insert_with(new)`.
    pub fn or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        let at = self.search(&key).unwrap_or_else(|at| {
            self.0.insert(at, (key, new()));
            at
        });
        &mut self.0[at].1
    }

    /// As `entry(key).or_default()`.
    pub fn or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.or_insert_with(key, V::default)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    pub fn into_values(self) -> impl Iterator<Item = V> {
        self.0.into_iter().map(|(_, value)| value)
    }
}

impl<K: Ord, V> SortedMap<K, Vec<V>> {
    /// Each key with all its values, in the order in which they came.
    pub fn grouping(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut groups = Self::default();
        for (key, value) in by_key(pairs.into_iter().collect()) {
            match groups.0.last_mut() {
                Some((last, values)) if *last == key => values.push(value),
                _ => groups.0.push((key, alloc::vec![value])),
            }
        }
        groups
    }
}

/// A key that comes again keeps its last value.
impl<K: Ord, V> FromIterator<(K, V)> for SortedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs = by_key(pairs.into_iter().collect());
        pairs.dedup_by(|later, kept| {
            let is_repeat = later.0 == kept.0;
            if is_repeat {
                mem::swap(later, kept);
            }
            is_repeat
        });
        Self(pairs)
    }
}

impl<K, V> IntoIterator for SortedMap<K, V> {
    type Item = (K, V);
    type IntoIter = alloc::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

fn by_key<K: Ord, V>(mut pairs: Vec<(K, V)>) -> Vec<(K, V)> {
    pairs.order_by(|a, b| a.0.cmp(&b.0));
    pairs
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_short_list_of_pairs_gives_what_a_b_tree_gives() {
        for digits in 0..4_u32.pow(5) {
            let pairs = (0..5).map(|at| (digits / 4_u32.pow(at) % 4, at));
            let (mut map, mut tree) = (SortedMap::default(), BTreeMap::new());
            let (mut lists, mut expected) = (SortedMap::<_, Vec<_>>::default(), BTreeMap::new());
            for (key, value) in pairs.clone() {
                assert_eq!(map.get(&key), tree.get(&key));
                assert_eq!(map.insert(key, value), tree.insert(key, value));
                lists.or_default(key).push(value);
                expected.entry(key).or_insert_with(Vec::new).push(value);
            }
            assert!(lists.iter().eq(&expected));
            assert_eq!(SortedMap::grouping(pairs.clone()), lists);
            assert_eq!(pairs.collect::<SortedMap<_, _>>(), map);
            assert_eq!(map.remove(&2), tree.remove(&2));
            assert!(map.into_iter().eq(tree));
        }
    }
}
