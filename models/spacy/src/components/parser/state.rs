//! The arc-eager transition system, with spaCy's ways to repair a mistake and to end a sentence.
//!
//! Tokens move from the *buffer* to the *stack*. An arc joins the top of the stack and the front of the buffer.

use std::sync::Arc;

use crate::Token;
use crate::transition::Action;

/// The slots of a state, without and with `extra_state_tokens`.
pub(super) const SLOT_COUNTS: [usize; 2] = [8, 13];

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Moves the front to the stack.
    Shift,
    /// Takes the top off the stack. If it still needs a head, it returns to the buffer.
    Reduce,
    /// Makes the front the head of the top, in place of any that it had, and takes the top off.
    Left,
    /// Makes the top the head of the front, and moves that to the stack.
    Right,
    /// Starts a sentence at the token after the front.
    Break,
}

pub(super) const KINDS: [Kind; 5] = [Kind::Shift, Kind::Reduce, Kind::Left, Kind::Right, Kind::Break];

pub(super) struct State<'a> {
    nodes: Vec<Node<'a>>,
    /// The top is last.
    stack: Vec<usize>,
    /// The front is last.
    buffer: Vec<usize>,
}

/// What is known about a token so far.
#[derive(Default)]
struct Node<'a> {
    /// Its head, and their relation.
    arc: Option<(usize, &'a Arc<str>)>,
    /// Its farthest child on each side.
    left_child: Option<usize>,
    right_child: Option<usize>,
    /// Its head's next child on the same side, nearer to the head.
    sibling: Option<usize>,
    /// It has returned from the stack, and shifting it again would go in a circle.
    has_returned: bool,
    starts_sentence: Option<bool>,
}

impl<'a> State<'a> {
    /// The sentences that an earlier component marked are respected.
    pub(super) fn new(tokens: &[Token]) -> Self {
        let node = |token: &Token| Node { starts_sentence: token.starts_sentence, ..Node::default() };
        Self { nodes: tokens.iter().map(node).collect(), stack: Vec::new(), buffer: (0..tokens.len()).rev().collect() }
    }

    pub(super) fn is_final(&self) -> bool {
        self.stack.is_empty() && self.buffer.is_empty()
    }

    /// Fills `slots` with the `count` tokens that the model sees.
    pub(super) fn describe(&self, count: usize, slots: &mut Vec<Option<usize>>) {
        let [front, next] = last_few(&self.buffer);
        let [top, second, third] = last_few(&self.stack);
        let left = |token: Option<usize>| self.nodes[token?].left_child;
        let right = |token: Option<usize>| self.nodes[token?].right_child;
        let sibling = |token: Option<usize>| self.nodes[token?].sibling;
        slots.clear();
        slots.extend([front, next, top, second, third]);
        if count == SLOT_COUNTS[0] {
            slots.extend([left(front), left(top), right(top)]);
        } else {
            slots.extend([left(top), right(top), left(front), sibling(right(top))]);
            slots.extend([left(second), sibling(left(second)), right(second), sibling(right(second))]);
        }
    }

    /// Tells which actions may be taken now.
    pub(super) fn validity(&self) -> impl Fn(&Action<Kind>) -> bool + use<> {
        let allowed = KINDS.map(|kind| self.allows(kind));
        let are_neighbours = self.stack.last().map(|top| top + 1) == self.buffer.last().copied();
        move |action| allowed[action.kind as usize] && (are_neighbours || &*action.label != "subtok")
    }

    fn allows(&self, kind: Kind) -> bool {
        let [front, next] = last_few(&self.buffer);
        let Some(front) = front else { return matches!(kind, Kind::Reduce) && !self.stack.is_empty() };
        let Node { starts_sentence, has_returned, .. } = self.nodes[front];
        let may_join = starts_sentence != Some(true);
        match kind {
            Kind::Shift => self.stack.is_empty() || (next.is_some() && may_join && !has_returned),
            // An empty stack would start a sentence at the front.
            Kind::Reduce => self.stack.len() > usize::from(starts_sentence == Some(false)),
            Kind::Left | Kind::Right => !self.stack.is_empty() && may_join,
            Kind::Break => next == Some(front + 1) && self.nodes[front + 1].starts_sentence.is_none(),
        }
    }

    /// Takes a valid action.
    pub(super) fn apply(&mut self, action: &'a Action<Kind>) {
        let [top] = last_few(&self.stack);
        let [front] = last_few(&self.buffer);
        match (action.kind, top, front) {
            (Kind::Shift, _, _) => self.stack.extend(self.buffer.pop()),
            (Kind::Reduce, Some(top), _) => self.reduce(top),
            (Kind::Left, Some(top), Some(front)) => {
                self.attach(top, front, &action.label);
                self.nodes[front].has_returned = false;
                self.stack.pop();
            }
            (Kind::Right, Some(top), Some(front)) => {
                self.attach(front, top, &action.label);
                self.stack.extend(self.buffer.pop());
            }
            (Kind::Break, _, Some(front)) => self.nodes[front + 1].starts_sentence = Some(true),
            _ => unreachable!("a valid action has the tokens that it needs"),
        }
    }

    fn reduce(&mut self, top: usize) {
        self.stack.pop();
        if self.nodes[top].arc.is_none() && !self.stack.is_empty() {
            self.nodes[top].has_returned = true;
            self.buffer.push(top);
        }
    }

    fn attach(&mut self, child: usize, head: usize, label: &'a Arc<str>) {
        // Only the top of the stack can have a head already, and then it is that head's latest child on the right.
        if let Some((old_head, _)) = self.nodes[child].arc.replace((head, label)) {
            self.nodes[old_head].right_child = self.nodes[child].sibling;
        }
        let node = &mut self.nodes[head];
        let farthest = if child < head { &mut node.left_child } else { &mut node.right_child };
        self.nodes[child].sibling = farthest.replace(child);
    }

    pub(super) fn write_arcs(&self, tokens: &mut [Token]) {
        let root: Arc<str> = "ROOT".into();
        for (position, (node, token)) in self.nodes.iter().zip(tokens).enumerate() {
            let (head, label) = node.arc.unwrap_or((position, &root));
            token.head = Some(head);
            token.dep = Some(label.clone());
        }
    }
}

/// The last items, from the end.
fn last_few<const N: usize>(items: &[usize]) -> [Option<usize>; N] {
    std::array::from_fn(|back| items.iter().nth_back(back).copied())
}
