//! Regions by their place among each other.

use std::collections::BTreeMap;

use pmukit_core::Order;

/// A region's position in a [`Tree`]. A parent's is less than its children's.
pub(super) type NodeId = usize;

/// Holds the outermost regions, and is none itself.
pub(super) const ROOT: NodeId = 0;

#[derive(Clone, Debug)]
pub(super) struct Tree<T> {
    pub(super) nodes: Vec<Node<T>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Node<T> {
    pub(super) name: String,
    pub(super) parent: NodeId,
    pub(super) children: BTreeMap<String, NodeId>,
    pub(super) value: T,
}

impl<T: Default> Default for Tree<T> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()] }
    }
}

impl<T: Default> Tree<T> {
    /// The child of `parent` with this name, which is added if it is new.
    pub(super) fn child(&mut self, parent: NodeId, name: &str) -> NodeId {
        if let Some(&known) = self.nodes[parent].children.get(name) {
            return known;
        }
        let id = self.nodes.len();
        self.nodes[parent].children.insert(name.to_owned(), id);
        self.nodes.push(Node { name: name.to_owned(), parent, ..Node::default() });
        id
    }

    /// Calls `merge` for each region of `other`, with the one at the same place here.
    pub(super) fn merge<U>(&mut self, other: &Tree<U>, mut merge: impl FnMut(&mut T, &U)) {
        let mut ours = vec![ROOT];
        for node in &other.nodes[1..] {
            let id = self.child(ours[node.parent], &node.name);
            merge(&mut self.nodes[id].value, &node.value);
            ours.push(id);
        }
    }
}

impl<T> Tree<T> {
    /// Every region with its depth from 0, each before its children, and those oldest first.
    pub(super) fn walk(&self) -> impl Iterator<Item = (usize, &Node<T>)> {
        let mut pending = vec![(0, ROOT)];
        let every = std::iter::from_fn(move || {
            let (level, id) = pending.pop()?;
            let first_child = pending.len();
            pending.extend(self.nodes[id].children.values().map(|&child| (level + 1, child)));
            pending[first_child..].order_by(|a, b| b.cmp(a));
            Some((level, &self.nodes[id]))
        });
        every.skip(1).map(|(level, node)| (level - 1, node))
    }
}
