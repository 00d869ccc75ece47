//! Interleaves copies of a body, and gives their vectors registers. When those run out, the
//! vector that is needed last goes to the stack.

use super::lanes::{Body, Lanes, Node};
use smallvec::SmallVec;

pub type Register = usize;

pub enum Action<'a> {
    /// One copy of a node. A store has no result.
    Perform {
        node: &'a Node,
        copy: usize,
        result: Register,
        operands: SmallVec<[Register; 3]>,
    },
    Spill {
        register: Register,
        place: usize,
    },
    Reload {
        register: Register,
        place: usize,
    },
}

pub struct Allocation<'a> {
    pub actions: Vec<Action<'a>>,
    pub copies: usize,
    /// How many vectors the stack needs room for.
    pub spilled: usize,
}

#[derive(Clone, Default)]
struct Vector {
    /// The positions of the uses to come, the next one last.
    uses: SmallVec<[usize; 4]>,
    register: Option<Register>,
    place: Option<usize>,
}

struct Allocator<'a> {
    body: &'a Body,
    /// Each copy of each node. The copies share their constants.
    vectors: Vec<Vector>,
    holders: Vec<Option<usize>>,
    allocation: Allocation<'a>,
}

pub fn allocate(body: &Body, copies: usize, registers: usize) -> Allocation<'_> {
    let vectors = vec![Vector::default(); body.nodes.len() * copies];
    let allocation = Allocation { actions: Vec::with_capacity(vectors.len()), copies, spilled: 0 };
    let mut allocator = Allocator { body, vectors, holders: vec![None; registers], allocation };

    let mut needed = Vec::new();
    for position in (0..allocator.vectors.len()).rev() {
        let (node, copy) = (&body.nodes[position / copies], position % copies);
        let is_used =
            matches!(node, Node::Compute { .. }) && !allocator.vectors[position].uses.is_empty();
        if is_used || matches!(node, Node::Store(..)) {
            for &operand in node.operands() {
                let vector = allocator.vector(operand, copy);
                allocator.vectors[vector].uses.push(position);
            }
            needed.push(position);
        }
    }
    needed.into_iter().rev().for_each(|position| _ = allocator.perform(position));
    allocator.allocation
}

impl Allocator<'_> {
    fn vector(&self, lanes: Lanes, copy: usize) -> usize {
        let is_shared = matches!(self.body.nodes[lanes], Node::Constant(_));
        lanes * self.allocation.copies + if is_shared { 0 } else { copy }
    }

    fn perform(&mut self, vector: usize) -> Register {
        let copies = self.allocation.copies;
        let (node, copy) = (&self.body.nodes[vector / copies], vector % copies);
        let sources: SmallVec<[usize; 3]> =
            node.operands().iter().map(|&operand| self.vector(operand, copy)).collect();
        let operands = sources.iter().map(|&source| self.fetch(source)).collect();
        let mut freed = None;
        for source in sources {
            let source = &mut self.vectors[source];
            source.uses.pop();
            if let Some(register) = source.register.take_if(|_| source.uses.is_empty()) {
                (self.holders[register], freed) = (None, Some(register));
            }
        }
        let result = if matches!(node, Node::Store(..)) { 0 } else { self.claim(vector, freed) };
        self.allocation.actions.push(Action::Perform { node, copy, result, operands });
        result
    }

    /// Loads and constants are performed here, as late and as often as need be.
    fn fetch(&mut self, vector: usize) -> Register {
        match self.vectors[vector] {
            Vector { register: Some(register), .. } => register,
            Vector { place: Some(place), .. } => {
                let register = self.claim(vector, None);
                self.allocation.actions.push(Action::Reload { register, place });
                register
            }
            _ => self.perform(vector),
        }
    }

    /// Operands that are being fetched are needed first, so they are never evicted.
    fn claim(&mut self, vector: usize, preferred: Option<Register>) -> Register {
        let next_use = |&register: &Register| {
            self.holders[register].and_then(|holder| self.vectors[holder].uses.last().copied())
        };
        let register = preferred.or_else(|| self.holders.iter().position(Option::is_none));
        let register =
            register.or_else(|| (0..self.holders.len()).max_by_key(next_use)).expect("a register");
        if let Some(holder) = self.holders[register].replace(vector) {
            let (allocation, evicted) = (&mut self.allocation, &mut self.vectors[holder]);
            evicted.register = None;
            let is_computed =
                matches!(self.body.nodes[holder / allocation.copies], Node::Compute { .. });
            if is_computed && evicted.place.is_none() {
                evicted.place = Some(allocation.spilled);
                allocation.actions.push(Action::Spill { register, place: allocation.spilled });
                allocation.spilled += 1;
            }
        }
        self.vectors[vector].register = Some(register);
        register
    }
}
