//! Decides which instructions share a fusion.
//!
//! A group runs where its last member stood. The sweep goes from the root up, and an instruction
//! may join only the earliest group that reads it. Its other users then run later and read it as an
//! extra result, so no cycle can form and nothing is computed twice. What costs next to nothing,
//! as a view does, joins every group that reads it.
//!
//! An instruction that cannot join a reader may still join a sibling: a group that passes over one
//! of its own inputs, and runs before anything needs it.

use super::facts::Facts;
use super::group::Group;
use super::matmul::Operand;
use super::scatter::has_faster_kernel;
use rexla_hlo::{Computation, Id, Op};
use rexla_loops::{Refusal, Role, is_fusible};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const FEW_TRACES: usize = 64;

pub struct Grouping<'a> {
    graph: &'a Computation,
    facts: Facts,
    pub groups: Vec<Group>,
    /// For each instruction: the groups that read it and have not taken it in.
    readers: Vec<SmallVec<[usize; 2]>>,
    /// For each instruction: where it is first needed in memory, whatever else happens.
    needed_at: Vec<Option<Id>>,
    /// For each array, the earliest group so far that passes over it.
    passing: FxHashMap<Id, usize>,
    /// The groups that still have their traces, each with the earliest instruction that could join it or
    /// lead a sibling to it.
    open: FxHashMap<usize, Id>,
    /// An instruction, the root of a group that reads it, and why it stays out.
    pub refusals: Vec<(Id, Id, Refusal)>,
}

impl<'a> Grouping<'a> {
    pub fn new(graph: &'a Computation) -> Self {
        let count = graph.instructions().len();
        let (readers, needed_at) = (vec![SmallVec::new(); count], vec![None; count]);
        let (facts, (groups, passing, open, refusals)) = (Facts::new(graph), Default::default());
        let mut grouping =
            Self { graph, facts, groups, readers, needed_at, passing, open, refusals };
        let mut most_open = FEW_TRACES;
        grouping.need(graph.root(), Id(u32::MAX));
        for (id, _) in graph.instructions().rev() {
            if !joins_fusions(graph, id) {
                grouping.leave_out(id);
            } else if grouping.facts.is_repeated[id.index()] {
                grouping.repeat(id);
            } else if grouping.first_use(id).is_some() {
                grouping.place(id);
            }
            if grouping.open.len() > most_open {
                grouping.close_groups(id);
                most_open = FEW_TRACES.max(2 * grouping.open.len());
            }
        }
        grouping.close_groups(Id(0));
        grouping
    }

    /// Traces take several times the memory of their graph.
    fn close_groups(&mut self, swept: Id) {
        for (group, _) in self.open.extract_if(|_, earliest| *earliest >= swept) {
            self.groups[group].trace.forget();
            rexla_scheduler::checkpoint();
        }
    }

    fn keep_open(&mut self, group: usize, until: Id) {
        let earliest = self.open.entry(group).or_insert(until);
        *earliest = until.min(*earliest);
    }

    fn need(&mut self, id: Id, at: Id) {
        let needed_at = &mut self.needed_at[id.index()];
        *needed_at = Some(needed_at.map_or(at, |earlier| earlier.min(at)));
    }

    fn first_use(&self, id: Id) -> Option<Id> {
        let roots = self.readers[id.index()].iter().map(|&group| self.groups[group].root);
        roots.chain(self.needed_at[id.index()]).min()
    }

    fn leave_out(&mut self, id: Id) {
        let instruction = &self.graph[id];
        if !matches!(
            instruction.op,
            Op::Parameter { .. } | Op::Constant(_) | Op::GetTupleElement(_)
        ) {
            let roots = self.readers[id.index()].iter().map(|&group| self.groups[group].root);
            self.refusals.extend(roots.map(|root| (id, root, Refusal::NotFusible)));
        }
        instruction.operands.iter().for_each(|&operand| self.need(operand, id));
    }

    fn repeat(&mut self, id: Id) {
        for group in std::mem::take(&mut self.readers[id.index()]) {
            if !self.join(group, id, Role::Repeated) {
                self.need(id, self.groups[group].root);
            }
        }
        match (self.needed_at[id.index()], &self.graph[id].op) {
            (Some(at), Op::Reshape(_)) => self.need(self.graph[id].operands[0], at),
            (Some(_), _) => self.start(id),
            (None, _) => {}
        }
    }

    fn place(&mut self, id: Id) {
        let (readers, needed_at) = (&self.readers[id.index()], self.needed_at[id.index()]);
        if let Some(&group) = readers.iter().min_by_key(|&&group| self.groups[group].root) {
            let (root, is_shared) =
                (self.groups[group].root, readers.len() > 1 || needed_at.is_some());
            if needed_at.is_some_and(|at| at <= root) {
                self.refusals.push((id, root, Refusal::NeededEarlier));
            } else if self.join(
                group,
                id,
                if is_shared { Role::Result } else { self.facts.member(self.graph, id) },
            ) {
                return;
            }
        }
        if !self.join_sibling(id) {
            self.start(id);
        }
    }

    /// The arrays that an instruction's own loops would pass over.
    fn passed(&self, id: Id) -> &[Id] {
        match &self.graph[id].op {
            Op::Reduce { .. } | Op::ArgReduce(_) => {
                &self.facts.sources[self.graph[id].operands[0].index()]
            }
            op if op.is_elementwise() => &self.facts.sources[id.index()],
            _ => &[],
        }
    }

    fn join_sibling(&mut self, id: Id) -> bool {
        let first_use = self.first_use(id);
        let mut groups =
            self.passed(id).iter().filter_map(|source| self.passing.get(source).copied());
        let sibling = groups.find(|&group| {
            let group = &self.groups[group];
            group.takes_siblings() && first_use.is_some_and(|first| group.root < first)
        });
        let Some(group) = sibling else { return false };
        let is_taken = self.groups[group].admit(self.graph, &self.facts, id, Role::Result).is_ok();
        if is_taken {
            self.read_operands(group, id);
        }
        is_taken
    }

    fn join(&mut self, group: usize, id: Id, role: Role) -> bool {
        let outcome = self.groups[group].admit(self.graph, &self.facts, id, role);
        match outcome {
            Ok(()) => self.read_operands(group, id),
            Err(refusal) => self.refusals.push((id, self.groups[group].root, refusal)),
        }
        outcome.is_ok()
    }

    fn start(&mut self, id: Id) {
        let group = self.groups.len();
        self.groups.push(Group::new(self.graph, id));
        self.keep_open(group, id);
        for source in self.passed(id).to_vec() {
            self.passing.insert(source, group);
            self.keep_open(group, source);
        }
        self.read_operands(group, id);
    }

    fn read_operands(&mut self, group: usize, id: Id) {
        let (graph, root) = (self.graph, self.groups[group].root);
        let is_updated = id == root && self.groups[group].updates(graph);
        for (position, &operand) in graph[id].operands.iter().enumerate() {
            if Operand::is_read_in_blocks(&graph[id].op, position) {
                let operand = Operand::new(graph, id, position);
                for input in operand.producer(graph).inputs(graph, operand.array) {
                    self.need(input, root);
                }
            } else if is_updated && position == 0
                || graph[id].op.is_matmul()
                || !self.groups[group].trace.wants(operand)
            {
                self.need(operand, root);
            } else if !self.readers[operand.index()].contains(&group) {
                self.readers[operand.index()].push(group);
                if joins_fusions(graph, operand) {
                    self.keep_open(group, operand);
                }
            }
        }
    }
}

pub fn joins_fusions(graph: &Computation, id: Id) -> bool {
    is_fusible(graph, &graph[id]) && !has_faster_kernel(graph, &graph[id])
}
